//! Searching without some subgoals.

use crate::{Ask, Attempt, BoxError, Domain, Outcomes, Simulated, Status, Subgoals, UpperBound};

/// The subgoals that a plan must do without.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bans<Subgoal> {
    /// Those that it may not use at all.
    pub anywhere: Vec<Subgoal>,
    /// Those that it may not use in the scene that it starts from.
    pub here: Vec<Subgoal>,
}

impl<Subgoal> Default for Bans<Subgoal> {
    fn default() -> Self {
        Self { anywhere: Vec::new(), here: Vec::new() }
    }
}

impl<Subgoal> Bans<Subgoal> {
    /// Those that hold in the starting scene, or in any other.
    pub fn at(&self, is_start: bool) -> impl Iterator<Item = &Subgoal> {
        self.anywhere.iter().chain(self.here.iter().filter(move |_| is_start))
    }

    /// Whether nothing is banned.
    pub fn is_empty(&self) -> bool {
        self.anywhere.is_empty() && self.here.is_empty()
    }

    /// The same bans, with each subgoal replaced by those that `convert` gives for it.
    pub fn flat_map<T, I: IntoIterator<Item = T>>(&self, convert: impl Fn(&Subgoal) -> I) -> Bans<T> {
        Bans {
            anywhere: self.anywhere.iter().flat_map(&convert).collect(),
            here: self.here.iter().flat_map(&convert).collect(),
        }
    }
}

/// A domain less its banned subgoals.
pub struct Without<D: Domain> {
    domain: D,
    bans: Bans<D::Subgoal>,
    start: D::State,
}

impl<D: Domain> Without<D> {
    /// `start` is the state in which [`Bans::here`] holds.
    pub fn new(domain: D, bans: Bans<D::Subgoal>, start: D::State) -> Self {
        Self { domain, bans, start }
    }

    /// Whether it is the domain that `bans` make from `start`, so that a search of it can go on.
    pub fn has_bans(&self, bans: &Bans<D::Subgoal>, start: &D::State) -> bool {
        self.bans == *bans && (bans.here.is_empty() || self.start == *start)
    }
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl<D: Domain> Domain for Without<D> {
    type State = D::State;
    type Subgoal = D::Subgoal;

    fn status(&self, state: &D::State) -> Status {
        self.domain.status(state)
    }

    fn subgoals(&self, state: &D::State, ask: Ask<D::Subgoal>) -> Result<Subgoals<D::Subgoal>, BoxError> {
        let mut subgoals = self.domain.subgoals(state, ask)?;
        if !self.bans.is_empty() {
            let (Subgoals::All(list) | Subgoals::Proposed(list) | Subgoals::Partial(list)) = &mut subgoals;
            let is_start = *state == self.start;
            list.retain(|subgoal| self.bans.at(is_start).all(|banned| banned != subgoal));
        }
        Ok(subgoals)
    }

    fn outcomes(
        &self,
        state: &D::State,
        subgoal: &D::Subgoal,
        seed: u64,
    ) -> Result<Outcomes<D::State>, BoxError> {
        self.domain.outcomes(state, subgoal, seed)
    }

    fn cost(&self, state: &D::State, subgoal: &D::Subgoal) -> Option<f64> {
        self.domain.cost(state, subgoal)
    }

    fn upper_bound(&self, state: &D::State) -> UpperBound {
        self.domain.upper_bound(state)
    }

    fn simulated(&self) -> Simulated {
        self.domain.simulated()
    }

    fn simulate(&self, batch: &[Attempt<D::State, D::Subgoal>]) -> Result<Vec<Outcomes<D::State>>, BoxError> {
        self.domain.simulate(batch)
    }

    fn family(&self, subgoal: &D::Subgoal) -> Option<u64> {
        self.domain.family(subgoal)
    }

    fn states_recur(&self) -> bool {
        self.domain.states_recur()
    }

    fn heap_bytes(&self, state: &D::State) -> usize {
        self.domain.heap_bytes(state)
    }

    /// A cache's key also holds the subgoals that were listed, so bans need not change this.
    fn fingerprint(&self) -> u64 {
        self.domain.fingerprint()
    }
}
