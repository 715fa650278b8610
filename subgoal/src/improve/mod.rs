//! Improving a model on its own play. A round plays episodes with the present model, adds them to the log, and trains on
//! from the present weights. The new model is kept only if it is no worse in held-out worlds, on which it is
//! also calibrated. Skills that were learned are mended in each round too.

mod folder;

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    End, Episode, Error, Model, Progress, Purpose, Skills, Training, defaults, train_skills, train_value,
};
use folder::Folder;

/// The episodes that are played between two writes to the folder.
const PART: usize = 200;

/// The share of tries that explore once there is a model, and so take a subgoal that it is unsure of.
const EXPLORE: f64 = 0.15;

/// Episodes to play, in undisturbed seen worlds.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// What guides the search. With none, the heuristic does.
    pub model: Option<Model>,
    /// What the cases are for.
    pub purpose: Purpose,
    /// The seed of their series.
    pub seed: u64,
    /// Their numbers in it.
    pub episodes: Range<usize>,
    /// The share of tries that [explore](crate::Acting::explore).
    pub explore: f64,
}

/// Plays an assignment, here or on other machines, and gives its episodes in order. Each comes with the value that
/// its first search predicted.
pub type Player<'a> = &'a dyn Fn(&Assignment) -> Result<Vec<(Episode, f64)>, Error>;

/// How a round went. Round 0 stands for the first model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Round {
    /// Its number.
    pub round: usize,
    /// The episodes that it added to the log.
    pub episodes: usize,
    /// Those of them that reached the goal.
    pub successes: usize,
    /// The held-out worlds. They are the same in every round.
    pub held_out: usize,
    /// Those of them in which its model reached the goal.
    pub held_out_successes: usize,
    /// Whether its model took the place of the one before.
    pub kept: bool,
    /// Its model's [fingerprint](Model::fingerprint).
    pub model: u64,
}

/// How to improve.
#[derive(Clone, Debug)]
pub struct Improving {
    rounds: usize,
    episodes: usize,
    seed: u64,
    training: Training,
    setting: String,
}

impl Improving {
    /// So many `rounds`, each of which plays so many `episodes`. With no rounds, as many calibrate the first model.
    pub fn new(rounds: usize, episodes: usize) -> Self {
        Self { rounds, episodes, seed: 0, training: Training::default(), setting: String::new() }
    }

    /// The seed of the worlds and of every training. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// How each round trains. Its seed, checkpoints and first weights are set by the round.
    pub fn training(self, training: Training) -> Self {
        Self { training, ..self }
    }

    /// Any text that tells the worlds and the policy from others, so that a folder is not taken up with other ones.
    pub fn setting(self, setting: impl Into<String>) -> Self {
        Self { setting: setting.into(), ..self }
    }

    /// Improves `first`, or with none a model that it trains on exploring episodes. `folder` always holds the best model
    /// so far, and the same call goes on from where it was stopped. `report` hears of each round as it ends.
    pub fn run(
        &self,
        skills: &Skills,
        first: Option<&Model>,
        folder: &Path,
        play: Player,
        report: &dyn Fn(&Round),
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(Model, Vec<Round>), Error> {
        first.filter(|model| model.skills().is_none()).map(|model| model.check(skills)).transpose()?;
        let job = format!("{} {} {} {}", skills.fingerprint(), self.episodes, self.seed, self.setting);
        let mut folder = Folder::open(folder, job, first.map(Model::fingerprint))?;
        let (mut best, mut log): (Option<Model>, _) = (None, Vec::new());
        for round in 0..=self.rounds.max(folder.rounds().len().saturating_sub(1)) {
            let logged_before = log.len();
            if round > 0 || first.is_none() {
                self.extend_log(&mut log, skills, round, best.as_ref(), &folder, play, progress)?;
            }
            if folder.rounds().len() <= round {
                let model = match (folder.model(round)?, first) {
                    (Some(stored), _) => stored,
                    (None, Some(first)) if round == 0 => first.clone(),
                    (None, _) => self.train(skills, &log, round, best.as_ref(), &folder, progress)?,
                };
                let model = model.uncalibrated()?;
                model.save(&folder.of_round(round))?;
                let tested = self.play_held_out(&model, &folder, play, progress)?;
                let held_out_successes = tested.iter().filter(|outcome| outcome.1).count();
                let model = model.calibrated(&tested)?;
                model.save(&folder.of_round(round))?;
                let to_beat = folder.rounds().iter().map(|it| it.held_out_successes).max().unwrap_or(0);
                let summary = Round {
                    round,
                    episodes: log.len() - logged_before,
                    successes: log[logged_before..].iter().filter(|episode| episode.end == End::Goal).count(),
                    held_out: tested.len(),
                    held_out_successes,
                    kept: held_out_successes >= to_beat,
                    model: model.fingerprint(),
                };
                folder.add(summary, &model)?;
            }
            report(&folder.rounds()[round]);
            if folder.rounds()[round].kept {
                best = folder.model(round)?;
            }
        }
        let best =
            best.ok_or(subgoal_values::Error::NoData("the folder has lost the model of its best round"))?;
        Ok((best, folder.rounds().to_vec()))
    }

    #[allow(clippy::too_many_arguments, reason = "they are the arguments of `run`, and the round")]
    fn extend_log(
        &self,
        log: &mut Vec<Episode>,
        skills: &Skills,
        round: usize,
        model: Option<&Model>,
        folder: &Folder,
        play: Player,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(), Error> {
        // The heuristic's own control values leave no margin, so they would show nothing but failure.
        let unguided = if skills.has_controls() { 1.0 } else { defaults::EXPLORE };
        let explore = if model.is_some() { EXPLORE } else { unguided };
        for start in (0..self.episodes).step_by(PART) {
            let (end, earlier) = (self.episodes.min(start + PART), round * self.episodes);
            let episodes = earlier + start..earlier + end;
            let assignment = Assignment {
                model: model.cloned(),
                purpose: Purpose::Log,
                seed: self.seed,
                episodes,
                explore,
            };
            log.extend(
                folder
                    .episodes(round, start, || Ok(play(&assignment)?.into_iter().map(|it| it.0).collect()))?,
            );
            progress(Progress::new("playing", end, self.episodes));
        }
        Ok(())
    }

    fn train(
        &self,
        skills: &Skills,
        log: &[Episode],
        round: usize,
        from: Option<&Model>,
        folder: &Folder,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Model, Error> {
        let training = self
            .training
            .clone()
            .seed(self.seed.wrapping_add(round as u64))
            .checkpoints(folder.of_round(round));
        let mut skills = from.and_then(Model::skills).map_or(skills.clone(), |it| skills.with_domain_of(it));
        if skills.is_learned() {
            // Mending keeps what the first log showed, which is not at hand.
            skills = train_skills(log, Some(&skills))?.skills;
        }
        let training = from
            .filter(|model| !model.is_format_1() && model.check(&skills).is_ok())
            .into_iter()
            .cloned()
            .fold(training, Training::from_model);
        Ok(train_value(&skills, log, &training, progress)?.0)
    }

    /// What was predicted in each held-out world, and whether the goal was reached.
    fn play_held_out(
        &self,
        model: &Model,
        folder: &Folder,
        play: Player,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<(f64, bool)>, Error> {
        let count = match folder.rounds().first() {
            Some(first) => first.held_out,
            None if self.rounds == 0 => self.episodes,
            None => (self.episodes / 4).clamp(20, 400),
        };
        progress(Progress::new("testing", 0, count));
        let (model, purpose) = (Some(model.clone()), Purpose::Calibration);
        let played = play(&Assignment { model, purpose, seed: self.seed, episodes: 0..count, explore: 0.0 })?;
        Ok(played.into_iter().map(|(episode, predicted)| (predicted, episode.end == End::Goal)).collect())
    }
}
