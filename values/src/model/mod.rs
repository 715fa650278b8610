//! A trained value network: stored, loaded, and set up for a task.

mod calibration;
mod doubts;
mod evaluator;
mod prediction;
mod rules;
mod sampler;
mod shortlist;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_graph::{
    HeuristicScorer, LearnedSampler, RiskRule, Scorer, Signature, Skills, Task, TaskEvaluator,
};
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Weights};

pub use evaluator::Network;
pub(crate) use prediction::{Outlook, Prediction, TINY};
pub(crate) use rules::{Tree, facts};

use crate::Error;
use crate::network::{Body, Column, Geometry, Layout, Size};
use sampler::NetworkSampler;

/// A model is saved in the earliest version that holds it.
const FORMAT: Format = Format::new("value model", 3);

/// Bounds on the sizes that a manifest may claim.
const MOST_SIZE: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub domain: Signature,
    pub attributes: Vec<Column>,
    pub size: Size,
    /// Whether the survival head was trained, and so applies on top of the task's own outcomes.
    pub learned_risk: bool,
    /// A manifest with none is of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub geometry: Option<Geometry>,
    /// What calibration multiplies every hazard by.
    #[serde(default, rename = "caution", skip_serializing_if = "Option::is_none")]
    pub calibration_scale: Option<f32>,
    /// A tree for each skill, which gives the learned risk in place of the survival head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<Tree>>,
}

impl Manifest {
    pub fn layout(&self) -> Layout {
        Layout::new(&self.domain, self.attributes.clone(), self.geometry.clone())
    }

    /// Says what is wrong with one that was read from a file, if anything is.
    fn check(&self) -> Result<(), String> {
        let (Self { size, domain, .. }, geometry) = (self, self.geometry.clone().unwrap_or_default());
        let arities = domain.predicates.iter().chain(&domain.skills).map(|symbol| symbol.1);
        let mut sizes = arities.chain(geometry.controls.iter().map(Vec::len)).chain([
            size.members,
            size.rounds,
            size.width,
        ]);
        let mut columns =
            self.attributes.iter().chain(&geometry.relations).chain(geometry.controls.iter().flatten());
        let mut units =
            geometry.measures.iter().map(|measure| measure.1).chain(self.geometry.as_ref().map(|it| it.unit));
        if size.members == 0 || size.width == 0 || sizes.any(|size| size > MOST_SIZE) {
            Err(format!("a size is 0 or past the limit of {MOST_SIZE}"))
        } else if columns.any(|column| column.deviation <= 0.0) || units.any(|unit| unit <= 0.0) {
            Err("an attribute's deviation is not above 0, or a measure's unit is not".to_owned())
        } else if self.calibration_scale.is_some_and(|factor| !(factor > 0.0 && factor.is_finite())) {
            Err("`caution` is not a number above 0".to_owned())
        } else if self.rules.as_ref().is_some_and(|trees| {
            trees.len() != domain.skills.len()
                || !trees
                    .iter()
                    .zip(&domain.skills)
                    .all(|(tree, skill)| tree.fits(&domain.predicates, skill.1))
        }) {
            Err("`rules` must have a tree for each skill, about its arguments, with survivals that sum to 1"
                .to_owned())
        } else if self.geometry.is_some() && geometry.controls.len() != domain.skills.len() {
            Err("it must list the controls of each skill".to_owned())
        } else {
            Ok(())
        }
    }
}

#[derive(Debug)]
struct Parts {
    manifest: Manifest,
    layout: Layout,
    bodies: Vec<Body>,
    weights: Weights,
    checksum: u32,
    /// Where it is on a GPU and has a learned sampler, its copy on the processor.
    twin: Option<Model>,
}

/// A trained value network. It serves any scene of the domain that it was trained on. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Model(Arc<Parts>);

impl Model {
    pub(crate) fn new(manifest: Manifest, mut weights: Weights) -> Result<Self, Error> {
        let (layout, size) = (manifest.layout(), manifest.size);
        let bodies = if manifest.geometry.is_some() {
            vec![Body::new(&mut weights, &layout, size)?]
        } else {
            let members = (0..size.members).map(|number| Body::member(&mut weights, number, &layout, size));
            members.collect::<Result<_, _>>()?
        };
        let mut twin = None;
        if layout.controls > 0 && !weights.device().is_cpu() {
            twin = Some(Self::new(manifest.clone(), weights.frozen_on(&candle_core::Device::Cpu)?)?);
        }
        Ok(Self(Arc::new(Parts {
            checksum: weights.checksum(&manifest)?,
            manifest,
            layout,
            bodies,
            weights,
            twin,
        })))
    }

    pub(crate) fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub(crate) fn weights(&self) -> &Weights {
        &self.0.weights
    }

    fn device(&self) -> &candle_core::Device {
        self.0.weights.device()
    }

    /// Whether it runs on a GPU.
    pub fn is_on_gpu(&self) -> bool {
        !self.device().is_cpu()
    }

    /// Whether it is an ensemble of format 1. Such a model plans, but cannot be trained on.
    pub fn is_format_1(&self) -> bool {
        self.0.manifest.geometry.is_none()
    }

    /// Reads the model in `folder` onto `device`.
    pub fn load(folder: &Path, device: Device) -> Result<Self, Error> {
        Self::from_files(&Files::read(folder)?, device)
    }

    /// Opens a model whose files are already in memory.
    pub fn from_files(files: &Files, device: Device) -> Result<Self, Error> {
        let (manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        manifest.check().map_err(|cause| files.unusable(cause))?;
        Self::new(manifest, weights)
    }

    /// Writes the model into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let Manifest { geometry, rules, .. } = &self.0.manifest;
        let format =
            Format::new(FORMAT.name(), 1 + u32::from(geometry.is_some()) + u32::from(rules.is_some()));
        Ok(store::save(folder, format, &self.0.manifest, &self.0.weights)?)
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
        let has_other_controls = |geometry: &Geometry| {
            let counts = (0..other.skills.len()).map(|skill| skills.controls(skill).len());
            !geometry.controls.iter().map(Vec::len).eq(counts)
        };
        let differences = [
            ("types", own.types != other.types),
            ("predicates", own.predicates != other.predicates),
            ("skills", own.skills != other.skills),
            ("controls", self.0.manifest.geometry.as_ref().is_some_and(has_other_controls)),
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
        Ok(Network::new(self.clone(), task))
    }
}

/// The network of `model` as a scorer, or with none the relaxed-plan heuristic.
pub fn scorer(model: Option<&Model>) -> Arc<dyn Scorer> {
    match model {
        Some(model) => Arc::new(model.clone()),
        None => Arc::new(HeuristicScorer),
    }
}

impl Scorer for Model {
    fn evaluator(&self, task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
        Ok(Box::new(Model::evaluator(self, task)?))
    }

    fn check(&self, skills: &Skills) -> Result<(), BoxError> {
        Ok(Model::check(self, skills)?)
    }

    fn learned_sampler(&self, task: &Task) -> Option<Arc<dyn LearnedSampler>> {
        let model = self.0.twin.as_ref().unwrap_or(self);
        let sampler = || NetworkSampler { frame: model.layout().encode_task(task), model: model.clone() };
        (self.layout().controls > 0).then(|| Arc::new(sampler()) as _)
    }

    fn risk_rules(&self) -> Vec<RiskRule> {
        self.0.manifest.rules.iter().flatten().zip(0..).flat_map(|(tree, skill)| tree.rules(skill)).collect()
    }

    fn doubts(&self, task: &Task) -> Vec<String> {
        self.doubt_lines(task)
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
