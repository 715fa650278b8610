//! A trained ensemble: stored, loaded, and run as the search's evaluator.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use subgoal_engine::{BoxError, Evaluation, Evaluator, Leaf, Survival};
use subgoal_graph::{Scorer, Signature, Skills, State, SubgoalId, Task, TaskEvaluator};
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Weights, download};

use crate::Error;
use crate::network::{
    ADVANTAGE, Batch, CANDIDATE_OUTPUTS, Column, DETOUR, Features, Frame, Layout, Member, PRIOR, SURVIVAL,
    Size,
};

const FORMAT: Format = Format::new("value model", 1);

/// On the processor a batch is cut into pieces of about this many objects. A piece fits the cache, and is
/// one thread's job.
const PIECE_OBJECTS: usize = 96;

/// Bounds on the sizes that a manifest may claim.
const MOST_SIZE: usize = 4096;

/// Keeps logits finite.
pub(crate) const TINY: f32 = 1e-4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub domain: Signature,
    pub attributes: Vec<Column>,
    pub size: Size,
    /// Whether the survival head was trained, and so applies on top of the task's own outcomes.
    pub learned_risk: bool,
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    layout: Layout,
    members: Vec<Member>,
    weights: Weights,
    checksum: u32,
}

/// A trained value network. It serves any scene of the domain that it was trained on. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Model(Arc<Parts>);

/// The ensemble's mean opinion of one state, with each head as it was trained.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prediction {
    pub value: f32,
    pub spread: f32,
    pub steps: f32,
    pub candidates: Vec<CandidatePrediction>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CandidatePrediction {
    pub prior: f32,
    pub value: f32,
    /// Steps beyond the state's own.
    pub detour: f32,
    pub survival: [f32; 3],
}

impl Model {
    pub(crate) fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let layout = Layout::new(&manifest.domain, manifest.attributes.clone());
        let members = (0..manifest.size.members)
            .map(|number| Member::new(&mut weights, number, &layout, manifest.size));
        let members = members.collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Parts {
            checksum: weights.checksum(&manifest)?,
            manifest,
            layout,
            members,
            weights,
        })))
    }

    /// Reads the model in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a model whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        let Manifest { size, domain, attributes, .. } = &manifest;
        let arities = domain.predicates.iter().chain(&domain.skills).map(|symbol| symbol.1);
        if size.members == 0
            || size.width == 0
            || arities.chain([size.members, size.rounds, size.width]).any(|size| size > MOST_SIZE)
        {
            return Err(files.unusable(format!("a size is 0 or past the limit of {MOST_SIZE}")).into());
        }
        if attributes.iter().any(|column| column.deviation <= 0.0) {
            return Err(files.unusable("an attribute's deviation is not above 0").into());
        }
        Self::new(manifest, weights)
    }

    /// Writes the model into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        Ok(store::save(folder, FORMAT, &self.0.manifest, &self.0.weights)?)
    }

    /// Whether it learned risk that the skills do not state. Its tasks must then keep all their facts.
    pub fn learned_risk(&self) -> bool {
        self.0.manifest.learned_risk
    }

    /// A number that tells this model from others in a [`Cache`](subgoal_engine::Cache).
    pub fn fingerprint(&self) -> u64 {
        self.0.checksum.into()
    }

    /// Fails, naming both domains, unless the model was trained on `skills`.
    pub fn check(&self, skills: &Skills) -> Result<(), Error> {
        let (own, other) = (&self.0.manifest.domain, skills.signature());
        let differences = [
            ("types", own.types != other.types),
            ("predicates", own.predicates != other.predicates),
            ("skills", own.skills != other.skills),
        ];
        let cause = match differences.into_iter().find(|difference| difference.1) {
            _ if own.name != other.name => {
                format!("the model is for domain `{}`, but the task's is `{}`", own.name, other.name)
            }
            Some((what, _)) => {
                format!("the model is for another domain named `{}`: their {what} differ", own.name)
            }
            None => return Ok(()),
        };
        Err(Error::WrongModel(cause))
    }

    /// The model as an evaluator for `task`, which may be a reference or an `Arc`.
    pub fn evaluator<T: Deref<Target = Task>>(&self, task: T) -> Result<Network<T>, Error> {
        self.check(task.skills())?;
        if self.learned_risk() && !task.keeps_all_facts() {
            return Err(Error::WrongModel(
                "a model with learned risk needs a task loaded with `keep_all_facts`".into(),
            ));
        }
        Ok(Network {
            frame: self.0.layout.encode_frame(&task),
            model: self.clone(),
            task,
            feature_time: Duration::ZERO,
        })
    }

    /// How many of `count` states, each with `objects` objects, go into one call of the network.
    pub(crate) fn piece(&self, count: usize, objects: usize) -> usize {
        let pieces =
            if self.0.weights.device().is_cpu() { (count * objects).div_ceil(PIECE_OBJECTS) } else { 1 };
        count.div_ceil(pieces.max(1)).max(1)
    }

    pub(crate) fn predict(&self, features: Features) -> Result<Vec<Prediction>, Error> {
        let mut predictions = vec![Prediction::default(); features.states];
        features
            .candidate_states
            .iter()
            .for_each(|&state| predictions[state as usize].candidates.push(Default::default()));
        let batch = Batch::new(features, &self.0.layout, self.0.weights.device())?;
        let share = 1.0 / self.0.members.len() as f32;
        let mut outputs = Vec::new();
        for member in &self.0.members {
            let heads = member.forward(&batch)?;
            outputs.extend([heads.states, heads.candidates]);
        }
        let outputs = download(&outputs)?;
        for member in outputs.chunks_exact(outputs.len() / self.0.members.len()) {
            let (states, mut rest) = member.split_at(2 * predictions.len());
            for (prediction, state) in predictions.iter_mut().zip(states.chunks_exact(2)) {
                let own;
                (own, rest) = rest.split_at(prediction.candidates.len() * CANDIDATE_OUTPUTS);
                prediction.add(share, state, own, self.learned_risk());
            }
        }
        for prediction in &mut predictions {
            prediction.spread = (prediction.spread - prediction.value.powi(2)).max(0.0).sqrt();
        }
        Ok(predictions)
    }
}

impl Scorer for Model {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        Ok(Box::new(Model::evaluator(self, task)?))
    }

    fn check(&self, skills: &Skills) -> Result<(), BoxError> {
        Ok(Model::check(self, skills)?)
    }

    fn needs_all_facts(&self) -> bool {
        self.learned_risk()
    }

    fn reads(&self, attribute: &str) -> bool {
        self.0.manifest.attributes.iter().any(|column| column.attribute == attribute)
    }

    fn cache_key(&self, _: &Task) -> Option<u64> {
        Some(self.fingerprint())
    }
}

impl Prediction {
    /// Adds one member's outputs. Until all are in, `spread` holds the mean square of the value.
    fn add(&mut self, share: f32, state: &[f32], candidates: &[f32], learned_risk: bool) {
        let value = (-state[0]).exp();
        self.value += share * value;
        self.spread += share * value * value;
        self.steps += share * state[1];
        let rows = || candidates.chunks_exact(CANDIDATE_OUTPUTS);
        let top = rows().map(|row| row[PRIOR]).fold(f32::MIN, f32::max);
        let weights: Vec<f32> = rows().map(|row| (row[PRIOR] - top).exp()).collect();
        let total: f32 = weights.iter().sum();
        let odds_against = (1.0 - value + TINY) / (value + TINY);
        for ((candidate, row), weight) in self.candidates.iter_mut().zip(rows()).zip(weights) {
            candidate.prior += share * weight / total;
            candidate.value += share / (1.0 + odds_against * (-row[ADVANTAGE]).min(60.0).exp());
            candidate.detour += share * row[DETOUR];
            if learned_risk {
                let logits = [0, 1, 2].map(|fate| row[SURVIVAL + fate]);
                let odds = logits.map(|logit| (logit - logits[0].max(logits[1]).max(logits[2])).exp());
                let total: f32 = odds.iter().sum();
                candidate
                    .survival
                    .iter_mut()
                    .zip(odds)
                    .for_each(|(part, odds)| *part += share * odds / total);
            }
        }
    }

    /// The best of many noisy guesses is too high, so the candidates only rank each other: they are scaled
    /// so that the best is worth what the value head says.
    fn evaluation(&self, learned_risk: bool) -> Evaluation {
        let column = |entry: &dyn Fn(&CandidatePrediction) -> f32| {
            self.candidates.iter().map(entry).collect::<Vec<_>>()
        };
        let best = self.candidates.iter().map(|candidate| candidate.value).fold(f32::MIN_POSITIVE, f32::max);
        let mut evaluation = Evaluation::probability(self.value)
            .with_steps(self.steps)
            .with_spread(self.spread)
            .with_priors(column(&|candidate| candidate.prior))
            .with_subgoal_values(column(&|candidate| candidate.value / best * self.value))
            .with_subgoal_steps(column(&|candidate| (self.steps + candidate.detour).max(1.0)));
        evaluation.survival = learned_risk.then(|| {
            let parts = self.candidates.iter().map(|candidate| candidate.survival);
            parts.map(|[achieved, unchanged, failed]| Survival { achieved, unchanged, failed }).collect()
        });
        evaluation
    }
}

/// A [`Model`] set up for one task. It is the search's evaluator.
#[derive(Clone, Debug)]
pub struct Network<T> {
    model: Model,
    task: T,
    frame: Frame,
    feature_time: Duration,
}

impl<T: Deref<Target = Task>> Evaluator<State, SubgoalId> for Network<T> {
    fn evaluate(&mut self, leaves: &[Leaf<State, SubgoalId>]) -> Result<Vec<Evaluation>, BoxError> {
        let (model, task, frame) = (&self.model, &*self.task, &self.frame);
        let evaluate = |leaves: &[Leaf<State, SubgoalId>]| {
            let started = Instant::now();
            let encode = |leaf: &Leaf<State, SubgoalId>| {
                // With stated risk, training sees only the facts that still matter. Whatever else needs the other
                // facts, the network must not be shown them.
                let state =
                    if model.learned_risk() { leaf.state.clone() } else { task.essentials(&leaf.state) };
                model.0.layout.encode(task, frame, &state, &leaf.subgoals)
            };
            // A GPU takes the batch in one piece, so the threads share its features.
            let parts: Vec<_> = match model.0.weights.device().is_cpu() {
                true => leaves.iter().map(encode).collect(),
                false => leaves.par_iter().map(encode).collect(),
            };
            let features = Features::joined(&parts);
            let encoding = started.elapsed();
            let evaluations: Vec<_> =
                model.predict(features)?.iter().map(|it| it.evaluation(model.learned_risk())).collect();
            Ok((evaluations, encoding, started.elapsed()))
        };
        let started = Instant::now();
        let piece = model.piece(leaves.len(), task.object_count());
        let pieces: Vec<_> = match leaves.len() > piece {
            true => leaves.par_chunks(piece).map(evaluate).collect::<Result<_, Error>>()?,
            false => leaves.chunks(piece).map(evaluate).collect::<Result<_, Error>>()?,
        };
        // Threads build features while others run the network, so the wall time is split by their shares.
        let [encoding, all] = [|piece: &(_, _, _)| piece.1, |piece: &(_, _, _)| piece.2]
            .map(|part| pieces.iter().map(part).sum::<Duration>());
        self.feature_time = started.elapsed().mul_f64(encoding.as_secs_f64() / all.as_secs_f64().max(1e-9));
        Ok(pieces.into_iter().flat_map(|piece| piece.0).collect())
    }

    fn feature_time(&self) -> Duration {
        self.feature_time
    }
}
