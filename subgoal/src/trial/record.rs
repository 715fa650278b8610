//! Training data: demonstrations for a policy, rollouts for a verifier, and logged episodes for a value network.

use std::ops::Range;
use std::path::Path;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_graph::{Filter, Tried};
use subgoal_values::Step;

use super::{LONGEST_PLAN, Trial, on_cases};
use crate::{
    Assignment, BoxError, Case, Choices, Collecting, Demonstration, End, Episode, Error, Improving, Model,
    Progress, Purpose, Rollouts, Round, Scenario, Status, World, logged,
};

/// Lets the scenario's [expert](World::expert) play `episodes` worlds, and keeps each subgoal that it achieved. The
/// subgoals are drawn by [`Choices::draw`].
pub fn record_demonstrations(
    scenario: &dyn Scenario,
    episodes: usize,
    seed: u64,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Demonstration>, Error> {
    record_numbered_demonstrations(scenario, 0..episodes, seed, progress)
}

/// The same for part of the series, so that a slow recording can be stored piece by piece.
pub fn record_numbered_demonstrations(
    scenario: &dyn Scenario,
    episodes: Range<usize>,
    seed: u64,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Demonstration>, Error> {
    let skills = scenario.skills();
    let play = on_cases(Purpose::Demonstration, seed, episodes.len(), progress, |case| {
        let (mut world, mut rng) = (scenario.world(case)?, Pcg64Mcg::seed_from_u64(case.agent_seed()));
        let mut demonstrations = Vec::new();
        for _ in 0..LONGEST_PLAN {
            let choices = Choices::new(&skills, &world.scene()?)?;
            let Some(intention) = choices.draw(&mut rng)? else { break };
            match world.demonstration(&intention.subgoal, rng.random())? {
                Some(shown) if choices.is_achieved(&intention, &world.scene()?)? => {
                    demonstrations.push(shown)
                }
                _ => break,
            }
        }
        Ok(demonstrations)
    });
    let played: Result<Vec<_>, BoxError> = episodes.into_par_iter().map(play).collect();
    Ok(played.map_err(Error::world)?.into_iter().flatten().collect())
}

impl Trial {
    fn on_log_cases<T: Send>(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
        play: impl Fn(&Case) -> Result<T, Error> + Send + Sync,
    ) -> Result<Vec<T>, Error> {
        self.each(0..episodes, on_cases(Purpose::Log, self.cases.seed, episodes, progress, play))
    }

    /// Logs `episodes` of the agent in undisturbed seen worlds, for a value network to learn from. With no
    /// [exploring](crate::Acting::explore), the log shows only the subgoals that the planner already prefers.
    pub fn record(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Episode>, Error> {
        self.on_log_cases(episodes, progress, |case| Ok(self.record_case(case)?.0))
    }

    /// The same for part of the series, so that it can be stored piece by piece. Unless they are `planned`, the episodes are those of
    /// [`record_unplanned`](Self::record_unplanned).
    pub fn record_numbered(&self, episodes: Range<usize>, planned: bool) -> Result<Vec<Episode>, Error> {
        self.each(episodes, |episode| match Case::new(Purpose::Log, self.cases.seed, episode) {
            case if planned => Ok(self.record_case(&case)?.0),
            case => self.unplanned(&case).map_err(Error::world),
        })
    }

    fn record_case(&self, case: &Case) -> Result<(Episode, f64), Error> {
        let (mut world, seed) = self.start(case)?;
        let (run, journal) = self.agent.run_with_journal(&mut world, seed)?;
        Ok((logged(self.agent.skills(), journal, run.stop)?, run.predicted))
    }

    /// Logs `episodes` in which no planner has a say. The subgoals are drawn by [`Choices::draw`], and one that the policy
    /// does not achieve ends its episode.
    pub fn record_unplanned(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Episode>, Error> {
        self.on_log_cases(episodes, progress, |case| self.unplanned(case).map_err(Error::world))
    }

    fn unplanned(&self, case: &Case) -> Result<Episode, BoxError> {
        let (skills, (mut world, seed)) = (self.agent.skills(), self.scenario.start(case)?);
        let (mut rng, mut executor) = (Pcg64Mcg::seed_from_u64(seed), self.config().executor()?);
        let (start, mut steps) = (world.scene()?, Vec::new());
        let (mut choices, mut filter) = (Choices::new(skills, &start)?, Filter::of(skills, &start)?);
        let end = loop {
            let Some(intention) = choices.draw(&mut rng)? else {
                break if choices.status() == Status::Goal { End::Goal } else { End::DeadEnd };
            };
            let achieved = choices.attempt(&intention, &mut world, &mut executor, rng.random())?;
            if !achieved && world.is_cut_off()? {
                break End::Cutoff;
            }
            let (scene, saw) = (world.scene()?, world.sensed(&intention.subgoal)?);
            if let Some(filter) = &mut filter {
                let tried = Tried { did: intention.subgoal.call.clone(), saw };
                filter.update(&choices.task, Some(&tried), scene.clone().into(), &"the scene".into())?;
            }
            choices = Choices::new(skills, filter.as_ref().map_or(&scene, Filter::belief))?;
            steps.push(saw.into_iter().fold(Step::to_scene(intention.subgoal.call, scene), Step::with_saw));
            if choices.status() == Status::Goal {
                break End::Goal;
            } else if !achieved {
                break End::Failure;
            } else if steps.len() == Collecting::MAX_STEPS {
                break End::Cutoff;
            }
        };
        Ok(Episode::new(skills.name(), start, steps, end))
    }

    /// The [rollouts](crate::Agent::rollouts) of `episodes` in undisturbed seen worlds.
    pub fn rollouts(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Rollouts>, Error> {
        let played = self.on_log_cases(episodes, progress, |case| {
            let (mut world, seed) = self.start(case)?;
            self.agent.rollouts(&mut world, seed)
        })?;
        Ok(played.concat())
    }

    /// Logs the episodes of `assignment`, with its model, and any skills that has learned, in place of the trial's own. Each comes with its prediction.
    pub fn play(&self, assignment: &Assignment) -> Result<Vec<(Episode, f64)>, Error> {
        let widths = if assignment.explore > 0.0 { &self.config().exploring_widths[..] } else { &[] };
        let playing = Self { agent: self.agent.with_model(assignment.model.as_ref())?, ..self.clone() };
        self.each(assignment.episodes.clone(), |episode| {
            let width = episode.checked_rem(widths.len()).and_then(|turn| widths[turn]);
            let trial = playing.with(|config| {
                config.acting.explore = assignment.explore;
                config.width = width.or(config.width);
            })?;
            trial.record_case(&Case::new(assignment.purpose, assignment.seed, episode))
        })
    }

    /// [Improves](Improving::run) its model on episodes that it plays itself. For several scenarios, see
    /// [`Mixture`](crate::Mixture).
    pub fn improve(
        &self,
        improving: Improving,
        folder: &Path,
        report: &(dyn Fn(&Round) + Sync),
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(Model, Vec<Round>), Error> {
        let config = self.config();
        let setting =
            serde_json::json!([self.scenario.name(), self.scenario.version(), config.acting_fingerprints()]);
        let play = |assignment: &Assignment| {
            let explore = if config.acting.replan { assignment.explore } else { 0.0 };
            self.play(&Assignment { explore, ..assignment.clone() })
        };
        let improving = improving.setting(setting.to_string());
        self.agent.threads.install(|| {
            improving.run(self.agent.skills(), config.model.as_ref(), folder, &play, report, progress)
        })
    }
}
