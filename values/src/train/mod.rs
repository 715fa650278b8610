//! Training: replay the episodes, learn their hazards, search from their states, and fit the network.

mod course;
mod expert_iteration;
mod first_stage;
mod fit;
mod hazards;
mod hindsight;
mod inherit;
mod label;
mod lesson;
mod logged;
mod loss;
mod practice;
mod replay;
mod report;
mod scales;
mod screen;
mod targets;

use std::path::PathBuf;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Strategy;
use subgoal_graph::Skills;
use subgoal_learn::{Checkpoints, Weights};

pub use hazards::SkillRisk;
pub use report::{Report, Score};

use crate::model::Manifest;
use crate::network::Size;
use crate::{Device, Episode, Error, Model, Progress};
use course::Course;
use fit::Fit;
use logged::Logged;
use replay::Replay;
use screen::Screened;

const SIZE: Size = Size { members: 4, rounds: 4, width: 48 };

/// With controls an expansion runs the trunk twice, and neighbours make long chains of facts needless.
const SIZE_WITH_CONTROLS: Size = Size { rounds: 3, ..SIZE };

/// With stated risk and fewer states than this, a narrower network fits them all, with less than half the products.
const FEW_STATES: usize = 2000;
const SIZE_FOR_FEW_STATES: Size = Size { width: 32, ..SIZE };

/// With fewer failures than this, too few are held out to show that the network knows more of the risk than the hazards do.
const FAILURES_TO_TRY_THE_NETWORK: f32 = 800.0;

/// Under learned risk, the network's values count as probabilities if they err by no more on held-out states.
const MOST_VALUE_ERROR: f64 = 0.03;

/// Where the probabilities of outcomes come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Risk {
    /// Learned if the log has a failure or a try that changed nothing where the skills allow none, or loses far
    /// more often than they say.
    #[default]
    Auto,
    /// The skills state all the risk.
    Stated,
    /// The model learns each subgoal's survival, on top of what the skills state.
    Learned,
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Training {
    steps: Option<usize>,
    budget: Option<u64>,
    risk: Risk,
    strategy: Option<Strategy>,
    seed: u64,
    device: Device,
    expectile: f32,
    checkpoints: Option<PathBuf>,
    from: Option<Model>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            steps: None,
            budget: None,
            risk: Risk::Auto,
            strategy: None,
            seed: 0,
            device: Device::Cpu,
            expectile: 0.5,
            checkpoints: None,
            from: None,
        }
    }
}

impl Training {
    /// The gradient steps. Default: one for each state, from 1,000 to 8,000. With learned risk it is two for each
    /// episode, and at least 500.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The expansions spent on searching from the logged states. At 0 the targets come from the log alone.
    /// Default: 4,000,000, or 400,000 with learned risk. With controls it is 100 for each state, or with learned risk 200
    /// for each episode, up to 600,000.
    pub fn budget(self, budget: u64) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Where the risk comes from. Default: [`Risk::Auto`].
    pub fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
    }

    /// How expert iteration searches. Give the one that the model is to be searched with. Default: the search's own.
    pub fn strategy(self, strategy: impl Into<Option<Strategy>>) -> Self {
        Self { strategy: strategy.into(), ..self }
    }

    /// The seed. Default: 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fits this expectile of what followed each subgoal and not its mean, as VINE does with 0.7. The outputs
    /// are then no probabilities: a true rate of 0.5 comes out as the expectile.
    #[cfg(feature = "ablations")]
    pub fn expectile(self, expectile: f32) -> Self {
        Self { expectile: expectile.clamp(0.0, 1.0), ..self }
    }

    /// Writes checkpoints into `folder`, and goes on from one that the same training left there. Default: none.
    pub fn checkpoints(self, folder: impl Into<PathBuf>) -> Self {
        Self { checkpoints: Some(folder.into()), ..self }
    }

    /// Trains on from the weights of `model`, with its scales. Where the log has tried nothing, its view of the risk is
    /// kept. Default: fresh weights.
    pub fn from_model(self, model: Model) -> Self {
        Self { from: Some(model), ..self }
    }

    /// Where to train. Default: the processor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }
}

/// Learns the value of best play from `episodes` of `skills`. The same seed gives the same model on any
/// number of threads. It refuses skills that the episodes [plainly contradict](subgoal_graph::check_log).
pub fn train(
    skills: &Skills,
    episodes: &[Episode],
    training: &Training,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Model, Report), Error> {
    let (device, from) = (training.device.open()?, training.from.as_ref());
    if let Some(model) = from {
        model.check(skills)?;
        if model.is_format_1() {
            let cause =
                "a model of format 1 plans as it did, but cannot be trained on; train afresh from its log";
            return Err(Error::WrongModel(cause.into()));
        }
    }
    training
        .checkpoints
        .iter()
        .try_for_each(|folder| subgoal_learn::store::check_writable(folder, "value model"))?;
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let screened = Screened::new(skills, episodes, training.risk)?;
    let (skills, episodes) = (&screened.skills, &screened.episodes[..]);
    let mut replay = Replay::new(&screened, true)?;
    if replay.episodes.is_empty() {
        return Err(Error::NoData("the episodes have no step to learn from"));
    }
    let learned_risk = match training.risk {
        Risk::Auto => {
            screened.leaves_risk || replay.has_unstated_risk() || from.is_some_and(Model::learned_risk)
        }
        risk => risk == Risk::Learned,
    };
    // Learned risk is the hazards' to hold, so the network's work goes by the episodes, however long they are.
    let size = |replay: &Replay| if learned_risk { 2 * episodes.len() } else { replay.nodes.len() };
    let budget = training.budget.unwrap_or(usual_budget(skills, learned_risk, size(&replay)));
    if !learned_risk {
        let practice_budget = if skills.has_controls() { 0 } else { budget };
        let practised = practice::play(skills, &replay, practice_budget, &mut rng, progress)?;
        replay = Replay::new(&screened, false)?;
        replay.add_practice(skills, &practised)?;
    }

    // A model of stated risk is blind to the attributes that any further risk may depend on.
    let from = from.filter(|model| model.learned_risk() || !learned_risk);
    let (mut manifest, weights) = match from {
        Some(model) => (
            Manifest {
                learned_risk,
                calibration_scale: None,
                hazards: None,
                evidence: None,
                only_ranks: false,
                ..model.manifest().clone()
            },
            model.weights().thawed(&device)?,
        ),
        None => (fresh_manifest(skills, &replay, learned_risk)?, Weights::fresh(training.seed, &device)),
    };
    manifest.untested = screened.untested(from);
    manifest.skills = skills.is_learned().then(|| skills.pddl().to_owned());
    let job = (skills.fingerprint(), episodes, training.seed, budget, learned_risk, training.expectile);
    let checkpoints =
        training.checkpoints.as_ref().map(|folder| Checkpoints::new(folder, &job)).transpose()?;
    let predict = |model: &Model| Logged::new(&replay, model.layout(), &mut rng.clone()).predict(model);
    let earlier = from.map(predict).transpose()?;
    let (mut learned, mut failures) = (None, 0.0);
    if learned_risk {
        let mut tries = hazards::logged_tries(&replay);
        failures = tries.iter().filter(|it| it.outcome == hazards::Outcome::Failed).map(|it| it.weight).sum();
        let evidence =
            inherit::evidence(episodes, tries.iter().map(|it| it.weight).sum::<f32>() as usize, from);
        if let Some(earlier) = &earlier {
            tries.extend(inherit::made_up_tries(&replay, &tries, earlier, evidence.inherited, &mut rng));
        }
        let found = learned.insert(hazards::learn(&replay, &manifest, tries, &mut rng, progress));
        (manifest.hazards, manifest.evidence) = (Some(found.hazards.clone()), Some(evidence));
    }
    let mut fit = Fit::new(manifest, weights, rng, checkpoints)?;
    fit.is_trained = from.is_some();
    fit.share_risk(f32::from(training.expectile != 0.5));
    fit.learns_survival |= failures >= FAILURES_TO_TRY_THE_NETWORK;
    let logged = Logged::new(&replay, &fit.layout, &mut fit.rng);

    // Stated risk gives targets with no luck in them, so a small log bears more steps.
    let fewest_steps = if learned_risk { 500 } else { 1000 };
    let steps = training.steps.unwrap_or(size(&replay).clamp(fewest_steps, 8_000));
    let mut course = Course {
        fit,
        replay,
        logged,
        earlier,
        learned,
        expectile: training.expectile,
        strategy: training.strategy,
        progress,
    };
    if budget == 0 || course.replay.cannot_draw {
        course.learn_log("training", steps)?;
    } else if skills.has_controls() {
        course.learn_by_expert_iteration(skills, steps, budget)?;
    } else {
        course.learn_by_bounds(steps, budget, training.seed)?;
    }
    course.judge_network()?;
    let Course { mut fit, replay, logged, learned, .. } = course;
    let (predictions, held_out) = (logged.predict(&fit.model()?)?, &logged.held_out);
    let mut report = Report::new(episodes, &replay, learned_risk).scored(&replay, held_out, &predictions);
    report.findings = screened.findings();
    if let Some((learned, hazards)) = learned.zip(fit.manifest.hazards.as_mut()) {
        report.network_share = hazards.network_share;
        (report.failure, hazards.is_calibrated) =
            learned.verdict(hazards.network_share, held_out, &predictions);
        hazards.is_calibrated &= training.expectile == 0.5;
        report.calibrated = Some(hazards.is_calibrated);
        report.skills = learned.skills;
        // Among drawn subgoals no value is settled, and the search itself doubts what is guessed.
        let error = report::value_score(&replay, held_out, &predictions).map(|score| score.error);
        fit.manifest.only_ranks =
            !skills.has_controls() && error.is_none_or(|error| error > MOST_VALUE_ERROR);
    }
    Ok((fit.model()?, report))
}

fn usual_budget(skills: &Skills, learned_risk: bool, size: usize) -> u64 {
    if skills.has_controls() {
        (100 * size as u64).min(600_000)
    } else if learned_risk {
        400_000
    } else {
        4_000_000
    }
}

fn fresh_manifest(skills: &Skills, replay: &Replay, learned_risk: bool) -> Result<Manifest, Error> {
    let (attributes, geometry) = scales::read(skills, replay, learned_risk)?;
    let size = if skills.has_controls() {
        SIZE_WITH_CONTROLS
    } else if !learned_risk && replay.nodes.len() < FEW_STATES {
        SIZE_FOR_FEW_STATES
    } else {
        SIZE
    };
    Ok(Manifest {
        domain: skills.signature(),
        attributes,
        size,
        learned_risk,
        geometry: Some(geometry),
        calibration_scale: None,
        hazards: None,
        rules: None,
        evidence: None,
        only_ranks: false,
        skills: None,
        untested: Vec::new(),
    })
}
