//! Relaxed plans, read off the cheapest achievers.

use super::costs::{ASSUMED, COSTS, Costs, NONE};
use super::{NO_SUBGOAL, Reach, Relaxation};
use crate::condition::Literal;
use crate::{State, SubgoalId};

/// A subgoal counts as often as its farthest comparison needs it. This share of every comparison's own distance is added,
/// so that coming nearer to the others shows too.
const OWN_SHARE: f32 = 0.3;

/// The parts of the goal, cheapest by additive cost, among which the nearest is looked for.
const NEAR_PARTS: usize = 12;

/// A way to the goal if every try had the outcome wanted of it, and nothing were ever undone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RelaxedPlan {
    /// Its subgoals, each once, in the order of their numbers.
    pub subgoals: Vec<SubgoalId>,
    /// Its length, with each subgoal counted by its expected tries, and by the repeats that a comparison needs of it.
    pub steps: f32,
    /// Minus the logarithm of the probability of getting through the risks that it takes, if it weighs any.
    pub(crate) hazard: f32,
    /// The literals in doubt that it counts on.
    pub(crate) assumed: Vec<Literal>,
}

/// A plan while it is read off.
pub(super) struct Extraction<'a> {
    pub relaxation: &'a Relaxation,
    pub costs: &'a mut Costs,
    /// The propositions that have been followed, with their achievers, which `costs` lacks meanwhile.
    followed: Vec<(u32, u32)>,
    /// The subgoals' operators, each with how often it is done. Where one is listed twice, the larger count holds.
    pub used: Vec<(u32, f32)>,
    /// The steps that belong to no subgoal.
    unowned_steps: f32,
    hazard: f32,
}

impl Extraction<'_> {
    /// Adds the achievers that lead to `needed`.
    pub fn follow(&mut self, mut needed: Vec<u32>) {
        while let Some(proposition) = needed.pop() {
            let achiever = std::mem::replace(&mut self.costs.propositions[proposition as usize].1, NONE);
            self.followed.extend((achiever != NONE).then_some((proposition, achiever)));
            let Some(operator) = self.relaxation.operators.get(achiever as usize) else { continue };
            needed.extend(&operator.needs);
            self.hazard += operator.hazard;
            let repeats = self.costs.repeats.get(proposition as usize).copied().unwrap_or(1.0);
            if operator.subgoal != NO_SUBGOAL {
                if self.relaxation.ground.numeric.comparison(Literal(proposition).fact()).is_some() {
                    self.unowned_steps += OWN_SHARE * repeats;
                }
                self.used.push((achiever, repeats));
            } else {
                self.unowned_steps += if operator.reach == Reach::VAGUE { repeats } else { operator.tries };
            }
        }
    }

    fn finish(self) -> RelaxedPlan {
        let mut assumed = Vec::new();
        for (proposition, achiever) in self.followed {
            assumed.extend((achiever == ASSUMED).then_some(Literal(proposition)));
            self.costs.propositions[proposition as usize].1 = achiever;
        }
        let mut used = self.used;
        for (number, count) in &mut used {
            let operator = &self.relaxation.operators[*number as usize];
            *number = operator.subgoal;
            *count *= operator.tries;
        }
        used.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        used.dedup_by_key(|(subgoal, _)| *subgoal);
        let steps = used.iter().map(|(_, tries)| tries).sum::<f32>() + self.unowned_steps;
        RelaxedPlan {
            subgoals: used.into_iter().map(|(subgoal, _)| SubgoalId(subgoal)).collect(),
            steps,
            hazard: self.hazard,
            assumed,
        }
    }
}

impl Costs {
    fn plan(&mut self, relaxation: &Relaxation, state: &State, target: u32) -> RelaxedPlan {
        let (followed, used) = (Vec::new(), Vec::new());
        let mut extraction =
            Extraction { relaxation, costs: self, followed, used, unowned_steps: 0.0, hazard: 0.0 };
        extraction.follow(vec![target]);
        if target == relaxation.goal && !relaxation.motions.is_empty() {
            extraction.balance(state);
        }
        extraction.finish()
    }
}

impl Relaxation {
    /// A relaxed plan from `state`, or `None` at a dead end.
    pub fn plan(&self, state: &State) -> Option<RelaxedPlan> {
        COSTS.with_borrow_mut(|costs| costs.explore(self, state).map(|()| costs.plan(self, state, self.goal)))
    }

    /// The steps of the relaxed plan from `state` for the costliest of the goal's `parts`.
    pub fn longest_plan(&self, state: &State, parts: &[Literal]) -> f32 {
        let longest = COSTS.with_borrow_mut(|costs| {
            costs.explore(self, state)?;
            let farthest = parts.iter().max_by_key(|part| costs.propositions[part.0 as usize].0)?;
            Some(costs.plan(self, state, farthest.0).steps)
        });
        longest.unwrap_or(0.0)
    }

    /// A relaxed plan from `state` for the whole goal, and one for the nearest of its `parts` that is unmet.
    pub fn plans(&self, state: &State, parts: &[Literal]) -> Option<[RelaxedPlan; 2]> {
        COSTS.with_borrow_mut(|costs| {
            costs.explore(self, state)?;
            let mut unmet: Vec<&Literal> = parts.iter().filter(|part| !part.holds(state.bits())).collect();
            unmet.sort_by_key(|part| costs.propositions[part.0 as usize].0);
            let whole = costs.plan(self, state, self.goal);
            // The cost of a risk says nothing of how near a part is.
            let count = if whole.hazard > 0.0 || state.is_unsure() { unmet.len() } else { NEAR_PARTS };
            let near = unmet.iter().take(count).map(|part| costs.plan(self, state, part.0));
            let nearest = near.min_by(|a, b| a.steps.total_cmp(&b.steps)).unwrap_or_else(|| whole.clone());
            Some([whole, nearest])
        })
    }
}
