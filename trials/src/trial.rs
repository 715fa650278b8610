use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{Limits, Options, Status, Width};
use subgoal_graph::{Scene, Skills};
use subgoal_policies::{
    Acting, Agent, AnyPolicy, Bans, Calibrated, Case, Contrastive, CorrectionHead, Error, Executor,
    FlowMonitor, Plan, Planner, Policy, Purpose, Rollouts, Run, Scenario, ScenePlanner, Split, Subgoal,
    Thresholds, World,
};
use subgoal_values::language::{Judge, Method, Proposer, Question};
use subgoal_values::{Episode, Model, Progress, scorer};

use crate::record::LONGEST_PLAN;
use crate::{Assignment, ImproveError, Improving, Round, demonstrate, logged, on_cases};

/// The rate of false alarms that thresholds are calibrated to unless told otherwise.
pub const FALSE_ALARMS: f64 = 0.05;

/// The episodes that thresholds are calibrated on, and the expansions of each of their searches.
const CALIBRATION_EPISODES: usize = 48;
const CALIBRATION_BUDGET: u64 = 200;

/// With controls, the first of each cycle of exploring episodes are searched at these widths. A wide search avoids tight
/// places, so only a narrow one shows where the risk begins.
const NARROW_WIDTHS: [usize; 3] = [1, 2, 2];
const WIDTH_CYCLE: usize = 5;

/// The whole system, set up for one scenario. Episodes with the same seed and number meet the same world whatever
/// else differs, so comparisons are paired.
#[derive(Clone)]
pub struct Trial {
    scenario: Arc<dyn Scenario>,
    skills: Skills,
    /// The first of the test cases.
    cases: Case,
    model: Option<Model>,
    proposer: Option<Proposer>,
    judge: Option<(Judge, Method)>,
    options: Options,
    limits: Limits,
    policy: AnyPolicy,
    monitor: Option<FlowMonitor>,
    verifier: Option<Contrastive>,
    corrector: Option<CorrectionHead>,
    thresholds: Option<Thresholds>,
    acting: Acting,
}

impl fmt::Debug for Trial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "Trial({}, {:?}, {:?})", self.scenario.name(), self.cases, self.acting)
    }
}

impl Trial {
    /// A trial on undisturbed seen worlds, with the default options. Until it is given a [`model`](Self::model), its
    /// planner knows only the risk that the skills state.
    pub fn new(scenario: Arc<dyn Scenario>, policy: impl Into<AnyPolicy>) -> Self {
        Self {
            skills: scenario.skills(),
            scenario,
            cases: Case::new(Purpose::Test, 0, 0),
            model: None,
            proposer: None,
            judge: None,
            options: Options::default(),
            limits: Limits::default(),
            policy: policy.into(),
            monitor: None,
            verifier: None,
            corrector: None,
            thresholds: None,
            acting: Acting::default(),
        }
    }

    /// The value network.
    pub fn model(self, model: Model) -> Self {
        Self { model: Some(model), ..self }
    }

    /// How each search explores, and when it stops.
    pub fn search(self, options: Options, limits: Limits) -> Self {
        Self { options, limits, ..self }
    }

    /// The seed of the worlds and the policy's draws.
    pub fn seed(mut self, seed: u64) -> Self {
        self.cases.seed = seed;
        self
    }

    /// Which worlds.
    pub fn split(self, split: Split) -> Self {
        Self { cases: self.cases.with_split(split), ..self }
    }

    /// Whether things get pushed and slip.
    pub fn disturbed(self, disturbed: bool) -> Self {
        Self { cases: self.cases.with_disturbed(disturbed), ..self }
    }

    /// The options of the loop, to change them.
    pub fn acting_mut(&mut self) -> &mut Acting {
        &mut self.acting
    }

    /// The gate's monitor, in place of the policy's own.
    pub fn monitor(self, monitor: FlowMonitor) -> Self {
        Self { monitor: Some(monitor), ..self }
    }

    /// The network for [`Verify::Contrastive`](subgoal_policies::Verify::Contrastive).
    pub fn verifier(self, verifier: Contrastive) -> Self {
        Self { verifier: Some(verifier), ..self }
    }

    /// The head for [`Switching::A2c2`](subgoal_policies::Switching::A2c2).
    pub fn corrector(self, corrector: CorrectionHead) -> Self {
        Self { corrector: Some(corrector), ..self }
    }

    /// The thresholds of the gate and the triggers. Default: those stored with the policy, or else all off.
    pub fn thresholds(self, thresholds: Thresholds) -> Self {
        Self { thresholds: Some(thresholds), ..self }
    }

    /// A language model whose likelihoods stand in for the network's priors.
    pub fn proposer(self, proposer: Proposer) -> Self {
        Self { proposer: Some(proposer), ..self }
    }

    /// A language model that chooses among [plans](Acting::plans) at every search.
    pub fn judge(self, judge: Judge, method: Method) -> Self {
        Self { judge: Some((judge, method)), ..self }
    }

    /// Fails if the options do not fit each other or the policy.
    pub fn check(&self) -> Result<(), Error> {
        self.executor().check()
    }

    /// Its scenario.
    pub fn scenario(&self) -> &dyn Scenario {
        &*self.scenario
    }

    /// The value network, if it has one.
    pub fn value_model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    fn model_fingerprint(&self) -> Option<u64> {
        self.model.as_ref().map(Model::fingerprint)
    }

    /// Numbers that tell its policy and any trained verifier and corrector from others.
    pub fn fingerprints(&self) -> BTreeMap<&'static str, u64> {
        let numbers = [
            ("policy", self.policy.checksum()),
            ("verifier", self.verifier.as_ref().map(Contrastive::fingerprint)),
            ("corrector", self.corrector.as_ref().map(CorrectionHead::fingerprint)),
        ];
        numbers.into_iter().filter_map(|(name, number)| Some((name, number?))).collect()
    }

    /// The thresholds that it runs with.
    pub fn thresholds_in_use(&self) -> Thresholds {
        let stored = self.policy.stored_thresholds().map(|stored| stored.for_model(self.model_fingerprint()));
        self.thresholds.or(stored).unwrap_or(Thresholds::OFF)
    }

    /// The thresholds stored with the policy, if they were calibrated to `false_alarms` for this very system.
    pub fn suitable_thresholds(&self, false_alarms: f64) -> Option<Thresholds> {
        let stored = self.policy.stored_thresholds().filter(|_| self.monitor.is_none())?;
        stored.suits(false_alarms, &self.acting, self.model_fingerprint()).then_some(stored.thresholds)
    }

    /// The trial with thresholds for a rate of `false_alarms`: the policy's own if they suit, or else new ones.
    pub fn calibrated(self, false_alarms: f64) -> Result<Self, Error> {
        let thresholds = match self.suitable_thresholds(false_alarms) {
            Some(stored) => stored,
            None => self.calibration(false_alarms)?.thresholds,
        };
        Ok(self.thresholds(thresholds))
    }

    /// Thresholds with a rate of `false_alarms`, from undisturbed seen worlds that no test or training uses. They do
    /// not depend on how the trial searches, judges or replans. A flow policy can store them.
    pub fn calibration(&self, false_alarms: f64) -> Result<Calibrated, Error> {
        // A late chunk is further off than a fresh one, so a threshold that was set by hand does not hold under a delay.
        let is_prompt = self.acting.delay.unwrap_or(0) == 0;
        let stored = self.policy.stored_thresholds().filter(|_| is_prompt);
        let fixed = stored
            .filter(|stored| stored.gap_is_fixed)
            .map(|stored| Calibrated::fixed_gap(stored.thresholds.gap));
        let quiet =
            Self { proposer: None, judge: None, acting: self.acting.for_calibration(), ..self.clone() }
                .thresholds(fixed.as_ref().map_or(Thresholds::OFF, |fixed| fixed.thresholds))
                .search(Options::default(), Limits::unlimited().budget(CALIBRATION_BUDGET));
        // No number of readings can promise a rate of 0, so then every threshold is off and nothing is played.
        let episodes = if false_alarms == 0.0 { 0 } else { CALIBRATION_EPISODES };
        let runs = on_cases(Purpose::Calibration, 0, episodes, &|_| {}, |case| Ok(quiet.run_case(case)?))?;
        let thresholds = Thresholds::calibrate(&runs, false_alarms)?;
        let mut calibrated =
            Calibrated::new(thresholds, false_alarms, &self.acting, self.model_fingerprint());
        if let Some(fixed) = fixed {
            calibrated.thresholds.gap = fixed.thresholds.gap;
            calibrated.gap_is_fixed = true;
        }
        Ok(calibrated)
    }

    /// System 1 as this trial runs it.
    pub fn executor(&self) -> Executor<AnyPolicy> {
        self.executor_of(self.policy.clone())
    }

    /// The same around another policy.
    pub fn executor_of<P: Policy>(&self, policy: P) -> Executor<P> {
        let mut executor = Executor::with_acting(policy, self.acting.clone(), self.verifier.clone())
            .thresholds(self.thresholds_in_use());
        if let Some(corrector) = self.corrector.clone() {
            executor = executor.corrector(corrector);
        }
        match self.monitor.clone() {
            Some(monitor) => executor.monitor(monitor),
            None => executor,
        }
    }

    /// System 2 as this trial runs it.
    pub fn planner(&self) -> ScenePlanner {
        let mut scorer = scorer(self.model.as_ref());
        if let Some(proposer) = self.proposer.clone() {
            scorer = proposer.over(scorer);
        }
        ScenePlanner::with_scorer(self.skills.clone(), scorer, self.options.clone(), self.limits.clone())
    }

    /// The loop as this trial runs it, around any planner.
    pub fn agent<S: Planner<Scene = Scene, Subgoal = Subgoal>>(&self, planner: S) -> Agent<S, AnyPolicy> {
        self.agent_of(planner, self.policy.clone())
    }

    /// The same around another policy.
    pub fn agent_of<S: Planner<Scene = Scene, Subgoal = Subgoal>, P: Policy>(
        &self,
        planner: S,
        policy: P,
    ) -> Agent<S, P> {
        let agent = Agent::new(planner, self.executor_of(policy));
        let Some((judge, method)) = self.judge.clone() else { return agent };
        let choose = move |scene: &Scene, plans: &[Plan<Subgoal, Scene>]| {
            let calls = plans.iter().map(|plan| plan.steps.iter().map(|step| step.0.call.clone()));
            Ok(judge.judge(&Question::about_plans(scene, calls), method)?.best)
        };
        agent.judge(choose, self.acting.judged_plans())
    }

    /// The case of the test episode numbered `episode`.
    pub fn case(&self, episode: usize) -> Case {
        let mut case = self.cases;
        case.episode = episode;
        case
    }

    /// Runs the test episode numbered `episode`.
    pub fn run(&self, episode: usize) -> Result<Run, Error> {
        self.run_case(&self.case(episode))
    }

    fn run_case(&self, case: &Case) -> Result<Run, Error> {
        let (mut world, seed) = self.scenario.start(case).map_err(Error::World)?;
        self.agent(self.planner()).run(&mut world, seed)
    }

    /// Logs `episodes` of the agent in undisturbed seen worlds, for a value network to learn from. With no
    /// [exploring](Acting::explore), the log shows only the subgoals that the planner already prefers.
    pub fn record(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Episode>, Error> {
        on_cases(Purpose::Log, self.cases.seed, episodes, progress, |case| Ok(self.record_case(case)?.0))
    }

    /// Plays `episodes` in undisturbed seen worlds, and rolls out every chunk of each draw in a copy of the world, for
    /// a contrastive verifier to learn from. The first chunk is the one that runs.
    pub fn rollouts(
        &self,
        episodes: usize,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Rollouts>, Error> {
        let played = on_cases(Purpose::Log, self.cases.seed, episodes, progress, |case| {
            let (recorder, recorded) = Rollouts::recorder();
            let (mut world, seed) = self.scenario.start(case)?;
            let executor = self.executor().verifier(recorder, self.acting.candidates());
            Agent::new(self.planner(), executor).run(&mut world, seed)?;
            Ok(Vec::from_iter(recorded.try_iter()))
        })?;
        Ok(played.concat())
    }

    fn record_case(&self, case: &Case) -> Result<(Episode, f64), Error> {
        let (mut world, seed) = self.scenario.start(case).map_err(Error::World)?;
        let (run, journal) = self.agent(self.planner()).run_with_journal(&mut world, seed)?;
        Ok((
            logged(&self.skills, journal, run.stop).map_err(|error| Error::World(error.into()))?,
            run.predicted,
        ))
    }

    /// Logs the episodes of `assignment`, with its model in place of the trial's own. Each comes with its prediction.
    pub fn play(&self, assignment: &Assignment) -> Result<Vec<(Episode, f64)>, Error> {
        let mut trial = Self { model: assignment.model.clone(), ..self.clone() };
        trial.acting.explore = if trial.acting.replan { assignment.explore } else { 0.0 };
        let varies_width = assignment.explore > 0.0 && self.skills.has_controls();
        let play = |episode: usize| {
            let case = Case::new(assignment.purpose, assignment.seed, episode);
            match NARROW_WIDTHS.get(episode % WIDTH_CYCLE).filter(|_| varies_width) {
                Some(&width) => {
                    let options = trial.options.clone().width(Width::Fixed(width));
                    Self { options, ..trial.clone() }.record_case(&case)
                }
                None => trial.record_case(&case),
            }
        };
        assignment.episodes.clone().into_par_iter().map(play).collect()
    }

    /// [Improves](Improving::run) its model on episodes that it plays itself.
    pub fn improve(
        &self,
        improving: Improving,
        folder: &Path,
        report: &dyn Fn(&Round),
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<(Model, Vec<Round>), ImproveError> {
        let setting = serde_json::json!([self.scenario.name(), self.scenario.version(), self.fingerprints()]);
        let play = |assignment: &Assignment| self.play(assignment);
        improving.setting(setting.to_string()).run(
            &self.skills,
            self.model.as_ref(),
            folder,
            &play,
            report,
            progress,
        )
    }

    /// Whether the plan of `planner` for a test episode is right: the world's expert, following it undisturbed,
    /// brings about each predicted scene and the goal. A plan that ends short is taken up again.
    pub fn plan_is_right(
        &self,
        mut planner: impl Planner<Scene = Scene, Subgoal = Subgoal>,
        episode: usize,
    ) -> Result<bool, Error> {
        let (mut world, seed) =
            self.scenario.start(&self.case(episode).with_disturbed(false)).map_err(Error::World)?;
        let (mut rng, mut steps) = (Pcg64Mcg::seed_from_u64(seed), Vec::new().into_iter());
        let mut scene = world.scene().map_err(Error::World)?;
        planner.begin_episode(&Acting::default());
        for _ in 0..LONGEST_PLAN {
            if steps.len() == 0 {
                steps = planner.plan(&scene, &Bans::default()).map_err(Error::Planner)?.steps.into_iter();
            }
            let Some((subgoal, predicted)) = steps.next() else { break };
            demonstrate(&mut world, &subgoal, &mut rng).map_err(Error::World)?;
            scene = world.scene().map_err(Error::World)?;
            if predicted.is_some_and(|predicted| !planner.same(&scene, &predicted)) {
                break;
            }
        }
        Ok(planner.status(&scene).map_err(Error::Planner)? == Status::Goal)
    }
}
