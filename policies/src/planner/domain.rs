//! A planner for any domain.

use subgoal_engine::{Ask, BoxError, Domain, Evaluator, Limits, Options, Outcomes, Search, Status, Subgoals};

use super::{Appraisal, Bans, Plan, Planner};

/// A domain less the subgoals that a test picks out.
pub(super) struct Without<'a, D, F>(pub &'a D, pub F);

impl<D: Domain, F: Fn(&D::State, &D::Subgoal) -> bool + Sync> Domain for Without<'_, D, F> {
    type State = D::State;
    type Subgoal = D::Subgoal;

    fn status(&self, state: &D::State) -> Status {
        self.0.status(state)
    }

    fn subgoals(&self, state: &D::State, ask: Ask<D::Subgoal>) -> Result<Subgoals<D::Subgoal>, BoxError> {
        let mut subgoals = self.0.subgoals(state, ask)?;
        if let Subgoals::All(list) | Subgoals::Proposed(list) = &mut subgoals {
            list.retain(|subgoal| !(self.1)(state, subgoal));
        }
        Ok(subgoals)
    }

    fn outcomes(
        &self,
        state: &D::State,
        subgoal: &D::Subgoal,
        seed: u64,
    ) -> Result<Outcomes<D::State>, BoxError> {
        self.0.outcomes(state, subgoal, seed)
    }

    fn heap_bytes(&self, state: &D::State) -> usize {
        self.0.heap_bytes(state)
    }
}

/// The error of a domain or an evaluator as itself, so that a caller can tell what kind it is.
fn cause(error: subgoal_engine::Error) -> BoxError {
    match error {
        subgoal_engine::Error::Domain(cause) | subgoal_engine::Error::Evaluator(cause) => cause,
        other => other.into(),
    }
}

/// The plan of `search` from `state`, with the states that it predicts.
pub(super) fn plan_from<D: Domain>(
    search: &mut Search<D>,
    state: &D::State,
    evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
    limits: &Limits,
) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
    let answer = search.run(state, evaluator, limits).map_err(cause)?;
    let predicted = search.predicted().cloned().map(Some).chain(std::iter::repeat(None));
    Ok(Plan::new(answer.value, answer.plan.into_iter().zip(predicted).collect())
        .with_expansions(answer.stats.expansions))
}

/// One expansion, in a search of its own.
pub(super) fn appraise<D: Domain>(
    domain: &D,
    state: &D::State,
    evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
) -> Result<Appraisal, BoxError> {
    let answer = Search::new(domain, Options::default())?
        .run(state, evaluator, &Limits::unlimited().budget(1))
        .map_err(cause)?;
    Ok(Appraisal::new(answer.value as f32, answer.spread as f32))
}

/// A planner for any [`Domain`] whose states the world reports. Its graph lasts from search to search.
pub struct DomainPlanner<D: Domain, E> {
    search: Search<D>,
    evaluator: E,
    limits: Limits,
}

impl<D: Domain, E> DomainPlanner<D, E> {
    /// A planner that runs `search` with `evaluator`, each time within `limits`.
    pub fn new(search: Search<D>, evaluator: E, limits: Limits) -> Self {
        Self { search, evaluator, limits }
    }
}

impl<D: Domain, E: Evaluator<D::State, D::Subgoal>> Planner for DomainPlanner<D, E> {
    type Scene = D::State;
    type Subgoal = D::Subgoal;

    fn plan(
        &mut self,
        state: &D::State,
        bans: &Bans<D::Subgoal>,
    ) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
        if bans.at(true).next().is_none() {
            return plan_from(&mut self.search, state, &mut self.evaluator, &self.limits);
        }
        let domain = Without(self.search.domain(), |at: &D::State, subgoal: &D::Subgoal| {
            bans.at(at == state).any(|banned| banned == subgoal)
        });
        plan_from(
            &mut Search::new(domain, self.search.options().clone())?,
            state,
            &mut self.evaluator,
            &self.limits,
        )
    }

    fn appraise(&mut self, state: &D::State) -> Result<Appraisal, BoxError> {
        appraise(self.search.domain(), state, &mut self.evaluator)
    }

    fn status(&mut self, state: &D::State) -> Result<Status, BoxError> {
        Ok(self.search.domain().status(state))
    }

    fn same(&self, one: &D::State, other: &D::State) -> bool {
        one == other
    }
}
