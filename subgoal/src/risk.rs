//! Risk that is laid over a scorer's own: a function of the user's, and what an agent has learned from its tries.

use std::sync::Arc;

use subgoal_engine::{Evaluation, Leaf, Survival};
use subgoal_graph::{LearnedSampler, Posterior, RiskRule, State, SubgoalId, TaskEvaluator};

use crate::drift::Drift;
use crate::{BoxError, Call, Experience, Scene, Scorer, Skills, Task};

/// For each of a batch of whole scenes, the survival of each of its subgoals. [`Survival::failing`] makes one of a probability.
pub type RiskFunction =
    Arc<dyn Fn(&[(Scene, Vec<Call>)]) -> Result<Vec<Vec<Survival>>, BoxError> + Send + Sync>;

/// The views of a drift that make an interval, where no model has views of its own.
const VIEWS: usize = 40;

type TaskLeaf = Leaf<State, SubgoalId>;

pub(crate) struct Layered {
    base: Arc<dyn Scorer>,
    function: Option<RiskFunction>,
    experience: Option<Experience>,
    has_drifted: bool,
}

impl Layered {
    pub fn new(
        base: Arc<dyn Scorer>,
        function: Option<RiskFunction>,
        experience: Option<Experience>,
    ) -> Self {
        let has_drifted = experience.as_ref().is_some_and(|it| !it.drifts().is_empty());
        Self { base, function, experience, has_drifted }
    }

    /// For each of `skills`, unless none has drifted.
    fn drifts(&self, skills: &Skills) -> Option<Vec<Drift>> {
        let experience = self.experience.as_ref().filter(|_| self.has_drifted)?;
        Some(skills.signature().skills.iter().map(|skill| experience.drift(&skill.0)).collect())
    }

    fn is_bare(&self) -> bool {
        self.function.is_none() && !self.has_drifted
    }
}

/// The hazard that the skills state.
fn stated_hazard(task: &Task, state: &State, subgoal: SubgoalId) -> Result<f64, subgoal_graph::Error> {
    Ok(-(-task.stated_loss(state, subgoal)?.min(0.999)).ln_1p())
}

fn with_function(
    function: &RiskFunction,
    task: &Task,
    leaves: &[TaskLeaf],
    own: Vec<Evaluation>,
) -> Result<Vec<Evaluation>, BoxError> {
    let named =
        |leaf: &TaskLeaf| (task.scene(&leaf.state), leaf.subgoals.iter().map(|&it| task.named(it)).collect());
    let risks = function(&Vec::from_iter(leaves.iter().map(named)))?;
    if risks.len() != leaves.len() {
        return Err(
            format!("the risk function answered for {} scenes of {}", risks.len(), leaves.len()).into()
        );
    }
    let all = own.into_iter().zip(leaves).zip(risks);
    Ok(all
        .map(|((own, leaf), risks)| own.with_further_risk(leaf.subgoals.len(), risks))
        .collect::<Result<_, _>>()?)
}

/// The drift is of all that a try risks, but what the skills state cannot be taken back.
fn with_drift(
    drifts: &[Drift],
    task: &Task,
    leaf: &TaskLeaf,
    mut own: Evaluation,
) -> Result<Evaluation, BoxError> {
    let mut further = Vec::new();
    for (place, &subgoal) in leaf.subgoals.iter().enumerate() {
        let drift = drifts[task.subgoal_atom(subgoal).symbol];
        let stated = if drift.factor == 1.0 { 0.0 } else { stated_hazard(task, &leaf.state, subgoal)? };
        let survival = own.survival.as_mut().and_then(|all| all.get_mut(place));
        let learned =
            survival.as_ref().map_or(0.0, |it| -f64::from(it.in_the_end().max(f32::MIN_POSITIVE)).ln());
        let chance = (stated - drift.applied(learned + stated, 1)).exp().min(1.0) as f32;
        further.push(Survival::failing(if survival.is_some() { 0.0 } else { 1.0 - chance }));
        if let Some(survival) = survival {
            if let Some(value) = own.subgoal_values.as_mut().and_then(|all| all.get_mut(place)) {
                *value = (*value * chance / survival.in_the_end().max(f32::MIN_POSITIVE)).min(1.0);
            }
            *survival = survival.ending_well(chance);
        }
    }
    Ok(own.with_further_risk(leaf.subgoals.len(), further)?)
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl Scorer for Layered {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        let (mut base, function, drifts) =
            (self.base.evaluator(Arc::clone(&task))?, self.function.clone(), self.drifts(task.skills()));
        if self.is_bare() {
            return Ok(base);
        }
        Ok(Box::new(move |leaves: &[TaskLeaf]| {
            let mut all = base.evaluate(leaves)?;
            if let Some(function) = &function {
                all = with_function(function, &task, leaves, all)?;
            }
            let Some(drifts) = &drifts else { return Ok(all) };
            leaves.iter().zip(all).map(|(leaf, own)| with_drift(drifts, &task, leaf, own)).collect()
        }))
    }

    fn check(&self, skills: &Skills) -> Result<(), BoxError> {
        self.experience.iter().try_for_each(|experience| experience.check(skills))?;
        self.base.check(skills)
    }

    fn learned_sampler(&self, task: &Task) -> Option<Arc<dyn LearnedSampler>> {
        self.base.learned_sampler(task)
    }

    fn risk_rules(&self) -> Vec<RiskRule> {
        if self.is_bare() { self.base.risk_rules() } else { Vec::new() }
    }

    /// Nothing is known of how true a function is. Each view of the model's goes with one of the drift.
    fn posterior(&self, task: &Task, steps: &[(&State, SubgoalId)]) -> Posterior {
        let mut own = self.base.posterior(task, steps);
        if self.function.is_some() {
            own.draws.clear();
        } else if let Some(experience) = self.experience.as_ref().filter(|_| self.has_drifted) {
            if self.base.is_heuristic() {
                own.draws = vec![vec![1.0; VIEWS]; steps.len()];
            }
            let skills = task.skills().signature().skills;
            for (draws, &(state, subgoal)) in own.draws.iter_mut().zip(steps) {
                let drifts = experience.draws(&skills[task.subgoal_atom(subgoal).symbol].0, draws.len());
                let Ok(stated) = stated_hazard(task, state, subgoal) else {
                    return Posterior { is_calibrated: false, ..Posterior::none() };
                };
                for (chance, drift) in draws.iter_mut().zip(drifts) {
                    let hazard = stated - f64::from(*chance).ln();
                    *chance = (-drift.applied(hazard, 1)).exp() as f32;
                }
            }
        }
        own
    }

    fn blame(&self, task: &Task, state: &State, subgoal: SubgoalId, risk: f64) -> Option<crate::Cause> {
        self.base.blame(task, state, subgoal, risk)
    }

    fn learns_failures(&self) -> bool {
        self.base.learns_failures()
    }

    fn untested(&self) -> &[subgoal_graph::Untested] {
        self.base.untested()
    }

    fn doubts(&self, task: &Task) -> Vec<String> {
        self.base.doubts(task)
    }

    fn needs_all_facts(&self) -> bool {
        !self.is_bare() || self.base.needs_all_facts()
    }

    fn reads(&self, attribute: &str) -> bool {
        self.function.is_some() || self.base.reads(attribute)
    }

    fn cache_key(&self, task: &Task) -> Option<u64> {
        self.base.cache_key(task).filter(|_| self.is_bare())
    }

    fn is_heuristic(&self) -> bool {
        self.is_bare() && self.base.is_heuristic()
    }
}
