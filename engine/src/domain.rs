use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use crate::BoxError;

/// Whether a state ends an episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// The episode goes on.
    Open,
    /// The goal holds, and no failure does.
    Goal,
    /// The state is in the failure set.
    Failed,
    /// Nothing has failed, but the goal is proved out of reach.
    DeadEnd,
}

/// What the search wants from a domain that proposes subgoals. One that lists them all ignores it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ask<'a, Subgoal> {
    /// How many new subgoals to propose.
    pub count: usize,
    /// The subgoals that this state already has. Repeats are dropped.
    pub known: &'a [Subgoal],
    /// What the plan that the run started with takes here. Propose it too, beyond the count, if it is applicable.
    pub planned: Option<&'a Subgoal>,
    /// Draw any randomness from this, so that the search repeats exactly.
    pub seed: u64,
}

/// The subgoals of a state.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Subgoals<Subgoal> {
    /// Every applicable subgoal. An empty list makes the state a dead end.
    All(Vec<Subgoal>),
    /// Some of them. The rest keep the upper bound at 1. Proposing nothing new ends the asking.
    Proposed(Vec<Subgoal>),
    /// All that the search is to try, though there are more. The others count as cut by the width.
    Partial(Vec<Subgoal>),
}

/// What may come of a subgoal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcomes<State> {
    /// Every outcome with its probability. These sum to 1; an empty list is a certain failure.
    Listed(Vec<(State, f64)>),
    /// The only outcome. It is a list of one that needs no allocation.
    Certain(State),
    /// One draw from a simulator. The search draws again as the subgoal's visits grow.
    Sampled(State),
}

/// A probability of the goal that cannot be beaten from some state. It must never be too low.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpperBound {
    /// It holds for every policy.
    Overall(f64),
    /// It holds for those that keep to the [`Partial`](Subgoals::Partial) lists.
    AmongListed(f64),
}

/// Whether a domain's outcomes come from a simulator, which is taken to be slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Simulated {
    /// They do not.
    No,
    /// One call gives all the outcomes of a subgoal.
    Exactly,
    /// Each call gives one draw. The subgoals of a state get the same seeds, so that luck favours none of them.
    WithNoise,
}

/// A subgoal for a simulator to try.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attempt<'a, State, Subgoal> {
    /// The state before it.
    pub state: &'a State,
    /// The subgoal.
    pub subgoal: &'a Subgoal,
    /// Draw any randomness from this.
    pub seed: u64,
}

impl<'a, State, Subgoal> Attempt<'a, State, Subgoal> {
    /// An attempt of `subgoal` in `state`.
    pub fn new(state: &'a State, subgoal: &'a Subgoal, seed: u64) -> Self {
        Self { state, subgoal, seed }
    }
}

/// The rules of a task. Its methods are called from several threads at once.
pub trait Domain: Sync {
    /// A state. Equal states share one node, however they are reached.
    type State: Clone + Eq + Hash + Send + Sync;
    /// Something to attempt in a state.
    type Subgoal: Clone + Eq + Hash + Send + Sync;

    /// Whether `state` ends an episode. Only the domain can declare a dead end; an evaluator cannot.
    fn status(&self, state: &Self::State) -> Status;

    /// Lists or proposes the subgoals of an open state.
    fn subgoals(
        &self,
        state: &Self::State,
        ask: Ask<Self::Subgoal>,
    ) -> Result<Subgoals<Self::Subgoal>, BoxError>;

    /// Lists the outcomes of `subgoal`, or samples one with randomness drawn from `seed`.
    fn outcomes(
        &self,
        state: &Self::State,
        subgoal: &Self::Subgoal,
        seed: u64,
    ) -> Result<Outcomes<Self::State>, BoxError>;

    /// The expected cost of one try of `subgoal`, 0 or more. Among equally safe policies the search takes the cheapest.
    /// Give one for all subgoals or for none; with none, it takes the one with the fewest steps.
    fn cost(&self, _state: &Self::State, _subgoal: &Self::Subgoal) -> Option<f64> {
        None
    }

    /// A bound for an open state. With a tight one the search does not put risks off, and has its proof as soon as it has the
    /// best policy. At 0 the state is a dead end.
    fn upper_bound(&self, _state: &Self::State) -> UpperBound {
        UpperBound::Overall(1.0)
    }

    /// If it is simulated, the search takes outcomes from [`simulate`](Self::simulate) alone, only for the subgoals
    /// that a descent picks, and counts them against [`Limits::simulations`](crate::Limits::simulations).
    fn simulated(&self) -> Simulated {
        Simulated::No
    }

    /// The outcomes of each attempt, in order. By default they are found side by side.
    fn simulate(
        &self,
        batch: &[Attempt<Self::State, Self::Subgoal>],
    ) -> Result<Vec<Outcomes<Self::State>>, BoxError> {
        batch.par_iter().map(|it| self.outcomes(it.state, it.subgoal, it.seed)).collect()
    }

    /// A key that proposed subgoals share if they are variations of one, such as places for the same box. A search
    /// [by layers](crate::Strategy::Layers) tries the best of each family before it tries many of one.
    fn family(&self, _subgoal: &Self::Subgoal) -> Option<u64> {
        None
    }

    /// Whether two ways can lead to one state. If none can, as when a state is its history, the search is spared a table of
    /// them. A state that recurs all the same is explored twice, which is slow and may leave no proof, but is never wrong.
    fn states_recur(&self) -> bool {
        true
    }

    /// The heap bytes that `state` owns, for the memory cap.
    fn heap_bytes(&self, _state: &Self::State) -> usize {
        0
    }

    /// A digest of all that an evaluator reads besides the state: the goal, fixed facts and attributes.
    /// Domains that share a [`Cache`](crate::Cache) and differ in any of those must differ here.
    fn fingerprint(&self) -> u64 {
        0
    }
}

macro_rules! forward_domain {
    ($pointer:ty, $($bound:tt)*) => {
        impl<D: Domain + ?Sized $($bound)*> Domain for $pointer {
            type State = D::State;
            type Subgoal = D::Subgoal;

            fn status(&self, state: &D::State) -> Status {
                Deref::deref(self).status(state)
            }

            fn subgoals(&self, state: &D::State, ask: Ask<D::Subgoal>) -> Result<Subgoals<D::Subgoal>, BoxError> {
                Deref::deref(self).subgoals(state, ask)
            }

            fn outcomes(
                &self,
                state: &D::State,
                subgoal: &D::Subgoal,
                seed: u64,
            ) -> Result<Outcomes<D::State>, BoxError> {
                Deref::deref(self).outcomes(state, subgoal, seed)
            }

            fn cost(&self, state: &D::State, subgoal: &D::Subgoal) -> Option<f64> {
                Deref::deref(self).cost(state, subgoal)
            }

            fn upper_bound(&self, state: &D::State) -> UpperBound {
                Deref::deref(self).upper_bound(state)
            }

            fn simulated(&self) -> Simulated {
                Deref::deref(self).simulated()
            }

            fn simulate(&self, batch: &[Attempt<D::State, D::Subgoal>]) -> Result<Vec<Outcomes<D::State>>, BoxError> {
                Deref::deref(self).simulate(batch)
            }

            fn family(&self, subgoal: &D::Subgoal) -> Option<u64> {
                Deref::deref(self).family(subgoal)
            }

            fn states_recur(&self) -> bool {
                Deref::deref(self).states_recur()
            }

            fn heap_bytes(&self, state: &D::State) -> usize {
                Deref::deref(self).heap_bytes(state)
            }

            fn fingerprint(&self) -> u64 {
                Deref::deref(self).fingerprint()
            }
        }
    };
}

forward_domain!(&D,);
forward_domain!(Arc<D>, + Send);
