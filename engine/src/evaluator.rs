use std::time::Duration;

use serde::Serialize;

use crate::error::{ROUNDING, require, require_length, require_probability, require_size};
use crate::{BoxError, Error, Limits, Width};

/// A state to evaluate, with the subgoals to score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leaf<State, Subgoal> {
    /// The state. It is open.
    pub state: State,
    /// Its subgoals: one or more.
    pub subgoals: Vec<Subgoal>,
    /// How many of them the search will keep. The others need no careful score.
    pub width: Width,
}

impl<State, Subgoal> Leaf<State, Subgoal> {
    /// Makes a leaf, to call an evaluator outside a search.
    pub fn new(state: State, subgoals: Vec<Subgoal>) -> Self {
        Self { state, subgoals, width: Width::Auto }
    }
}

/// Risk that the domain does not state. The three probabilities sum to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Survival {
    /// One of the domain's own outcomes follows.
    pub achieved: f32,
    /// Nothing changes.
    pub unchanged: f32,
    /// The episode fails.
    pub failed: f32,
}

impl Survival {
    /// That of a subgoal which fails with this probability, and otherwise goes as the domain says.
    pub fn failing(failed: f32) -> Self {
        Self { achieved: 1.0 - failed, unchanged: 0.0, failed }
    }

    /// The probability that it is achieved before it fails, if it is repeated until something changes.
    #[inline]
    pub fn in_the_end(self) -> f32 {
        self.achieved / (self.achieved + self.failed).max(f32::MIN_POSITIVE)
    }

    /// The same with that probability changed, and as many idle tries.
    pub fn ending_well(self, chance: f32) -> Self {
        let moved = self.achieved + self.failed;
        Self { achieved: moved * chance, unchanged: self.unchanged, failed: moved * (1.0 - chance) }
    }

    /// Both risks, each on its own.
    fn and(self, other: Self) -> Self {
        let (achieved, spared) = (self.achieved * other.achieved, (1.0 - self.failed) * (1.0 - other.failed));
        Self { achieved, unchanged: (spared - achieved).max(0.0), failed: 1.0 - spared }
    }

    fn check(self) -> Result<(), Error> {
        let parts = [self.failed, self.unchanged, self.achieved].map(f64::from);
        parts.iter().try_for_each(|&part| require_probability("a part of a survival", part))?;
        let sum: f64 = parts.iter().sum();
        require((sum - 1.0).abs() <= ROUNDING, "the sum of a survival", "1", sum)
    }
}

/// An evaluator's guess about one leaf. Each list has one entry for each of the leaf's subgoals.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The probability of the goal before a failure, under the best play.
    pub value: f32,
    /// Whether the values are meant as probabilities, and not only as a ranking.
    pub calibrated: bool,
    /// Steps to go.
    pub steps: f32,
    /// How unsure the evaluator is of `value`, such as an ensemble's standard deviation.
    pub spread: f32,
    /// Weights for exploration, on any scale. Absent or all zero, they are uniform.
    pub priors: Option<Vec<f32>>,
    /// The value after choosing each subgoal. Absent, each is `value`.
    pub subgoal_values: Option<Vec<f32>>,
    /// Steps to go after choosing each subgoal, counting that one. Absent, each is `steps`.
    pub subgoal_steps: Option<Vec<f32>>,
    /// Learned risk for each subgoal. It makes the answer uncertified.
    pub survival: Option<Vec<Survival>>,
}

impl Evaluation {
    /// A value that is meant as a probability.
    pub fn probability(value: f32) -> Self {
        Self { calibrated: true, ..Self::score(value) }
    }

    /// A value from 0 to 1 that only ranks states.
    pub fn score(value: f32) -> Self {
        Self {
            value,
            calibrated: false,
            steps: 0.0,
            spread: 0.0,
            priors: None,
            subgoal_values: None,
            subgoal_steps: None,
            survival: None,
        }
    }

    /// Sets [`steps`](Self::steps).
    pub fn with_steps(self, steps: f32) -> Self {
        Self { steps, ..self }
    }

    /// Sets [`spread`](Self::spread).
    pub fn with_spread(self, spread: f32) -> Self {
        Self { spread, ..self }
    }

    /// Sets [`priors`](Self::priors).
    pub fn with_priors(self, priors: Vec<f32>) -> Self {
        Self { priors: Some(priors), ..self }
    }

    /// Sets [`subgoal_values`](Self::subgoal_values).
    pub fn with_subgoal_values(self, values: Vec<f32>) -> Self {
        Self { subgoal_values: Some(values), ..self }
    }

    /// Sets [`subgoal_steps`](Self::subgoal_steps).
    pub fn with_subgoal_steps(self, steps: Vec<f32>) -> Self {
        Self { subgoal_steps: Some(steps), ..self }
    }

    /// Sets [`survival`](Self::survival).
    pub fn with_survival(self, survival: Vec<Survival>) -> Self {
        Self { survival: Some(survival), ..self }
    }

    /// Adds a risk to each of so many `subgoals`, of which its values know nothing. They count it for this step alone, and
    /// so become scores.
    pub fn with_further_risk(mut self, subgoals: usize, further: Vec<Survival>) -> Result<Self, Error> {
        require_length("survivals", subgoals, further.len())?;
        further.iter().try_for_each(|one| one.check())?;
        self.check(subgoals)?;
        let values = self.subgoal_values.get_or_insert_with(|| vec![self.value; subgoals]);
        values.iter_mut().zip(&further).for_each(|(value, risk)| *value *= risk.in_the_end());
        self.value = values.iter().copied().fold(0.0, f32::max).min(self.value);
        self.survival = Some(match self.survival {
            Some(own) => own.into_iter().zip(further).map(|(own, risk)| own.and(risk)).collect(),
            None => further,
        });
        Ok(Self { calibrated: false, ..self })
    }

    pub(crate) fn check(&self, subgoals: usize) -> Result<(), Error> {
        require_probability("the evaluator's value", self.value.into())?;
        require_size("the evaluator's count of steps", self.steps.into())?;
        require_size("the evaluator's spread", self.spread.into())?;
        if let Some(priors) = &self.priors {
            require_length("priors", subgoals, priors.len())?;
            priors.iter().try_for_each(|&prior| require_size("a prior", prior.into()))?;
        }
        if let Some(values) = &self.subgoal_values {
            require_length("subgoal values", subgoals, values.len())?;
            values.iter().try_for_each(|&value| require_probability("a subgoal's value", value.into()))?;
        }
        if let Some(steps) = &self.subgoal_steps {
            require_length("subgoal steps", subgoals, steps.len())?;
            steps.iter().try_for_each(|&steps| require_size("a subgoal's count of steps", steps.into()))?;
        }
        if let Some(survival) = &self.survival {
            require_length("survivals", subgoals, survival.len())?;
            survival.iter().try_for_each(|one| one.check())?;
        }
        Ok(())
    }

    pub(crate) fn bytes(&self) -> usize {
        let columns = [&self.priors, &self.subgoal_values, &self.subgoal_steps];
        size_of::<Self>()
            + columns.into_iter().flatten().map(|column| size_of_val(&column[..])).sum::<usize>()
            + self.survival.as_deref().map_or(0, size_of_val)
    }
}

/// What a run would like to be shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Need<'a, Subgoal> {
    /// A way to the goal. An unproved run asks before each round, until it gets a [`Suggestion`].
    WholePlan,
    /// A cheaper way to the goal than this one.
    ShorterPlan(&'a [Subgoal]),
}

/// A run's request for a plan.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Request<'a, State, Subgoal> {
    /// Where the plan is to start.
    pub state: &'a State,
    /// What kind of plan.
    pub need: Need<'a, Subgoal>,
    /// The expansions that the run has spent.
    pub expansions: u64,
    /// The time that it has spent.
    pub elapsed: Duration,
    /// What is left of its budget, and half of what is left of its time.
    pub limits: &'a Limits,
}

/// A plan that was found outside the search, which expands its states and judges it like any other way.
#[derive(Clone, Debug)]
pub struct Suggestion<State, Subgoal> {
    /// Each state, with the subgoal to take in it. They may stop short of the goal.
    pub steps: Vec<(State, Subgoal)>,
    /// The other states that were expanded to find it. They count against the budget.
    pub expansions: u64,
}

impl<State, Subgoal> Suggestion<State, Subgoal> {
    /// That of an evaluator which has none to make.
    pub fn nothing() -> Self {
        Self { steps: Vec::new(), expansions: 0 }
    }
}

/// Guesses about states, a batch at a time. A closure from leaves to evaluations is one.
pub trait Evaluator<State, Subgoal> {
    /// Returns one evaluation for each leaf, in order.
    fn evaluate(&mut self, leaves: &[Leaf<State, Subgoal>]) -> Result<Vec<Evaluation>, BoxError>;

    /// A plan for [`Search::run`](crate::Search::run) to try, if the evaluator has a way of finding one. `None` means not
    /// yet.
    fn suggest(
        &mut self,
        _request: Request<State, Subgoal>,
    ) -> Result<Option<Suggestion<State, Subgoal>>, BoxError> {
        Ok(Some(Suggestion::nothing()))
    }

    /// The part of the last call that went into building features, for the time by phase.
    fn feature_time(&self) -> Duration {
        Duration::ZERO
    }
}

impl<State, Subgoal, F> Evaluator<State, Subgoal> for F
where
    F: FnMut(&[Leaf<State, Subgoal>]) -> Result<Vec<Evaluation>, BoxError>,
{
    fn evaluate(&mut self, leaves: &[Leaf<State, Subgoal>]) -> Result<Vec<Evaluation>, BoxError> {
        self(leaves)
    }
}

/// The evaluator that knows nothing: every open state scores 1 until the search shows otherwise.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uninformed;

impl<State, Subgoal> Evaluator<State, Subgoal> for Uninformed {
    fn evaluate(&mut self, leaves: &[Leaf<State, Subgoal>]) -> Result<Vec<Evaluation>, BoxError> {
        Ok(vec![Evaluation::score(1.0); leaves.len()])
    }
}
