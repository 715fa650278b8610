//! The heuristic in a belief.
//!
//! A relaxed plan counts on some facts in doubt. Where the upper bound does not weigh those, each of their factors adds a
//! hazard: that of guessing, or of looking until the doubt is gone, whichever is less. A subgoal is judged by what it leaves of that.

use subgoal_engine::{BoxError, Evaluation, Leaf, Survival};

use super::{Guide, Outlook, STANDINGS};
use crate::belief::{Belief, Doubts, Factor, Look, Row};
use crate::condition::Literal;
use crate::{Error, State, SubgoalId, Task};

/// The extra steps and the prior of a look. It comes after the plan's own subgoals, so that one thing is finished before the
/// next is looked at, and the branches of the policy meet again.
const LOOK: (f32, f32) = (1.5, 0.5);

/// The steps that a bit of doubt counts as.
const STEPS_PER_BIT: f64 = 2.0;

type TaskLeaf = Leaf<State, SubgoalId>;

fn entropy(chances: impl IntoIterator<Item = f64>) -> f64 {
    chances.into_iter().filter(|&it| it > 0.0).map(|it| -it * it.log2()).sum()
}

/// What is still to be paid for not knowing.
#[derive(Default)]
struct Ignorance {
    hazard: f64,
    steps: f64,
}

impl Ignorance {
    fn of(task: &Task, doubts: &Doubts, assumed: &[Literal]) -> Self {
        let facts: Vec<u32> = assumed.iter().map(|literal| literal.fact()).collect();
        let mut sum = Self::default();
        doubts.places_of(&facts).into_iter().for_each(|place| sum.add(task, &doubts.factors[place], assumed));
        sum
    }

    fn add(&mut self, task: &Task, factor: &Factor, assumed: &[Literal]) {
        let alive = factor.chance(|row| !row.is_dead_end).max(f64::MIN_POSITIVE);
        let mut chances: Vec<f64> =
            factor.rows.iter().filter(|it| !it.is_dead_end).map(|it| it.weight / alive).collect();
        chances.sort_unstable_by(|a, b| b.total_cmp(a));
        let own: Vec<&Literal> = assumed.iter().filter(|literal| factor.has(literal.fact())).collect();
        let is_right =
            |row: &Row| !row.is_dead_end && own.iter().all(|it| row.has(it.fact()) == it.is_positive());
        let guess = -chances.first().map_or(1.0, |&top| top.max(factor.chance(is_right) / alive)).ln();
        let looks = factor.facts.iter().filter_map(|fact| task.ground.senses().looks.get(fact).copied());
        let Some(look) = looks.reduce(|best, next| if next.is_better_than(best) { next } else { best })
        else {
            return self.hazard += guess;
        };
        let count = look.count(&chances, factor.facts.len());
        self.hazard += guess.min(look.hazard * count);
        self.steps += STEPS_PER_BIT * count.min(entropy(chances) * look.repeats());
    }
}

impl Look {
    /// About how many it takes to tell apart worlds with these `chances`, the likeliest first, which differ in so many `facts`:
    /// Massey's guesswork to come upon the right one, and with a noisy sensor the looks to be sure of it.
    fn count(self, chances: &[f64], facts: usize) -> f64 {
        let guesses: f64 = chances.iter().zip(0..).map(|(chance, rank)| chance * f64::from(rank)).sum();
        let capacity = 1.0 - entropy([self.accuracy, 1.0 - self.accuracy]);
        guesses.min(facts as f64) * self.repeats().sqrt() + entropy(chances.iter().copied()) / capacity
    }
}

impl Guide {
    pub(super) fn evaluate_belief(
        &self,
        task: &Task,
        leaf: &TaskLeaf,
        doubts: &Doubts,
        outlook: &Outlook,
    ) -> Result<Evaluation, Error> {
        let (state, Outlook { plan, nearest, .. }) = (&leaf.state, outlook);
        let (here, before) = (task.bound.at(state), task.belief(state));
        let weighed: Vec<_> =
            doubts.factors.iter().filter(|factor| task.bound.weighs(factor.facts[0])).collect();
        let assumed: Vec<Literal> =
            plan.assumed.iter().copied().filter(|it| !task.bound.weighs(it.fact())).collect();
        let ignorance = Ignorance::of(task, doubts, &assumed);
        let bits: f64 = weighed.iter().map(|factor| entropy(factor.rows.iter().map(|row| row.weight))).sum();
        let steps = outlook.steps + (ignorance.steps + bits) as f32;
        // The relaxed plan overrates a risk that hangs on a doubt, where the bound has it exactly.
        let share =
            if weighed.is_empty() { f64::from(outlook.score) / here.probability().max(1e-30) } else { 1.0 };

        let (mut priors, mut values, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for &subgoal in &leaf.subgoals {
            let (mut idle, mut value, mut later, mut branches) = (0.0, 0.0, 0.0, 0);
            let (mut standing, mut length) = (STANDINGS[0], 1.0);
            if subgoal == SubgoalId::STOP {
                value = task.goal_chance(state)?;
            } else {
                let plain = task.without_control(subgoal);
                let rank =
                    [nearest, plan].iter().position(|plan| plan.subgoals.binary_search(&plain).is_ok());
                let share = rank.map_or(share, |_| (share / task.safety(state, subgoal).max(share)).min(1.0));
                let mut finishes = false;
                for outcome in task.sightings(before.clone(), subgoal, true)? {
                    let Belief { bits, numbers, doubts: left, .. } = &outcome.after;
                    if (bits, numbers, &left.factors) == (&before.bits, &before.numbers, &doubts.factors) {
                        idle += outcome.probability;
                        continue;
                    }
                    let holds =
                        |it: Literal| !left.unsure.get(it.fact()) && bits.get(it.fact()) == it.is_positive();
                    let (is_won, own) =
                        (task.ground.goal.holds_by(&holds), Ignorance::of(task, left, &assumed));
                    let onward = if is_won {
                        1.0
                    } else {
                        share * here.after(outcome.after.point()) * (-own.hazard).exp()
                    };
                    value += outcome.probability * onward;
                    later += outcome.probability * onward * if is_won { 0.0 } else { own.steps };
                    branches += usize::from(left.factors != doubts.factors);
                    finishes |= self
                        .parts
                        .iter()
                        .any(|&it| holds(it) && before.bits.get(it.fact()) != it.is_positive());
                }
                standing = match rank {
                    _ if finishes => STANDINGS[0],
                    None if branches > 1 => LOOK,
                    _ => STANDINGS[rank.unwrap_or(2)],
                };
                length = steps + standing.0 + (later / value.max(1e-30) - ignorance.steps) as f32;
            }
            priors.push(standing.1);
            values.push((value / (1.0 - idle).max(1e-30)).min(1.0) as f32);
            lengths.push(length.max(1.0));
        }
        let score = (share * here.probability() * (-ignorance.hazard).exp()).clamp(1e-30, 1.0) as f32;
        let evaluation = Evaluation::score(score).with_steps(steps).with_priors(priors);
        Ok(evaluation.with_subgoal_values(values).with_subgoal_steps(lengths))
    }
}

/// The evaluations of `leaves` by one who is not shown [`SubgoalId::STOP`], which is no skill's.
pub fn with_stops(
    task: &Task,
    leaves: &[TaskLeaf],
    evaluate: impl FnOnce(&[TaskLeaf]) -> Result<Vec<Evaluation>, BoxError>,
) -> Result<Vec<Evaluation>, BoxError> {
    let place = |leaf: &TaskLeaf| leaf.subgoals.iter().position(|&it| it == SubgoalId::STOP);
    if leaves.iter().all(|leaf| place(leaf).is_none()) {
        return evaluate(leaves);
    }
    let mut shown = leaves.to_vec();
    shown.iter_mut().for_each(|leaf| leaf.subgoals.retain(|&it| it != SubgoalId::STOP));
    shown.retain(|leaf| !leaf.subgoals.is_empty());
    let mut own = if shown.is_empty() { Vec::new() } else { evaluate(&shown)? }.into_iter();
    let mut all = Vec::new();
    for leaf in leaves {
        let Some(place) = place(leaf) else {
            all.extend(own.next());
            continue;
        };
        let (chance, others) = (task.goal_chance(&leaf.state)? as f32, leaf.subgoals.len() - 1);
        let Some(mut it) = (if others == 0 { Some(Evaluation::probability(chance)) } else { own.next() })
        else {
            break;
        };
        let (value, steps) = (it.value, it.steps);
        let values = it.subgoal_values.get_or_insert_with(|| vec![value; others]);
        let steps = it.subgoal_steps.get_or_insert_with(|| vec![steps; others]);
        for (list, own) in [(Some(values), chance), (Some(steps), 1.0), (it.priors.as_mut(), chance)] {
            list.into_iter().for_each(|list| list.insert(place.min(list.len()), own));
        }
        it.survival.iter_mut().for_each(|list| list.insert(place.min(list.len()), Survival::failing(0.0)));
        it.value = value.max(chance);
        all.push(it);
    }
    Ok(all)
}
