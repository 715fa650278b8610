//! A planner for any domain.

use subgoal_engine::{
    Answer, BoxError, Domain, Evaluator, Limits, Odds, Options, Search, Status, Uninformed, Width, Without,
    appraise,
};

use super::{Appraisal, Bans, Plan, Planner};

/// The error of a domain or an evaluator as itself, so that a caller can tell what kind it is.
pub(super) fn cause(error: subgoal_engine::Error) -> BoxError {
    match error {
        subgoal_engine::Error::Domain(cause) | subgoal_engine::Error::Evaluator(cause) => cause,
        other => other.into(),
    }
}

/// The plan of `answer`, with the states that its search predicts and their odds.
pub(super) fn plan_of<'a, Subgoal, State: Clone + 'a>(
    answer: Answer<Subgoal>,
    predicted: impl Iterator<Item = &'a State>,
    odds: impl Iterator<Item = Odds>,
) -> Plan<Subgoal, State> {
    let predicted = predicted.cloned().map(Some).chain(std::iter::repeat(None));
    Plan {
        search: None,
        stops: false,
        value: answer.value,
        steps: answer.plan.into_iter().zip(predicted).collect(),
        expansions: answer.stats.expansions,
        odds: odds.collect(),
        is_complete: answer.plan_complete,
    }
}

fn plan_from<D: Domain>(
    search: &mut Search<D>,
    state: &D::State,
    evaluator: &mut impl Evaluator<D::State, D::Subgoal>,
    limits: &Limits,
) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
    let answer = search.run(state, evaluator, limits).map_err(cause)?;
    Ok(plan_of(answer, search.predicted(), search.odds()))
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
        if bans.is_empty() {
            return plan_from(&mut self.search, state, &mut self.evaluator, &self.limits);
        }
        let domain = Without::new(self.search.domain(), bans.clone(), state.clone());
        let mut search = Search::new(domain, self.search.options().clone())?;
        plan_from(&mut search, state, &mut self.evaluator, &self.limits)
    }

    fn explore(
        &mut self,
        state: &D::State,
        bans: &Bans<D::Subgoal>,
        seed: u64,
    ) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
        random_step(Without::new(self.search.domain(), bans.clone(), state.clone()), state, seed)
    }

    fn appraise(&mut self, state: &D::State) -> Result<Appraisal, BoxError> {
        Ok(appraise(self.search.domain(), state, &mut self.evaluator).map_err(cause)?.into())
    }

    fn status(&mut self, state: &D::State) -> Result<Status, BoxError> {
        Ok(self.search.domain().status(state))
    }

    fn same(&self, one: &D::State, other: &D::State) -> bool {
        one == other
    }
}

/// A plan of one subgoal, drawn evenly: with nothing to tell the subgoals apart, a width of 1 at any temperature
/// keeps each as often.
pub(super) fn random_step<D: Domain>(
    domain: D,
    state: &D::State,
    seed: u64,
) -> Result<Plan<D::Subgoal, D::State>, BoxError> {
    let options = Options::default().width(Width::Fixed(1)).temperature(1.0).seed(seed).serial(true);
    plan_from(&mut Search::new(domain, options)?, state, &mut Uninformed, &Limits::unlimited().budget(1))
}
