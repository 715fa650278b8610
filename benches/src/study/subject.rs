//! A task of a study, loaded as one variant plays it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use subgoal_fixtures::{Setup, WorldKind};
use subgoal_graph::{Loading, SceneSearch, Scorer, Task, read_task};
use subgoal_policies::{Scenario, Thresholds};
use subgoal_trials::{FALSE_ALARMS, Trial};
use subgoal_values::language::{LanguageModel, Source};
use subgoal_values::{Device, Model, scorer};

use super::cell::digest;
use super::spec::TaskSpec;
use super::variant::Variant;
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
    Files {
        task: Arc<Task>,
        scorer: Arc<dyn Scorer>,
    },
}

pub(super) struct World {
    trial: Trial,
    false_alarms: f64,
    thresholds: Mutex<Option<Thresholds>>,
}

impl World {
    /// The trial, with its thresholds calibrated when the first cell needs them.
    pub fn calibrated(&self) -> Result<Trial, Error> {
        let mut known = self.thresholds.lock().unwrap_or_else(PoisonError::into_inner);
        let trial = match *known {
            Some(thresholds) => self.trial.clone().thresholds(thresholds),
            None => self.trial.clone().calibrated(self.false_alarms)?,
        };
        *known = Some(trial.thresholds_in_use());
        Ok(trial)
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

/// What a task's `world` may name.
pub(super) enum Named {
    Own(Arc<dyn Scenario>),
    Fixture(WorldKind),
}

impl Named {
    /// The world called `name`. One of the caller's `own` goes before a fixture of the same name.
    pub fn find(name: &str, own: &[Arc<dyn Scenario>]) -> Result<Self, String> {
        if let Some(scenario) = own.iter().find(|scenario| scenario.name() == name) {
            return Ok(Self::Own(Arc::clone(scenario)));
        }
        name.parse().map(Self::Fixture).map_err(|_| {
            let names = own.iter().map(|it| it.name()).chain(WorldKind::SHIPPED.iter().map(WorldKind::to_string));
            let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
            format!(
                "unknown world `{name}`, expected one of {}; a study of your own scenario is run from Python or Rust",
                names.join(", ")
            )
        })
    }
}

fn setup(task: &TaskSpec, variant: &Variant, languages: &Languages) -> Result<Setup, Error> {
    let mut setup = Setup::default();
    let model = variant.model.as_ref().or(task.model.as_ref());
    setup.model = model.map(|folder| Model::load(folder, Device::Cpu)).transpose()?;
    setup.values = variant.values;
    setup.policy = variant.policy.clone().or_else(|| task.policy.clone());
    setup.verifier = variant.verifier.clone();
    setup.corrector = variant.corrector.clone();
    setup.split = task.split;
    setup.disturb = task.disturb;
    setup.acting = variant.acting()?;
    setup.propose = variant.propose;
    setup.instruction = variant.instruction.clone();
    setup.judge = variant.judge;
    setup.lm = variant.lm.as_ref().map(|location| Arc::clone(&languages[&(location, &variant.lm_name)]));
    Ok(setup)
}

impl Subject {
    pub fn load_all(
        task: &TaskSpec,
        world: Option<&Named>,
        variants: &[Variant],
        languages: &Languages,
    ) -> Result<Vec<Self>, Error> {
        // The task as grounded without and with all its facts, which variants share.
        let mut grounded = [None, None];
        let load = |variant: &Variant| {
            let setup = setup(task, variant, languages)?;
            let mut subject = match world {
                Some(world) => Self::world(world, &setup, task.false_alarms.unwrap_or(FALSE_ALARMS))?,
                None => Self::files(task, &setup, &mut grounded)?,
            };
            subject
                .contents
                .extend(subject.model.iter().map(|model| ("model", model.fingerprint().to_string())));
            subject.contents.extend(setup.lm.map(|model| ("lm", model.fingerprint())));
            Ok(subject)
        };
        variants.iter().map(load).collect()
    }

    fn world(world: &Named, setup: &Setup, false_alarms: f64) -> Result<Self, Error> {
        let mut contents = BTreeMap::new();
        let trial = match world {
            Named::Fixture(kind) => setup.trial(*kind)?.into(),
            Named::Own(scenario) => {
                contents.insert("skills", scenario.skills().fingerprint().to_string());
                contents.insert("version", scenario.version());
                setup.trial_of(Arc::clone(scenario))?
            }
        };
        contents.extend(trial.fingerprints().into_iter().map(|(name, number)| (name, number.to_string())));
        // A shipped policy's thresholds are those that the study would calibrate. Another's may be from any worlds.
        if (setup.policy.is_some() || matches!(world, Named::Own(_)))
            && let Some(stored) = trial.suitable_thresholds(false_alarms)
        {
            contents.insert("thresholds", serde_json::json!(stored).to_string());
        }
        Ok(Self {
            model: trial.value_model().cloned(),
            contents,
            stage: Stage::World(Box::new(World { trial, false_alarms, thresholds: Mutex::new(None) })),
        })
    }

    fn files(spec: &TaskSpec, setup: &Setup, grounded: &mut [Option<Arc<Task>>; 2]) -> Result<Self, Error> {
        let mut scorer = scorer(setup.model.as_ref());
        if let Some(proposer) = setup.proposer()? {
            scorer = proposer.over(scorer);
        }
        let task = match &mut grounded[usize::from(scorer.needs_all_facts())] {
            Some(task) => task,
            slot => {
                let loading = match &spec.problem {
                    Some(name) => Loading::default().problem(name),
                    None => Loading::default(),
                };
                let (skills, scene) = read_task(&spec.files, &loading)?;
                slot.insert(Arc::new(SceneSearch::load(skills, &scene, &*scorer, &loading)?))
            }
        };
        if let Some(model) = &setup.model {
            model.check(task.skills())?;
        }
        let mut digests = Vec::new();
        for path in &spec.files {
            let bytes = std::fs::read(path)
                .map_err(|cause| subgoal_graph::Error::Io { path: path.clone(), cause })?;
            digests.push(digest(&bytes));
        }
        Ok(Self {
            stage: Stage::Files { task: Arc::clone(task), scorer },
            model: setup.model.clone(),
            contents: [("files", digests.join(" "))].into(),
        })
    }

    /// Whether its model has learned risk that its episodes cannot show, since they sample the stated outcomes.
    pub fn hides_learned_risk(&self) -> bool {
        matches!(self.stage, Stage::Files { .. }) && self.model.as_ref().is_some_and(Model::learned_risk)
    }
}
