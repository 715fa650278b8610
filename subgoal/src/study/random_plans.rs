//! The baseline with no tree: whole plans drawn at random, of which the evaluator's favourite is taken.
//!
//! It gets the engine's evaluator, learned sampler, learned risk and limits. It drops a plan as soon as that is riskier
//! than the best so far, and starts from what is left of its last plan.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{BoxError, Domain, Leaf, Status};
use subgoal_graph::{Fact, Scorer, State, SubgoalId, Task};
use subgoal_policies::{Allowed, Plan};

/// A plan ends after this many subgoals, and the evaluator's value stands for the rest.
const LONGEST: usize = 60;

pub(super) struct RandomPlans {
    scorer: Arc<dyn Scorer>,
    budget: u64,
    time: Duration,
    rng: Pcg64Mcg,
    last: Vec<Fact>,
}

impl RandomPlans {
    pub fn new(scorer: Arc<dyn Scorer>, budget: u64, time: Duration, seed: u64) -> Self {
        Self { scorer, budget, time, rng: Pcg64Mcg::seed_from_u64(seed), last: Vec::new() }
    }

    /// Each evaluation of a state counts as an expansion.
    pub fn search(&mut self, task: &Arc<Task>, allowed: Allowed) -> Result<Plan<SubgoalId, State>, BoxError> {
        let (started, learned_sampler) = (Instant::now(), self.scorer.learned_sampler(task));
        let (mut evaluator, mut spent) = (self.scorer.evaluator(Arc::clone(task))?, 0_u64);
        let mut best = Plan::new(0.0, Vec::new());
        for number in 0_u64.. {
            let (mut state, mut steps, mut survival, mut onward) =
                (task.start().clone(), Vec::new(), 1.0, 1.0);
            let spent_before = spent;
            let mut carried = self.last.iter().filter(|_| number == 0);
            while task.status(&state) == Status::Open && steps.len() < LONGEST && survival > best.value {
                let subgoals = match carried.find_map(|call| task.mend(&state, call)) {
                    Some(subgoal) => vec![subgoal],
                    None => {
                        // The first draw of a state is the sampler's mode, so only the first plan takes that.
                        let count = if number == 0 { 1 } else { 2 };
                        let mut drawn =
                            task.draw_with(&state, count, self.rng.random(), learned_sampler.as_deref())?;
                        drawn.pop().into_iter().chain(task.applicable(&state)).collect()
                    }
                };
                let leaf = Leaf::new(
                    state.clone(),
                    subgoals.into_iter().filter(|&it| allowed(&state, it)).collect(),
                );
                if leaf.subgoals.is_empty() {
                    break;
                }
                let evaluation = evaluator.evaluate(std::slice::from_ref(&leaf))?.remove(0);
                spent += 1;
                let places: Vec<usize> = (0..leaf.subgoals.len()).collect();
                let prior = |&place: &usize| evaluation.priors.as_ref().map_or(1.0, |priors| priors[place]);
                let place = places.choose_weighted(&mut self.rng, prior).copied().unwrap_or(0);
                let subgoal = leaf.subgoals[place];
                let Some(next) = task.meant_successor(&state, subgoal)? else { break };
                let learned = evaluation.survival.as_ref().map(|all| all[place]);
                survival *=
                    learned.map_or(1.0, |it| f64::from(it.achieved / (it.achieved + it.failed).max(1e-9)));
                survival *= task.safety(&state, subgoal);
                onward = f64::from(evaluation.value);
                steps.push((subgoal, Some(next.clone())));
                state = next;
            }
            // A plan that ran into a dead end is worth nothing, but the longest is better than standing still.
            let is_whole = task.status(&state) == Status::Goal;
            let value =
                survival * if is_whole { 1.0 } else { f64::from(u8::from(steps.len() == LONGEST)) * onward };
            if value > best.value || best.value == 0.0 && steps.len() > best.steps.len() {
                best = Plan::new(value, steps);
            }
            // A plan with no first step counts too, or a dead end would never use the budget up.
            spent = spent.max(spent_before + 1);
            if spent >= self.budget || started.elapsed() >= self.time || best.value >= 1.0 {
                break;
            }
        }
        if best.value == 0.0 {
            best.steps.truncate(1);
        }
        self.last = best.steps.iter().skip(1).map(|step| task.call(step.0)).collect();
        Ok(best.with_expansions(spent))
    }
}
