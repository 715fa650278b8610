//! Every setting of the system, and the parts that they add up to.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};
use subgoal_engine::Ranking;
use subgoal_policies::Trust;
use subgoal_values::language::{LanguageModel, Method, Proposer};

use crate::defaults::{FALSE_ALARMS, GPU_BATCH, HEURISTIC_BATCH, NETWORK_BATCH};
use crate::risk::Layered;
use crate::{
    Acting, AnyPolicy, Contrastive, CorrectionHead, Device, Error, Executor, Experience, LearnedMonitor,
    Limits, Model, Options, Policy, RiskFunction, Scorer, Strategy, Thresholds, Verify, Width,
};

/// Gives an executor parts of your own: a monitor, a corrector, a verifier or other wordings.
pub type Equip = Arc<dyn Fn(Executor<AnyPolicy>) -> Executor<AnyPolicy> + Send + Sync>;

/// How to search and act. Each setting is named as the command's flag is, and one that is `None` has its
/// [default](crate::defaults). Write `Config { budget: Some(500), ..Config::default() }`, as more may be added.
///
/// The plain settings serialize, and the networks and other parts do not.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// K: the subgoals that one expansion keeps. Default: [`Width::Auto`].
    pub width: Option<Width>,
    /// How a round picks its leaves. Default: [by what is searched](Options::strategy).
    pub strategy: Option<Strategy>,
    /// The leaves that one round selects. Default: [by what evaluates them](Self::batch).
    pub batch: Option<usize>,
    /// What ranks the subgoals that the width keeps.
    pub propose: Propose,
    /// Above 0, those subgoals are drawn, and are not the top ones.
    pub temperature: f64,
    /// The seed of every random draw.
    pub seed: u64,

    /// The most expansions of one search. Given alone, a budget or a time lifts the other's default.
    pub budget: Option<u64>,
    /// The most seconds of one search.
    pub time: Option<f64>,
    /// The most calls of the simulator in one search.
    pub simulations: Option<u64>,
    /// The most MiB for the search graph.
    pub memory: Option<usize>,
    /// The most steps to the goal. Running out of them is a failure.
    pub horizon: Option<u32>,
    /// Asks for the cheapest policy with this probability of the goal, and not for the safest.
    pub at_least: Option<f64>,
    /// Stops at the proof of the value, and spends nothing more on a cheaper policy.
    pub first_proof: bool,
    /// Takes each hidden fact for true from this probability on, and else for false. Such an answer is not certified.
    pub cut: Option<f64>,

    /// The options of the loop.
    pub acting: Acting,
    /// The rate of false alarms that the gate and each trigger are calibrated to.
    pub false_alarms: Option<f64>,
    /// Default: those stored with the policy, or else all off.
    pub thresholds: Option<Thresholds>,
    /// The exploring episodes that improve a model go through these widths in turn, where `None` is the usual one. A wide
    /// search may avoid tight places, and then only a narrow one shows where the risk begins.
    pub exploring_widths: Vec<Option<Width>>,

    /// The value network. With none, the relaxed-plan heuristic guides the search.
    #[serde(skip)]
    pub model: Option<Model>,
    /// Which of a scenario's own value networks to use, where it has several.
    pub values: Option<String>,
    /// An evaluator of your own, which guides the search in place of the model.
    #[serde(skip)]
    pub scorer: Option<Arc<dyn Scorer>>,
    /// A risk of your own for each subgoal, on top of what the skills state and the model has learned.
    #[serde(skip)]
    pub risk: Option<RiskFunction>,
    /// What an agent learned from its tries with this model. It corrects the risks, and an agent goes on from it.
    #[serde(skip)]
    pub experience: Option<Experience>,
    /// Keeps an agent from learning from its tries.
    pub frozen: bool,
    /// What carries subgoals out. An agent needs one.
    #[serde(skip)]
    pub policy: Option<AnyPolicy>,
    /// The gate's monitor, in place of the policy's own.
    #[serde(skip)]
    pub monitor: Option<LearnedMonitor>,
    /// The network for [`Verify::Contrastive`].
    #[serde(skip)]
    pub verifier: Option<Contrastive>,
    /// The head for [`Switching::A2c2`](crate::Switching::A2c2).
    #[serde(skip)]
    pub corrector: Option<CorrectionHead>,
    /// Parts of your own for the executor.
    #[serde(skip)]
    pub equip: Option<Equip>,

    /// A language model, for [`Propose::Lm`] or a judge.
    #[serde(skip)]
    pub lm: Option<Arc<dyn LanguageModel>>,
    /// The task in words, for that model to propose by.
    pub instruction: Option<String>,
    /// Has that model choose among plans at every search.
    pub judge: Option<Method>,

    /// Where a scenario loads its own networks.
    #[serde(skip)]
    pub device: Device,
    /// The threads to work on, or 0 for one on each core. Default: the current rayon pool.
    #[serde(skip_serializing)]
    pub threads: Option<usize>,
    /// Calls the sampler and the simulator from the searching thread alone.
    #[serde(skip)]
    pub serial: bool,
}

/// What ranks the subgoals that the width keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Propose {
    /// The evaluator's value of each.
    #[default]
    Value,
    /// The evaluator's prior.
    Prior,
    /// A language model's likelihood.
    Lm,
}

impl Propose {
    pub(crate) fn ranking(self) -> Ranking {
        if self == Self::Value { Ranking::Value } else { Ranking::Prior }
    }
}

impl FromStr for Propose {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "value" => Ok(Self::Value),
            "prior" => Ok(Self::Prior),
            "lm" => Ok(Self::Lm),
            _ => Err("expected `value`, `prior` or `lm`"),
        }
    }
}

impl Config {
    /// The skills to plan with in `scenario`. Those that a model has learned take the place of written ones.
    pub(crate) fn skills_in(&self, scenario: &dyn crate::Scenario) -> crate::Skills {
        let own = scenario.skills();
        let learned = self.model.as_ref().and_then(Model::skills).filter(|_| !own.is_learned());
        learned.map_or(own.clone(), |it| own.with_domain_of(it))
    }

    /// Fails if a setting would have no effect, or is out of range.
    pub fn check(&self) -> Result<(), Error> {
        self.acting.check()?;
        if let Some(time) = self.time.filter(|time| time.is_nan() || *time < 0.0) {
            return Err(Error::Setting(format!("`time` is {time}, expected seconds, 0 or more")));
        }
        if let Some(cut) = self.cut.filter(|&cut| !(cut > 0.0 && cut <= 1.0)) {
            return Err(Error::Setting(format!("`cut` is {cut}, expected a probability above 0")));
        }
        let (proposes, has_lm) = (self.propose == Propose::Lm, self.lm.is_some());
        let is_contrastive = self.acting.verify == Some(Verify::Contrastive);
        let needs = [
            ("`verifier`", self.verifier.is_some(), "`verify` set to `contrastive`", is_contrastive),
            ("`plans`", self.acting.plans.is_some(), "`judge`", self.judge.is_some()),
            ("`judge`", self.judge.is_some(), "`lm`", has_lm),
            ("`propose` set to `lm`", proposes, "`lm`", has_lm),
            ("`instruction`", self.instruction.is_some(), "`propose` set to `lm`", proposes),
            ("`lm`", has_lm, "`judge`, or `propose` set to `lm`", proposes || self.judge.is_some()),
            // A scenario that has the network puts it in the name's place.
            ("`values`", self.values.is_some(), "a world that ships that network; give a `model`", false),
        ];
        match needs.into_iter().find(|&(_, is_given, _, is_met)| is_given && !is_met) {
            Some((setting, _, other, _)) => Err(Error::Setting(format!("{setting} needs {other}"))),
            None => Ok(()),
        }
    }

    /// The batch that is given, or else the one that suits what evaluates the leaves.
    pub fn batch(&self) -> usize {
        self.batch.unwrap_or(match (&self.model, &self.scorer) {
            (Some(model), _) if model.is_on_gpu() => GPU_BATCH,
            (None, scorer)
                if self.risk.is_none() && scorer.as_ref().is_none_or(|scorer| scorer.is_heuristic()) =>
            {
                HEURISTIC_BATCH
            }
            _ => NETWORK_BATCH,
        })
    }

    /// The rate of false alarms that is given, or else the default.
    pub fn false_alarms(&self) -> f64 {
        self.false_alarms.unwrap_or(FALSE_ALARMS)
    }

    /// How a search explores.
    pub fn options(&self) -> Options {
        let options = Options::default().width(self.width.unwrap_or_default()).batch(self.batch());
        options
            .strategy(self.strategy)
            .ranking(self.propose.ranking())
            .temperature(self.temperature)
            .seed(self.seed)
            .serial(self.serial)
    }

    /// When a search stops.
    pub fn limits(&self) -> Limits {
        let time = self.time.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let bytes = self.memory.map(|mebibytes| mebibytes.saturating_mul(1 << 20));
        let limits = bytes.into_iter().fold(Limits::given(self.budget, time), Limits::memory);
        let limits = self.simulations.into_iter().fold(limits, Limits::simulations);
        let limits = self.horizon.into_iter().fold(limits, Limits::horizon);
        let limits = self.at_least.into_iter().fold(limits, Limits::at_least);
        if self.first_proof { limits.economise(false) } else { limits }
    }

    /// What guides a search on scene graphs.
    pub fn scorer(&self) -> Arc<dyn Scorer> {
        let scorer = self.scorer.clone().unwrap_or_else(|| subgoal_values::scorer(self.model.as_ref()));
        let base = match self.lm.clone().filter(|_| self.propose == Propose::Lm) {
            Some(lm) => self.instruction.iter().fold(Proposer::new(lm), Proposer::instruction).over(scorer),
            None => scorer,
        };
        if self.risk.is_none() && self.experience.is_none() {
            return base;
        }
        Arc::new(Layered::new(base, self.risk.clone(), self.experience.clone()))
    }

    /// The thresholds that an agent acts with.
    pub fn thresholds(&self) -> Thresholds {
        let stored = self.policy.as_ref().and_then(Policy::stored_thresholds);
        let stored = stored.map(|stored| stored.for_model(self.model.as_ref().map(Model::fingerprint)));
        let mut found = stored.unwrap_or(Thresholds::OFF);
        if self.monitor.is_some() || stored.is_none() {
            found.gap = self.first_threshold();
        }
        self.thresholds.unwrap_or(found)
    }

    /// The gate's threshold from demonstrations, or infinity. Those do not show how far off a late chunk is, or what a monitor from
    /// [`equip`](Self::equip) would read.
    pub fn first_threshold(&self) -> f32 {
        let own = || self.policy.as_ref().filter(|_| self.equip.is_none())?.first_threshold();
        let first = self.monitor.as_ref().map_or_else(own, LearnedMonitor::threshold);
        first.filter(|_| self.acting.delay.unwrap_or(0) == 0).unwrap_or(f32::INFINITY)
    }

    /// System 1. It fails if there is no policy, or the options do not fit it.
    pub fn executor(&self) -> Result<Executor<AnyPolicy>, Error> {
        let policy = self.policy.clone().ok_or_else(|| Error::Setting("an agent needs a `policy`".into()))?;
        let executor = Executor::with_acting(policy, self.acting.clone(), self.verifier.clone());
        let executor = self.monitor.iter().cloned().fold(executor, Executor::monitor);
        let executor = self.corrector.iter().cloned().fold(executor, Executor::corrector);
        let executor = self.equip.iter().fold(executor, |executor, equip| equip(executor));
        executor.check()?;
        Ok(executor.thresholds(self.thresholds()))
    }

    /// Runs `work` on its threads. Trainings, studies and recordings use the pool that they are called in.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
        Ok(Threads::new(self.threads)?.install(work))
    }

    /// Numbers that tell the networks that act from others.
    pub(crate) fn acting_fingerprints(&self) -> BTreeMap<&'static str, u64> {
        let numbers = [
            ("policy", self.policy.as_ref().and_then(Policy::checksum)),
            ("verifier", self.verifier.as_ref().map(Contrastive::fingerprint)),
            ("trust", self.policy.as_ref().and_then(Policy::trust).map(Trust::fingerprint)),
            ("monitor", self.monitor.as_ref().map(LearnedMonitor::fingerprint)),
            ("corrector", self.corrector.as_ref().map(CorrectionHead::fingerprint)),
        ];
        numbers.into_iter().filter_map(|(name, number)| Some((name, number?))).collect()
    }

    /// The same for all its networks, as the key of a stored result has them.
    pub(crate) fn fingerprints(&self) -> BTreeMap<&'static str, String> {
        let model = self.model.as_ref().map(|model| ("model", model.fingerprint()));
        let numbers = self.acting_fingerprints().into_iter().chain(model);
        let lm = self.lm.as_ref().map(|lm| ("lm", lm.fingerprint()));
        numbers.map(|(name, number)| (name, number.to_string())).chain(lm).collect()
    }
}

/// A pool of one's own, or else the current one.
#[derive(Clone)]
pub(crate) struct Threads(pub Option<Arc<ThreadPool>>);

impl Threads {
    pub fn new(count: Option<usize>) -> Result<Self, Error> {
        Ok(Self(
            count.map(|count| ThreadPoolBuilder::new().num_threads(count).build()).transpose()?.map(Arc::new),
        ))
    }

    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }
}
