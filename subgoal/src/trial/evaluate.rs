//! How an agent does in a scenario's test worlds.

use std::path::Path;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};
use subgoal_learn::store::Format;
use subgoal_policies::{Bans, Planner, ScenePlanner};

use super::{LONGEST_PLAN, Trial};
use crate::defaults::FORECAST_EPISODES;
use crate::{
    Acting, Case, Config, Error, Forecaster, Outcome, Purpose, Results, Status, World, demonstrate, store,
};

const FORMAT: Format = Format::new("evaluation", 1);

/// The episodes that each thread plays between two reports.
const WAVE: usize = 16;

impl Trial {
    /// Plays the first `episodes` test cases. `report` hears of each by its number, in order. Each prediction is
    /// [restated](Forecaster) by how the episodes before it went.
    ///
    /// With a `folder`, each episode is stored at once, and those that it already has are not played again. A folder from
    /// other worlds, networks or settings is refused.
    pub fn evaluate(
        &self,
        episodes: usize,
        folder: Option<&Path>,
        report: &(dyn Fn(usize, &Outcome) -> Result<(), Error> + Sync),
    ) -> Result<Results, Error> {
        folder.map(|folder| self.claim(folder)).transpose()?;
        let play = |episode| {
            let file = folder.map(|folder| folder.join(format!("episode-{episode}.json")));
            if let Some(stored) = file.as_deref().map(store::read_json).transpose()?.flatten() {
                return Ok(stored);
            }
            let outcome = self.outcome(&self.case(episode), false, |planner| planner)?;
            file.map(|file| store::write_json(&file, &outcome)).transpose()?;
            Ok(outcome)
        };
        let (mut forecaster, mut outcomes) = (Forecaster::default(), Vec::new());
        let wave =
            if self.is_serial { 1 } else { WAVE * self.agent.threads.install(rayon::current_num_threads) };
        while outcomes.len() < episodes {
            for mut outcome in self.each(outcomes.len()..episodes.min(outcomes.len() + wave), play)? {
                forecaster.restate(&mut outcome);
                report(outcomes.len(), &outcome)?;
                outcomes.push(outcome);
            }
        }
        Ok(Results { episodes: outcomes })
    }

    /// Marks a new folder as this trial's, or makes sure that an old one is.
    fn claim(&self, folder: &Path) -> Result<(), Error> {
        let file = folder.join("evaluation.json");
        let own = json!({"format": FORMAT.name(), "version": FORMAT.version(), "key": self.key()});
        let Some(stored) = store::read_json::<Value>(&file)? else {
            return Ok(store::write_json(&file, &own)?);
        };
        let unusable = |cause| subgoal_learn::Error::Unusable { path: file.clone(), cause };
        FORMAT.check(stored["version"].as_u64().unwrap_or(0) as u32).map_err(unusable)?;
        let mut parts = own["key"].as_object().into_iter().flatten();
        match parts.find(|(name, part)| stored["key"][name] != **part) {
            Some((name, _)) => {
                Err(unusable(format!("it was played with other {name}; give another folder")).into())
            }
            None => Ok(()),
        }
    }

    /// All that decides the episodes. A setting at its default stays out, so that a new one keeps the keys of old folders.
    pub fn key(&self) -> Value {
        let (config, scenario) = (self.config(), &self.scenario);
        let (mut settings, defaults) = (json!(config), json!(Config::default()));
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|name, value| defaults[name] != *value));
        settings["acting"] = config.acting.changed().into();
        settings.as_object_mut().and_then(|map| map.remove("frozen"));
        let mut key = json!({
            "worlds": [scenario.name(), scenario.version(), self.cases],
            "skills": self.agent.skills().fingerprint(),
            "networks": config.fingerprints(),
            "parts": {"planner": self.agent.has_own_planner(), "scorer": config.scorer.is_some(), "equip": config.equip.is_some()},
            "settings": settings,
            "thresholds": config.thresholds(),
        });
        let experience = self.agent.experience();
        if config.risk.is_some() || !experience.drifts().is_empty() {
            key["parts"]["risk"] = json!([config.risk.is_some(), format!("{:?}", experience.drifts())]);
        }
        key
    }

    /// What restates its predictions. If its worlds are disturbed or its loop has other options than the default ones, that
    /// has first learned from some episodes under the same conditions, which no test uses.
    pub fn forecaster(&self) -> Result<Forecaster, Error> {
        let is_usual = !self.cases.disturbed && self.config().acting.changed().is_empty();
        let episodes = if is_usual || self.agent.has_own_planner() { 0 } else { FORECAST_EPISODES };
        let case = |episode| Case { purpose: Purpose::Calibration, ..self.case(episode) };
        let mut forecaster = Forecaster::default();
        for mut outcome in
            self.each(0..episodes, |episode| self.outcome(&case(episode), false, |planner| planner))?
        {
            forecaster.restate(&mut outcome);
        }
        Ok(forecaster)
    }

    /// Plays an episode with the agent's planner as `adapt` leaves it.
    pub(crate) fn outcome(
        &self,
        case: &Case,
        checks_plan: bool,
        adapt: impl FnOnce(ScenePlanner) -> ScenePlanner,
    ) -> Result<Outcome, Error> {
        let (mut world, seed) = self.start(case)?;
        let mut planner = adapt(self.agent.planner(seed));
        let (run, journal) = self.agent.run_with(&mut planner, &mut world, seed)?;
        let (own, success) =
            (Outcome::from(&run), world.succeeded().map_err(Error::world)?.unwrap_or(run.success));
        let denied = || "the agent saw the goal, but the world denies it".to_owned();
        Ok(Outcome {
            success,
            cause: (!success).then(|| own.cause.clone().unwrap_or_else(denied)),
            difficulty: self.scenario.difficulty(&journal.start).map_err(Error::world)?,
            plan_right: checks_plan.then(|| self.is_followed(case.episode, |_| planner)).transpose()?,
            ..own
        })
    }

    /// Whether the plan for a test episode is right: the world's expert, following it undisturbed, brings about each
    /// predicted scene and the goal. A plan that ends short, or has sensed something, is taken up again.
    pub fn plan_is_right(&self, episode: usize) -> Result<bool, Error> {
        self.is_followed(episode, |seed| self.agent.planner(seed))
    }

    fn is_followed(&self, episode: usize, planner: impl FnOnce(u64) -> ScenePlanner) -> Result<bool, Error> {
        let (mut world, seed) = self.start(&self.case(episode).with_disturbed(false))?;
        let (mut planner, mut rng, mut steps) =
            (planner(seed), Pcg64Mcg::seed_from_u64(seed), Vec::new().into_iter());
        let (mut scene, failed) = (world.scene().map_err(Error::world)?, subgoal_policies::Error::Planner);
        planner.begin_episode(&Acting::default());
        scene = planner.believe(scene, None).map_err(failed)?;
        for _ in 0..LONGEST_PLAN {
            if steps.len() == 0 {
                steps = planner.plan(&scene, &Bans::default()).map_err(failed)?.steps.into_iter();
            }
            let Some((subgoal, predicted)) = steps.next() else { break };
            demonstrate(&mut world, &subgoal, &mut rng).map_err(Error::world)?;
            let (seen, saw) =
                (world.scene().map_err(Error::world)?, world.sensed(&subgoal).map_err(Error::world)?);
            scene = planner.believe(seen, Some((&subgoal, saw))).map_err(failed)?;
            if saw.is_some() {
                steps = Vec::new().into_iter();
            } else if predicted.is_some_and(|predicted| !planner.same(&scene, &predicted)) {
                break;
            }
        }
        Ok(planner.status(&scene).map_err(failed)? == Status::Goal)
    }
}
