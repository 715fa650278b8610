//! Gradient steps on lessons.

use candle_core::Tensor;
use rand::Rng;
use rand_pcg::Pcg64Mcg;
use subgoal_learn::{Checkpoints, Trainer, Weights};

use super::lesson::Lesson;
use super::targets::Targets;
use super::{first_stage, loss};
use crate::model::Manifest;
use crate::network::{Body, CandidateBatch, Candidates, Layout, StateBatch, States};
use crate::{Error, Model, Progress};

/// A batch has about this many objects, and a number of states in this range.
const BATCH_OBJECTS: usize = 1024;
const BATCH_STATES: [usize; 2] = [8, 256];

/// It is cut into parts for the threads: at least this many, and enough that each has about this many rows of any kind.
/// Past 65,536 numbers in a tensor, candle would wake a spinning thread pool of its own.
const FEWEST_PARTS: usize = 4;
const PART_ROWS: usize = 1050;

/// A stage has this many periods. Each starts with new targets and ends with a checkpoint.
const PERIODS: usize = 12;

/// How much the first stage counts, beside the probabilities.
const FIRST_STAGE_WEIGHT: f64 = 0.05;

/// Lessons with their targets. The parts of a batch take turns among the sets.
pub(super) type Set<'a> = Vec<(&'a Lesson, Targets)>;

/// One run of the optimiser.
pub(super) struct Stage<'a> {
    /// What progress calls it, and what tells its checkpoint from others of that name.
    pub name: &'static str,
    pub round: usize,
    pub steps: usize,
    pub peak_rate: f64,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

pub(super) struct Fit {
    pub manifest: Manifest,
    pub layout: Layout,
    weights: Weights,
    body: Body,
    pub rng: Pcg64Mcg,
    checkpoints: Option<Checkpoints>,
    /// Whether its weights have learned anything yet.
    pub is_trained: bool,
    /// Whether the survival head is taught, beside the hazards.
    pub learns_survival: bool,
}

impl Fit {
    pub fn new(
        manifest: Manifest,
        mut weights: Weights,
        rng: Pcg64Mcg,
        checkpoints: Option<Checkpoints>,
    ) -> Result<Self, Error> {
        let layout = manifest.layout();
        let body = Body::new(&mut weights, &layout, manifest.size)?;
        Ok(Self {
            manifest,
            layout,
            weights,
            body,
            rng,
            checkpoints,
            is_trained: false,
            learns_survival: false,
        })
    }

    /// Forgets all that the network has learned.
    pub fn start_afresh(&mut self, seed: u64) -> Result<(), Error> {
        self.weights = Weights::fresh(seed, self.weights.device());
        self.body = Body::new(&mut self.weights, &self.layout, self.manifest.size)?;
        self.is_trained = false;
        Ok(())
    }

    /// Sets the network's share in the learned risk. With none, its survival head learns no more.
    pub fn share_risk(&mut self, share: f32) {
        self.manifest.hazards.iter_mut().for_each(|hazards| hazards.network_share = share);
        self.learns_survival = share > 0.0;
    }

    /// The model as it is now.
    pub fn model(&self) -> Result<Model, Error> {
        Model::new(self.manifest.clone(), self.weights.frozen()?)
    }

    /// `sets` is asked in each period, with the model to bootstrap from if there is one.
    pub fn run<'a>(
        &mut self,
        stage: Stage,
        sets: impl Fn(Option<&Model>) -> Result<Vec<Set<'a>>, Error>,
    ) -> Result<(), Error> {
        let Stage { name, round, steps, peak_rate, progress } = stage;
        let mut trainer = Trainer::new(&self.weights, steps, peak_rate)?;
        let file = if round == 0 { name.to_owned() } else { format!("{name} {round}") };
        trainer.resume(&self.weights, self.checkpoints.as_ref(), &file, progress)?;
        for period in 0..PERIODS {
            // A checkpoint falls between periods, so the targets of those that it holds are never read.
            let latest = (self.is_trained && !trainer.is_catching_up()).then(|| self.model()).transpose()?;
            let mut sets = sets(latest.as_ref())?;
            sets.retain(|set| !set.is_empty());
            if sets.is_empty() {
                return Err(Error::NoData("the episodes have no step to learn from"));
            }
            let [parts, part_states] = cut(&sets);
            for step in steps * period / PERIODS..steps * (period + 1) / PERIODS {
                let mut draw =
                    |set: &Set| (0..part_states).map(|_| self.rng.random_range(0..set.len())).collect();
                let drawn: Vec<Vec<usize>> = sets.iter().cycle().take(parts).map(&mut draw).collect();
                // All parts would queue on a GPU's one stream, so there they make one.
                let joined = if self.weights.device().is_cpu() { 1 } else { parts };
                trainer.step(parts / joined, |first| {
                    let sets = &sets;
                    let of = |part: usize| drawn[part].iter().map(move |&it| &sets[part % sets.len()][it]);
                    self.loss(&Vec::from_iter((first..first + joined).flat_map(of)))
                })?;
                progress(Progress::new(name, step + 1, steps));
            }
            trainer.checkpoint()?;
            self.is_trained = true;
        }
        Ok(())
    }

    fn loss(&self, part: &[&(&Lesson, Targets)]) -> candle_core::Result<Tensor> {
        let (lessons, targets): (Vec<&Lesson>, Vec<&Targets>) = part.iter().map(|it| (it.0, &it.1)).unzip();
        let (layout, device) = (&self.layout, self.weights.device());
        let states = StateBatch::new(States::joined(lessons.iter().map(|it| &it.states)), layout, device)?;
        let mut candidates = Candidates::joined(lessons.iter().map(|it| &it.candidates));
        let known = Some(std::mem::take(&mut candidates.survivals))
            .filter(|it| !it.is_empty() && !self.learns_survival);
        let candidates = CandidateBatch::new(candidates, layout, device)?;
        let reading = self.body.read(&states)?;
        let digests: Vec<u64> = lessons.iter().map(|lesson| lesson.digest).collect();
        let mut total = loss::loss(
            &reading.states()?,
            &reading.candidates(&candidates)?,
            &targets,
            &digests,
            self.manifest.learned_risk,
            known.as_deref(),
        )?;
        if let Some(first_stage) = first_stage::loss(&reading, &lessons, layout)? {
            total = (total + (first_stage * FIRST_STAGE_WEIGHT)?)?;
        }
        total / part.len() as f64
    }
}

/// The parts of a batch, which are an even number, and the states in each.
fn cut(sets: &[Set]) -> [usize; 2] {
    let mean = |count: fn(&Lesson) -> usize| {
        sets.iter().map(|set| set.iter().map(|it| count(it.0)).sum::<usize>() / set.len()).fold(1, usize::max)
    };
    let states = (BATCH_OBJECTS / mean(|it| it.states.owners.len())).clamp(BATCH_STATES[0], BATCH_STATES[1]);
    let rows =
        mean(|it| it.states.ends.len().max(it.candidates.owners.len()).max(it.candidates.contact_ends.len()));
    let parts = (states * rows).div_ceil(PART_ROWS).clamp(FEWEST_PARTS, states).next_multiple_of(2);
    [parts, (states / parts).max(1)]
}
