//! A task of a study, loaded as one variant plays it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use subgoal_fixtures::{FALSE_ALARMS, Split, Trial, WorldKind};
use subgoal_graph::{Loading, Task, read_task};
use subgoal_policies::{FlowPolicy, Thresholds};
use subgoal_values::{Device, Model};

use super::cell::digest;
use super::spec::{TaskSpec, Variant};
use crate::Error;

pub(super) struct Subject {
    pub stage: Stage,
    pub model: Option<Model>,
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

impl Subject {
    pub fn load_all(task: &TaskSpec, variants: &[Variant]) -> Result<Vec<Self>, Error> {
        // The task as grounded without and with all its facts, which variants share.
        let mut grounded = [None, None];
        let load = |variant: &Variant| {
            let folder = variant.model.as_ref().or(task.model.as_ref());
            let model = folder.map(|folder| Model::load(folder, Device::Cpu)).transpose()?;
            let mut subject = match task.world {
                Some(world) => Self::world(world, task, variant, model)?,
                None => Self::files(task, model, &mut grounded)?,
            };
            subject
                .contents
                .extend(subject.model.iter().map(|model| ("model", model.fingerprint().to_string())));
            Ok(subject)
        };
        variants.iter().map(load).collect()
    }

    fn world(
        kind: WorldKind,
        task: &TaskSpec,
        variant: &Variant,
        model: Option<Model>,
    ) -> Result<Self, Error> {
        let model = model.map_or_else(|| kind.model(variant.values.unwrap_or_default(), Device::Cpu), Ok)?;
        model.check(&kind.skills())?;
        let policy = match &task.policy {
            Some(folder) => FlowPolicy::load(folder, Device::Cpu),
            None => kind.policy(Device::Cpu),
        }?;
        let trial = Trial::new(kind, policy.clone())
            .model(model.clone())
            .split(task.split.unwrap_or(Split::Seen))
            .disturbed(task.disturb.unwrap_or(false))
            .replans(variant.replan.unwrap_or(true))
            .monitor(variant.gate.unwrap_or(true).then(|| policy.monitor()))
            .chunk(variant.chunk.map_or(usize::MAX, usize::from));
        Ok(Self {
            stage: Stage::World(Box::new(World { kind, trial, thresholds: Mutex::new(None) })),
            model: Some(model),
            contents: [("policy", policy.fingerprint().to_string())].into(),
        })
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
                let loading = Loading::default().keep_all_facts(keep_all_facts);
                let loading = spec.problem.iter().fold(loading, |loading, name| loading.problem(name));
                let (skills, scene) = read_task(&spec.files, &loading)?;
                slot.insert(Arc::new(Task::load(skills, &scene, &loading)?))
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
            contents: [("files", digests.join(" "))].into(),
        })
    }
}
