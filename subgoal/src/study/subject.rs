//! A task of a study, loaded as one variant plays it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use subgoal_values::language::{LanguageModel, Source};

use super::cell::digest;
use super::spec::TaskSpec;
use super::variant::{Method, Variant};
use crate::defaults::STUDY_BATCH;
use crate::{
    Acting, Config, Contrastive, CorrectionHead, Device, Error, FlowPolicy, Loading, Model, Propose,
    Scenario, SceneSearch, Split, Task, Thresholds, Trial,
};

pub(super) struct Subject {
    pub stage: Stage,
    /// Digests of the files and networks that it is made of.
    pub contents: BTreeMap<&'static str, String>,
}

pub(super) enum Stage {
    World(World),
    /// Played by sampling its own outcomes.
    Files(Arc<Task>, Config),
}

pub(super) struct World {
    trial: Trial,
    thresholds: Mutex<Option<Thresholds>>,
}

impl World {
    /// The trial, with its thresholds calibrated when the first cell needs them.
    pub fn calibrated(&self) -> Result<Trial, Error> {
        let mut known = self.thresholds.lock().unwrap_or_else(PoisonError::into_inner);
        if known.is_none() {
            *known = self.trial.calibrated()?.config().thresholds;
        }
        self.trial.with(|config| config.thresholds = *known)
    }
}

/// Each language model that a variant names, by its location and served name.
type Languages<'a> = BTreeMap<(&'a String, &'a Option<String>), Arc<dyn LanguageModel>>;

pub(super) fn open_languages(variants: &[Variant]) -> Result<Languages<'_>, Error> {
    let mut languages = Languages::new();
    for (location, variant) in variants.iter().filter_map(|it| Some((it.lm.as_ref()?, it))) {
        if let Entry::Vacant(entry) = languages.entry((location, &variant.lm_name)) {
            let source = variant.lm_name.iter().fold(Source::new(location), Source::served_name);
            entry.insert(variant.lm_key_env.iter().fold(source, Source::key_variable).open()?);
        }
    }
    Ok(languages)
}

/// The first of `scenarios` that is called `name`.
pub(super) fn find<'a>(
    name: &str,
    scenarios: &'a [Arc<dyn Scenario>],
) -> Result<&'a Arc<dyn Scenario>, String> {
    scenarios.iter().find(|scenario| scenario.name() == name).ok_or_else(|| {
        let names: Vec<_> = scenarios.iter().map(|it| format!("`{}`", it.name())).collect();
        let known =
            if names.is_empty() { String::new() } else { format!(", expected one of {}", names.join(", ")) };
        format!("unknown world `{name}`{known}; a study of your own scenario is run from Python or Rust")
    })
}

/// What a task and a variant set. The width, the limit and the seed are each cell's own.
fn config(
    task: &TaskSpec,
    variant: &Variant,
    languages: &Languages,
    device: Device,
) -> Result<Config, Error> {
    let (model, policy) =
        (variant.model.as_ref().or(task.model.as_ref()), variant.policy.as_ref().or(task.policy.as_ref()));
    Ok(Config {
        batch: Some(variant.batch.map_or(STUDY_BATCH, usize::from)),
        propose: if variant.method() == Method::Prior {
            Propose::Prior
        } else {
            variant.propose.unwrap_or_default()
        },
        strategy: variant.strategy,
        cut: variant.cut,
        temperature: variant.temperature.unwrap_or_default(),
        acting: Acting::from_map(&variant.options)?,
        false_alarms: task.false_alarms,
        model: model.map(|folder| Model::load(folder, device)).transpose()?,
        values: variant.values.clone(),
        policy: policy.map(|folder| FlowPolicy::load(folder, device)).transpose()?.map(Into::into),
        verifier: variant.verifier.as_ref().map(|folder| Contrastive::load(folder, device)).transpose()?,
        corrector: variant
            .corrector
            .as_ref()
            .map(|folder| CorrectionHead::load(folder, device))
            .transpose()?,
        lm: variant.lm.as_ref().map(|location| Arc::clone(&languages[&(location, &variant.lm_name)])),
        instruction: variant.instruction.clone(),
        judge: variant.judge,
        device,
        ..Config::default()
    })
}

impl Subject {
    pub fn load_all(
        task: &TaskSpec,
        scenario: Option<&Arc<dyn Scenario>>,
        variants: &[Variant],
        languages: &Languages,
        device: Device,
    ) -> Result<Vec<Self>, Error> {
        // The task as grounded without and with all its facts, which variants share.
        let mut grounded = [None, None];
        let load = |variant: &Variant| match (scenario, config(task, variant, languages, device)?) {
            (Some(scenario), config) => Self::world(task, scenario, config),
            (None, config) => Self::files(task, config, &mut grounded),
        };
        device.open()?;
        let mut subjects: Vec<Self> = variants.iter().map(load).collect::<Result<_, _>>()?;
        for subject in subjects.iter_mut().filter(|_| device != Device::Cpu) {
            subject.contents.insert("device", device.to_string());
        }
        Ok(subjects)
    }

    fn world(task: &TaskSpec, scenario: &Arc<dyn Scenario>, config: Config) -> Result<Self, Error> {
        let has_shipped_policy = scenario.is_shipped() && config.policy.is_none();
        let trial = Trial::new(Arc::clone(scenario), config)?
            .split(task.split.unwrap_or(Split::Seen))
            .disturbed(task.disturb == Some(true));
        let mut contents = trial.config().fingerprints();
        if !scenario.is_shipped() {
            contents.insert("skills", scenario.skills().fingerprint().to_string());
            contents.insert("version", scenario.version());
        }
        // A shipped policy's thresholds are those that the study would calibrate. Another's may be from any worlds.
        if let Some(stored) = trial.suitable_thresholds().filter(|_| !has_shipped_policy) {
            contents.insert("thresholds", serde_json::json!(stored).to_string());
        }
        Ok(Self { contents, stage: Stage::World(World { trial, thresholds: Mutex::new(None) }) })
    }

    fn files(spec: &TaskSpec, config: Config, grounded: &mut [Option<Arc<Task>>; 2]) -> Result<Self, Error> {
        config.check()?;
        let scorer = config.scorer();
        let task = match &mut grounded[usize::from(scorer.needs_all_facts())] {
            Some(task) => task,
            slot => {
                let loading = match &spec.problem {
                    Some(name) => Loading::default().problem(name),
                    None => Loading::default(),
                };
                let (skills, scene) = subgoal_graph::read_task_or(
                    &spec.files,
                    config.model.as_ref().and_then(Model::skills),
                    &loading,
                )?;
                slot.insert(Arc::new(SceneSearch::load(skills, &scene, &*scorer, &loading)?))
            }
        };
        if let Some(model) = &config.model {
            model.check(task.skills())?;
        }
        let mut digests = Vec::new();
        for path in &spec.files {
            let bytes = std::fs::read(path)
                .map_err(|cause| subgoal_graph::Error::Io { path: path.clone(), cause })?;
            digests.push(digest(&bytes));
        }
        let mut contents = config.fingerprints();
        contents.insert("files", digests.join(" "));
        Ok(Self { stage: Stage::Files(Arc::clone(task), config), contents })
    }

    /// Whether its model has learned risk that its episodes cannot show, since they sample the stated outcomes.
    pub fn hides_learned_risk(&self) -> bool {
        matches!(&self.stage, Stage::Files(_, config) if config.model.as_ref().is_some_and(Model::learned_risk))
    }
}
