//! A task of a study, loaded as one variant plays it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use subgoal_fixtures::{FALSE_ALARMS, Setup, Trial, WorldKind};
use subgoal_graph::{Loading, Task, read_task};
use subgoal_policies::Thresholds;
use subgoal_values::language::{LanguageModel, Proposer, Source};
use subgoal_values::{Device, Model, load_task};

use super::cell::digest;
use super::spec::TaskSpec;
use super::variant::Variant;
use crate::Error;

pub(super) struct Subject {
    pub stage: Stage,
    pub model: Option<Model>,
    /// For task files. A world's trial has its own.
    pub proposer: Option<Proposer>,
    /// Digests of the files and networks that it is made of.
    pub contents: BTreeMap<&'static str, String>,
}

pub(super) enum Stage {
    World(Box<World>),
    /// Played by sampling its own outcomes.
    Files(Arc<Task>),
}

pub(super) struct World {
    pub kind: WorldKind,
    trial: Trial,
    thresholds: Mutex<Option<Thresholds>>,
}

impl World {
    /// The trial, with its thresholds calibrated when the first cell needs them.
    pub fn calibrated(&self) -> Result<Trial, Error> {
        let mut known = self.thresholds.lock().unwrap_or_else(PoisonError::into_inner);
        let thresholds = known.map_or_else(|| self.trial.calibrate(FALSE_ALARMS), Ok)?;
        *known = Some(thresholds);
        Ok(self.trial.clone().thresholds(thresholds))
    }
}

/// Each language model that a variant names, by its location and served name.
type Languages<'a> = BTreeMap<(&'a String, &'a Option<String>), Arc<dyn LanguageModel>>;

pub(super) fn open_languages(variants: &[Variant]) -> Result<Languages<'_>, Error> {
    let named: BTreeSet<_> = variants.iter().filter_map(|it| Some((it.lm.as_ref()?, &it.lm_name))).collect();
    let open = |(location, name): (&String, &Option<String>)| {
        name.iter().fold(Source::new(location), Source::served_name).open()
    };
    named.into_iter().map(|key| Ok((key, open(key)?))).collect()
}

fn setup(task: &TaskSpec, variant: &Variant, languages: &Languages) -> Result<Setup, Error> {
    let (mut setup, model) = (Setup::default(), variant.model.as_ref().or(task.model.as_ref()));
    setup.model = model.map(|folder| Model::load(folder, Device::Cpu)).transpose()?;
    setup.policy = variant.policy.clone().or_else(|| task.policy.clone());
    (setup.split, setup.disturb, setup.values) = (task.split, task.disturb, variant.values);
    (setup.replan, setup.gate, setup.chunk) = (variant.replan, variant.gate, variant.chunk);
    (setup.verify, setup.verifier, setup.variants) =
        (variant.verify, variant.verifier.clone(), variant.variants);
    [setup.draws, setup.delay] = [&variant.draws, &variant.delay].map(|numbers| numbers.as_ref()?.one());
    (setup.switching, setup.judge, setup.plans) = (variant.switching, variant.judge, variant.plans);
    (setup.propose, setup.instruction) = (variant.propose, variant.instruction.clone());
    setup.lm = variant.lm.as_ref().map(|location| Arc::clone(&languages[&(location, &variant.lm_name)]));
    Ok(setup)
}

impl Subject {
    pub fn load_all(
        task: &TaskSpec,
        variants: &[Variant],
        languages: &Languages,
    ) -> Result<Vec<Self>, Error> {
        // The task as grounded without and with all its facts, which variants share.
        let mut grounded = [None, None];
        let load = |variant: &Variant| {
            let setup = setup(task, variant, languages)?;
            let mut subject = match task.world {
                Some(kind) => Self::world(kind, setup.trial(kind)?),
                None => {
                    Self { proposer: setup.proposer()?, ..Self::files(task, setup.model, &mut grounded)? }
                }
            };
            subject
                .contents
                .extend(subject.model.iter().map(|model| ("model", model.fingerprint().to_string())));
            subject.contents.extend(setup.lm.map(|model| ("lm", model.fingerprint())));
            Ok(subject)
        };
        variants.iter().map(load).collect()
    }

    fn world(kind: WorldKind, trial: Trial) -> Self {
        Self {
            model: trial.value_model().cloned(),
            proposer: None,
            contents: trial
                .fingerprints()
                .into_iter()
                .map(|(name, number)| (name, number.to_string()))
                .collect(),
            stage: Stage::World(Box::new(World { kind, trial, thresholds: Mutex::new(None) })),
        }
    }

    fn files(
        spec: &TaskSpec,
        model: Option<Model>,
        grounded: &mut [Option<Arc<Task>>; 2],
    ) -> Result<Self, Error> {
        let keep_all_facts = model.as_ref().is_some_and(Model::learned_risk);
        let task = match &mut grounded[usize::from(keep_all_facts)] {
            Some(task) => task,
            slot => {
                let loading =
                    spec.problem.iter().fold(Loading::default(), |loading, name| loading.problem(name));
                let (skills, scene) = read_task(&spec.files, &loading)?;
                slot.insert(load_task(skills, &scene, model.as_ref(), &loading)?)
            }
        };
        model.iter().try_for_each(|model| model.check(task.skills()))?;
        let mut digests = Vec::new();
        for path in &spec.files {
            let bytes = std::fs::read(path)
                .map_err(|cause| subgoal_graph::Error::Io { path: path.clone(), cause })?;
            digests.push(digest(&bytes));
        }
        Ok(Self {
            stage: Stage::Files(Arc::clone(task)),
            model,
            proposer: None,
            contents: [("files", digests.join(" "))].into(),
        })
    }
}
