//! A trained value network: stored, loaded, and set up for a task.

mod calibration;
mod doubts;
mod estimate;
mod evaluator;
mod pass;
mod prediction;
mod sampler;
mod shortlist;

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use subgoal_engine::BoxError;
use subgoal_graph::{
    HeuristicScorer, LearnedSampler, Posterior, RiskRule, Scorer, Signature, Skills, State, SubgoalId, Task,
    TaskEvaluator, Untested,
};
use subgoal_learn::store::{self, Files, Format};
use subgoal_learn::{Device, Weights};

pub use estimate::Estimate;
pub use evaluator::Network;
pub(crate) use prediction::{Outlook, Prediction, TINY};

use crate::Error;
use crate::hazard::{Hazards, Tree};
use crate::network::{Body, Column, Geometry, Layout, Size};
use sampler::NetworkSampler;

/// A model is saved in the earliest version that holds it.
const FORMAT: Format = Format::new("value model", 5);

/// The file in which a person can read a model's learned skills.
const SKILLS_FILE: &str = "learned-skills.pddl";

/// Bounds on the sizes that a manifest may claim.
const MOST_SIZE: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub domain: Signature,
    pub attributes: Vec<Column>,
    pub size: Size,
    /// Whether it has a risk of its own, which applies on top of the task's outcomes.
    pub learned_risk: bool,
    /// A manifest with none is of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub geometry: Option<Geometry>,
    /// What calibration multiplies every hazard by.
    #[serde(default, rename = "caution", skip_serializing_if = "Option::is_none")]
    pub calibration_scale: Option<f32>,
    /// That risk. Before format 3, the network's survival head alone gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hazards: Option<Hazards>,
    /// What format 3 has in their place.
    #[serde(default, skip_serializing)]
    pub rules: Option<Vec<Tree>>,
    /// What the hazards were learned from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Evidence>,
    /// Whether the network's values missed those of held-out states, so that a search must take them for scores.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_ranks: bool,
    /// The text of its skills, if they were learned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skills: Option<String>,
    /// Their conditions that no log has tested yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untested: Vec<Untested>,
}

/// It tells a later training how much a model knows that its own log does not show.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// The log's episodes, and a digest of them.
    pub episodes: usize,
    pub digest: u64,
    /// Its tries, and those behind the model that it was trained on from.
    pub logged: usize,
    pub inherited: usize,
}

impl Manifest {
    pub fn layout(&self) -> Layout {
        Layout::new(&self.domain, self.attributes.clone(), self.geometry.clone(), self.hazards.as_ref())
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
        } else if self
            .hazards
            .as_ref()
            .is_some_and(|it| self.geometry.is_none() || !it.fits(domain.skills.len()))
        {
            Err("each draw of `hazards` must have a rate for each skill, and rules on the inputs that are listed".to_owned())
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
    skills: Option<Skills>,
    layout: Layout,
    bodies: Vec<Body>,
    weights: Weights,
    checksum: u32,
    /// Where it is on a GPU and has a learned sampler, its copy on the processor.
    twin: Option<Model>,
    /// On a GPU, where the batches of all its searches meet. On the processor one search's batch fills a call.
    calls: Option<pass::Calls>,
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
            calls: (!weights.device().is_cpu()).then(Default::default),
            checksum: weights.checksum(&manifest)?,
            skills: manifest.skills.as_ref().map(|text| Skills::from_pddl(text, SKILLS_FILE)).transpose()?,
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

    /// The share that the network has in the learned risk.
    pub(crate) fn network_share(&self) -> f32 {
        self.manifest().hazards.as_ref().map_or(1.0, |hazards| hazards.network_share)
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
        let (mut manifest, weights): (Manifest, _) = files.open(FORMAT, &device.open()?)?;
        manifest.hazards = manifest.rules.take().map(|trees| Hazards::of_trees(&trees)).or(manifest.hazards);
        manifest.check().map_err(|cause| files.unusable(cause))?;
        let model = Self::new(manifest, weights)?;
        if model.is_on_gpu() {
            model.warm_up()?;
        }
        Ok(model)
    }

    /// Writes the model into `folder`.
    pub fn save(&self, folder: &Path) -> Result<(), Error> {
        let Manifest { geometry, hazards, skills, .. } = &self.0.manifest;
        let needs = [(skills.is_some(), FORMAT.version()), (hazards.is_some(), 4), (geometry.is_some(), 2)];
        let version = needs.into_iter().find(|it| it.0).map_or(1, |it| it.1);
        // A copy that someone has edited is theirs.
        let copy = folder.join(SKILLS_FILE);
        let was_saved = |text: &str| {
            Self::load(folder, Device::Cpu).is_ok_and(|old| old.manifest().skills.as_deref() == Some(text))
        };
        let is_own = !copy.exists() || std::fs::read_to_string(&copy).is_ok_and(|text| was_saved(&text));
        store::save(folder, Format::new(FORMAT.name(), version), &self.0.manifest, &self.0.weights)?;
        Ok(skills.iter().filter(|_| is_own).try_for_each(|text| store::write(&copy, text.as_bytes()))?)
    }

    /// The skills that it was trained on, if those were [learned](Skills::is_learned). It then needs no other domain.
    pub fn skills(&self) -> Option<&Skills> {
        self.0.skills.as_ref()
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
        if self.learned_risk() && task.skills().without_unexplained_failures().is_some() {
            let cause = "a model with learned risk needs skills `without_unexplained_failures`, or that risk would count twice";
            return Err(Error::WrongModel(cause.into()));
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
        let Manifest { hazards, domain, .. } = self.manifest();
        hazards.as_ref().and_then(|it| it.risk_rules(domain)).unwrap_or_default()
    }

    fn posterior(&self, task: &Task, steps: &[(&State, SubgoalId)]) -> Posterior {
        self.posterior_of(task, steps)
    }

    fn blame(
        &self,
        task: &Task,
        state: &State,
        subgoal: SubgoalId,
        risk: f64,
    ) -> Option<subgoal_graph::Cause> {
        self.source_of(task, state, subgoal, risk)
    }

    fn learns_failures(&self) -> bool {
        self.learned_risk()
    }

    fn untested(&self) -> &[Untested] {
        &self.manifest().untested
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
