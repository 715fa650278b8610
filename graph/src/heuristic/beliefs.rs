//! The heuristic in a belief. A subgoal is judged by the upper bound after it, and by the ignorance that it leaves.

use subgoal_engine::{BoxError, Evaluation, Leaf, Survival};

use super::ignorance::{Ignorance, entropy};
use super::{Guide, Outlook, STANDINGS};
use crate::belief::{Belief, Doubts};
use crate::condition::Literal;
use crate::{Error, State, SubgoalId, Task};

/// The extra steps and the prior of a look. It comes after the plan's own subgoals, so that one thing is finished before the
/// next is looked at, and the branches of the policy meet again.
const LOOK: (f32, f32) = (1.5, 0.5);

type TaskLeaf = Leaf<State, SubgoalId>;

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
        let ignorance = Ignorance::of(task, state.bits(), doubts, &assumed);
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
                    let holds = |it: Literal| !left.unsure.get(it.fact()) && it.holds(bits);
                    let (is_won, own) =
                        (task.ground.goal.holds_by(&holds), Ignorance::of(task, bits, left, &assumed));
                    let onward = if is_won {
                        1.0
                    } else {
                        share * here.after(outcome.after.point()) * (-own.hazard).exp()
                    };
                    value += outcome.probability * onward;
                    later += outcome.probability * onward * if is_won { 0.0 } else { own.steps };
                    branches += usize::from(left.factors != doubts.factors);
                    finishes |= self.parts.iter().any(|&it| holds(it) && !it.holds(&before.bits));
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
