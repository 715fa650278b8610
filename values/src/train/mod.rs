//! Training: replay the episodes, bound their states by search, and fit the ensemble.

mod label;
mod loss;
mod practice;
mod replay;
mod report;
mod targets;

use std::collections::BTreeMap;
use std::path::PathBuf;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_graph::Skills;
use subgoal_learn::{Checkpoints, Trainer, Weights};

pub use report::{Report, Score};

use crate::model::{Manifest, Prediction};
use crate::network::{Batch, Column, Features, Layout, Member, Size};
use crate::{Device, Episode, Error, Model, Progress};
use replay::Replay;
use targets::{lean, targets};

const SIZE: Size = Size { members: 3, rounds: 4, width: 32 };
const PEAK_RATE: f64 = 4e-3;

/// Each member's batch is cut in this many parts of about this many objects, and at least this many states.
const PARTS: usize = 2;
const PART_OBJECTS: usize = 256;
const PART_STATES: usize = 2;

/// How often the bootstrapped targets are renewed during a fit.
const RENEWALS: usize = 12;

/// One case in this many is held out. With this many scenes or more, the cases are scenes.
const HOLD_OUT: usize = 10;
const ENOUGH_SCENES: usize = 50;

/// The most attribute numbers that a model reads.
const MOST_COLUMNS: usize = 256;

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
    /// The network learns each subgoal's survival, on top of what the skills state.
    Learned,
}

/// How to train.
#[derive(Clone, Debug)]
pub struct Training {
    steps: Option<usize>,
    budget: Option<u64>,
    risk: Risk,
    seed: u64,
    device: Device,
    expectile: f32,
    checkpoints: Option<PathBuf>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            steps: None,
            budget: None,
            risk: Risk::Auto,
            seed: 0,
            device: Device::Cpu,
            expectile: 0.5,
            checkpoints: None,
        }
    }
}

impl Training {
    /// The gradient steps. Default: one for each state, from 500 to 8,000.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// The expansions spent on bounding the logged states. At 0 the targets come from the log alone.
    /// Default: 4,000,000, or 400,000 with learned risk, where each one runs the network, or 20,000 with controls.
    pub fn budget(self, budget: u64) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// Where the risk comes from. Default: [`Risk::Auto`].
    pub fn risk(self, risk: Risk) -> Self {
        Self { risk, ..self }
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

    /// Where to train. Default: the processor.
    pub fn device(self, device: Device) -> Self {
        Self { device, ..self }
    }
}

/// Learns the value of best play from `episodes` of `skills`. The same seed gives the same model on any
/// number of threads.
pub fn train(
    skills: &Skills,
    episodes: &[Episode],
    training: &Training,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<(Model, Report), Error> {
    let weights = Weights::fresh(training.seed, &training.device.open()?);
    let mut rng = Pcg64Mcg::seed_from_u64(training.seed);
    let mut replay = Replay::new(skills, episodes, true)?;
    let learned_risk = match training.risk {
        Risk::Auto => replay.has_unstated_risk(),
        risk => risk == Risk::Learned,
    };
    if replay.episodes.is_empty() {
        return Err(Error::NoData("the episodes have no step to learn from"));
    }
    // Among drawn subgoals an expansion is slow, and no search proves a value below 1.
    let usual = if skills.has_controls() {
        20_000
    } else if learned_risk {
        400_000
    } else {
        4_000_000
    };
    let budget = training.budget.unwrap_or(usual);
    if !learned_risk {
        let practice_budget = if skills.has_controls() { 0 } else { budget };
        let practised = practice::play(skills, &replay, practice_budget, &mut rng, progress)?;
        replay = Replay::new(skills, episodes.iter().chain(&practised), false)?;
    }
    let (held_out, held_out_scenes) = hold_out(&replay, &mut rng);
    let manifest =
        Manifest { domain: skills.signature(), attributes: columns(&replay)?, size: SIZE, learned_risk };
    let mut fit = Fit::new(manifest, weights, &replay, &held_out, rng)?;
    let job = (skills.fingerprint(), episodes, training.seed, budget, learned_risk, training.expectile);
    fit.checkpoints =
        training.checkpoints.as_ref().map(|folder| Checkpoints::new(folder, &job)).transpose()?;

    let mut steps = training.steps.unwrap_or(replay.nodes.len().clamp(500, 8_000));
    if budget > 0 {
        let mut survival = None;
        if learned_risk {
            survival =
                Some(fit.run(&replay, training.expectile, steps / 2, "learning the risk", progress)?);
            steps -= steps / 2;
        }
        label::label(&mut replay, survival.as_ref(), budget, progress)?;
    }
    let model = fit.run(&replay, training.expectile, steps, "training", progress)?;
    let predictions = fit.predict(&model)?;
    let report = Report::new(episodes, &replay, learned_risk, held_out_scenes);
    Ok((model, report.scored(&replay, &held_out, &predictions, &targets(&replay, None))))
}

/// The nodes to keep out of training, in order, and whether they are whole scenes.
fn hold_out(replay: &Replay, rng: &mut impl Rng) -> (Vec<usize>, bool) {
    let mut cases = replay.scenes();
    let by_scene = cases.len() >= ENOUGH_SCENES;
    if !by_scene {
        // In a tiny task no state stands in for another, so none can be spared.
        cases = (0..replay.nodes.len()).filter(|_| replay.nodes.len() >= 10 * HOLD_OUT).collect();
    }
    cases.shuffle(rng);
    cases.truncate(cases.len() / HOLD_OUT);
    cases.sort_unstable();
    let case = |node: usize| if by_scene { replay.families[replay.nodes[node].task] } else { node };
    ((0..replay.nodes.len()).filter(|&node| cases.binary_search(&case(node)).is_ok()).collect(), by_scene)
}

/// Every number of every attribute in the episodes, with its scale.
fn columns(replay: &Replay) -> Result<Vec<Column>, Error> {
    let mut seen: BTreeMap<(&str, usize), Vec<f64>> = BTreeMap::new();
    for task in &replay.tasks {
        for (attribute, numbers) in (0..task.object_count()).flat_map(|object| task.attributes(object)) {
            numbers
                .iter()
                .enumerate()
                .for_each(|(index, &number)| seen.entry((attribute, index)).or_default().push(number));
        }
    }
    if seen.len() > MOST_COLUMNS {
        let place = subgoal_graph::Place::new("the episodes", 0);
        return Err(subgoal_graph::Error::TooLarge {
            place,
            what: "distinct attribute numbers",
            limit: MOST_COLUMNS,
        }
        .into());
    }
    let column = |((attribute, index), numbers): ((&str, usize), Vec<f64>)| {
        let mean = numbers.iter().sum::<f64>() / numbers.len() as f64;
        let deviation =
            (numbers.iter().map(|number| (number - mean).powi(2)).sum::<f64>() / numbers.len() as f64).sqrt();
        Column {
            attribute: attribute.to_owned(),
            index,
            mean,
            deviation: if deviation > 1e-9 { deviation } else { 1.0 },
        }
    };
    Ok(seen.into_iter().map(column).collect())
}

/// An ensemble being fitted to the nodes of a replay.
struct Fit {
    manifest: Manifest,
    layout: Layout,
    weights: Weights,
    members: Vec<Member>,
    features: Vec<Features>,
    /// The nodes to train on.
    lessons: Vec<usize>,
    /// The mean number of objects in a node.
    objects: usize,
    rng: Pcg64Mcg,
    /// The model after the last fit, to bootstrap the next from.
    latest: Option<Model>,
    checkpoints: Option<Checkpoints>,
}

impl Fit {
    fn new(
        manifest: Manifest,
        mut weights: Weights,
        replay: &Replay,
        held_out: &[usize],
        rng: Pcg64Mcg,
    ) -> Result<Self, Error> {
        let layout = Layout::new(&manifest.domain, manifest.attributes.clone());
        let members = (0..manifest.size.members)
            .map(|number| Member::new(&mut weights, number, &layout, manifest.size));
        let members = members.collect::<Result<_, _>>()?;
        let frames: Vec<_> = replay.tasks.par_iter().map(|task| layout.encode_frame(task)).collect();
        let encode = |node: &replay::Node| {
            layout.encode(&replay.tasks[node.task], &frames[node.task], &node.state, &node.subgoals)
        };
        let features: Vec<_> = replay.nodes.par_iter().map(encode).collect();
        Ok(Self {
            lessons: (0..features.len()).filter(|node| held_out.binary_search(node).is_err()).collect(),
            objects: features.iter().map(|features| features.object_states.len()).sum::<usize>()
                / features.len(),
            manifest,
            layout,
            weights,
            members,
            features,
            rng,
            latest: None,
            checkpoints: None,
        })
    }

    fn predict(&self, model: &Model) -> Result<Vec<Prediction>, Error> {
        let pieces = self.features.par_chunks((PART_OBJECTS / self.objects).max(1));
        let pieces: Vec<_> =
            pieces.map(|piece| model.predict(Features::joined(piece))).collect::<Result<_, _>>()?;
        Ok(pieces.into_iter().flatten().collect())
    }

    fn run(
        &mut self,
        replay: &Replay,
        expectile: f32,
        steps: usize,
        stage: &'static str,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Model, Error> {
        let mut trainer = Trainer::new(&self.weights, steps, PEAK_RATE)?;
        trainer.resume(&self.weights, self.checkpoints.as_ref(), stage, progress)?;
        let part_states = (PART_OBJECTS / self.objects).clamp(PART_STATES, 64);
        let parts = PARTS * self.members.len();
        for renewal in 0..RENEWALS {
            // A checkpoint falls between renewals, so the targets of those that it holds are never read.
            let predictions = self
                .latest
                .as_ref()
                .filter(|_| !trainer.is_catching_up())
                .map(|model| self.predict(model))
                .transpose()?;
            let mut targets = targets(replay, predictions.as_deref());
            lean(&mut targets, predictions.as_deref(), expectile);
            for step in steps * renewal / RENEWALS..steps * (renewal + 1) / RENEWALS {
                let drawn: Vec<usize> = (0..parts * part_states)
                    .filter_map(|_| self.lessons.choose(&mut self.rng).copied())
                    .collect();
                trainer.step(parts, |part| {
                    let nodes = &drawn[part * part_states..][..part_states];
                    let features = Features::joined(nodes.iter().map(|&node| &self.features[node]));
                    let batch = Batch::new(features, &self.layout, self.weights.device())?;
                    let heads = self.members[part / PARTS].forward(&batch)?;
                    let targets: Vec<_> = nodes.iter().map(|&node| &targets[node]).collect();
                    loss::loss(&heads, &targets, self.manifest.learned_risk)
                })?;
                progress(Progress::new(stage, step + 1, steps));
            }
            trainer.checkpoint()?;
            self.latest = Some(Model::new(self.manifest.clone(), self.weights.frozen()?)?);
        }
        Model::new(self.manifest.clone(), self.weights.frozen()?)
    }
}
