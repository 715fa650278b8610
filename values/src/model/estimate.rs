//! A model's risk for given subgoals, with its doubt.

use serde::Serialize;
use subgoal_engine::{Evaluator, Leaf, Survival};
use subgoal_graph::{
    Cause, Fact, Loading, Place, Posterior, Scene, SceneSearch, Skills, State, SubgoalId, Task,
};

use super::Model;
use crate::Error;
use crate::hazard::{FEWEST_TRIES, Names, role_in_words};

/// The risk of one subgoal.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The probability that the episode is lost by it, as the skills state or the model has learned, if it is repeated until
    /// something changes.
    pub risk: f64,
    /// A 90% range for that.
    pub interval: [f64; 2],
    /// What the model has learned of one try.
    pub survival: Survival,
}

impl Model {
    /// The risk of `subgoal`, which must be applicable in `scene`.
    pub fn risk(&self, skills: &Skills, scene: &Scene, subgoal: &Fact) -> Result<Estimate, Error> {
        let task = SceneSearch::load(skills.clone(), scene, self, &Loading::default().keep_all_facts(true))?;
        task.check_call(subgoal)?;
        let (state, place) = (task.start(), Place::new("the scene", 0));
        let id = task.applicable_named(state, subgoal);
        let id = id.ok_or_else(|| subgoal_graph::Error::Invalid {
            place,
            cause: format!("{subgoal} is not applicable"),
        })?;
        let evaluations = self.evaluator(&task)?.evaluate(&[Leaf::new(state.clone(), vec![id])]);
        let learned =
            evaluations.map_err(Error::from_evaluator)?.into_iter().find_map(|it| it.survival?.pop());
        let survival = learned.unwrap_or(Survival::failing(0.0));
        let chance = f64::from(survival.in_the_end()) * (1.0 - task.stated_loss(state, id)?);
        let interval = match self.posterior_of(&task, &[(state, id)]).factors() {
            Some((_, [low, high])) => [(1.0 - chance * high).max(0.0), 1.0 - chance * low],
            None if learned.is_some() => [0.0, 1.0],
            None => [1.0 - chance; 2],
        };
        Ok(Estimate { risk: 1.0 - chance, interval, survival })
    }

    /// The largest source of a subgoal's hazard, if the rules account for most of its `risk`. The network names none.
    pub(super) fn source_of(
        &self,
        task: &Task,
        state: &State,
        subgoal: SubgoalId,
        risk: f64,
    ) -> Option<Cause> {
        let (manifest, hazards) = (self.manifest(), self.layout().hazards.as_ref()?);
        let geometry = manifest.geometry.clone().unwrap_or_default();
        let names = Names {
            domain: &manifest.domain,
            columns: &manifest.attributes,
            geometry: &geometry,
            role: &role_in_words,
        };
        let table = self.table(task).at(task, state);
        let survival = hazards.survivals(task, state, &table, &[subgoal]).pop()?;
        let by_rules = f64::from((1.0 - self.network_share()) * (1.0 - survival.in_the_end()));
        (2.0 * by_rules >= risk).then(|| hazards.blame(&names, task, state, &table, subgoal))
    }

    pub(super) fn posterior_of(&self, task: &Task, steps: &[(&State, SubgoalId)]) -> Posterior {
        let manifest = self.manifest();
        let (common, scale) = (self.table(task), manifest.calibration_scale.unwrap_or(1.0));
        let mut posterior = Posterior::none();
        posterior.is_calibrated =
            self.lacking(task).is_empty() && manifest.hazards.as_ref().is_none_or(|it| it.is_calibrated);
        posterior.is_premature =
            manifest.evidence.is_some_and(|it| it.logged.saturating_add(it.inherited) < FEWEST_TRIES);
        for alike in steps.chunk_by(|a, b| a.0 == b.0) {
            let (state, subgoals) = (alike[0].0, Vec::from_iter(alike.iter().map(|step| step.1)));
            let table = common.at(task, state);
            posterior.is_calibrated &= self.far_columns(&table).next().is_none();
            for draws in self.layout().hazards.iter().flat_map(|it| it.draws(task, state, &table, &subgoals))
            {
                posterior.draws.push(draws.into_iter().map(|it| it.in_the_end().powf(scale)).collect());
            }
        }
        posterior
    }
}
