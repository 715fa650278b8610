//! System 2 and System 1 together.

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use subgoal_graph::{HeuristicScorer, State, SubgoalId};
use subgoal_policies::{Allowed, Finder, Journal, Plan, ScenePlanner, Stop};
use subgoal_values::Step;
use subgoal_values::language::{Judge, Question};

use crate::config::Threads;
use crate::{
    AnyPolicy, BoxError, Config, Domain, End, Episode, Error, Event, Executor, Experience, Fact, Happening,
    Loading, Model, Options, Rollouts, Run, Scene, SceneSearch, Skills, Status, Subgoal, Task, World,
};

/// An episode that stops with this probability of the goal is logged as won.
const PRESUMED: f64 = 0.95;

type OwnPlanner = Arc<dyn Fn(&Scene, u64) -> Result<Vec<Fact>, BoxError> + Send + Sync>;

/// Plans, has a policy carry each subgoal out, and plans again when something goes wrong.
///
/// It learns from the tries of each episode that it [runs](Self::run), and its clones share that [`Experience`].
///
/// Its worlds report scene graphs. For a domain of your own, see [`policies::Agent`](subgoal_policies::Agent).
#[derive(Clone)]
pub struct Agent {
    skills: Skills,
    config: Config,
    own_planner: Option<OwnPlanner>,
    listener: Option<Sender<Event>>,
    experience: Arc<Mutex<Experience>>,
    pub(crate) threads: Threads,
}

impl Agent {
    /// An agent with `skills`. It fails now, and not in mid-episode, if `config` has no policy or does not fit together.
    pub fn new(skills: Skills, config: Config) -> Result<Self, Error> {
        let agent = Self {
            experience: Arc::new(Experience::new(&skills).into()),
            skills,
            config: Config::default(),
            own_planner: None,
            listener: None,
            threads: Threads(None),
        };
        agent.with(|own| *own = config)
    }

    /// The same agent with other settings. Its experience is of one model, so with another it starts afresh.
    pub fn with(&self, change: impl FnOnce(&mut Config)) -> Result<Self, Error> {
        let mut agent = self.clone();
        change(&mut agent.config);
        agent.config.check()?;
        agent.config.scorer().check(&agent.skills).map_err(subgoal_graph::SearchError::Scorer)?;
        agent.config.executor()?;
        if agent.config.threads != self.config.threads {
            agent.threads = Threads::new(agent.config.threads)?;
        }
        let model = |config: &Config| config.model.as_ref().map(Model::fingerprint);
        if agent.config.experience != self.config.experience || model(&agent.config) != model(&self.config) {
            let first = agent.config.experience.clone().unwrap_or_else(|| Experience::new(&agent.skills));
            agent.experience = Arc::new(first.into());
        }
        Ok(agent)
    }

    /// The same agent with `model`, and with the skills that it was trained on if those were learned.
    pub(crate) fn with_model(&self, model: Option<&Model>) -> Result<Self, Error> {
        let mut agent = self.clone();
        if let Some(learned) = model.and_then(Model::skills) {
            agent.skills = agent.skills.with_domain_of(learned);
            agent.experience = Arc::new(Experience::new(learned).into());
        }
        agent.with(|config| config.model = model.cloned())
    }

    /// Takes its plans from `planner(scene, seed)`, and not from the search. A plan is followed as far as the skills
    /// allow it, and an empty one gives up. The agent then predicts nothing.
    pub fn with_planner(
        self,
        planner: impl Fn(&Scene, u64) -> Result<Vec<Fact>, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self { own_planner: Some(Arc::new(planner)), ..self }
    }

    /// Sends each event to `listener` as it happens.
    pub fn with_listener(self, listener: Sender<Event>) -> Self {
        Self { listener: Some(listener), ..self }
    }

    /// Its skills.
    pub fn skills(&self) -> &Skills {
        &self.skills
    }

    /// Its settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What it has learned from its tries so far.
    pub fn experience(&self) -> Experience {
        self.learned().clone()
    }

    fn learned(&self) -> MutexGuard<'_, Experience> {
        self.experience.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same agent with the experience that it has now, and no more to come.
    pub(crate) fn frozen(&self) -> Self {
        let config = Config { frozen: true, ..self.config.clone() };
        Self { config, experience: Arc::new(self.experience().into()), ..self.clone() }
    }

    pub(crate) fn has_own_planner(&self) -> bool {
        self.own_planner.is_some()
    }

    /// Runs one episode in `world`. The policy's draws follow from `seed`.
    pub fn run(
        &self,
        world: &mut impl World<Scene = Scene, Subgoal = Subgoal>,
        seed: u64,
    ) -> Result<Run, Error> {
        Ok(self.run_with_journal(world, seed)?.0)
    }

    /// The same, with what it tried and saw. [`logged`] makes that an episode to learn from.
    pub fn run_with_journal(
        &self,
        world: &mut impl World<Scene = Scene, Subgoal = Subgoal>,
        seed: u64,
    ) -> Result<(Run, Journal<Scene, Subgoal>), Error> {
        self.run_with(&mut self.planner(seed), world, seed)
    }

    /// Runs one episode with a `planner` of its own that is still fresh, and learns from it.
    pub(crate) fn run_with(
        &self,
        planner: &mut ScenePlanner,
        world: &mut impl World<Scene = Scene, Subgoal = Subgoal>,
        seed: u64,
    ) -> Result<(Run, Journal<Scene, Subgoal>), Error> {
        let before = self.experience();
        let learns = !self.config.frozen && self.own_planner.is_none();
        let learn = |journal: &_, stop| if learns { self.learn(&before, journal, stop) } else { Vec::new() };
        Ok(self.around(planner, self.config.executor()?).run_and_learn(world, seed, learn)?)
    }

    /// Learns from an episode that was planned with the experience from `before`, and returns the mismatches that it has shown.
    fn learn(&self, before: &Experience, journal: &Journal<Scene, Subgoal>, stop: Stop) -> Vec<Happening> {
        let acting = &self.config.acting;
        // `predicted` allows by itself for giving up under a cap, or for want of replans.
        let never_gives_up = acting.replan && acting.replans > 0 && acting.retries.is_none();
        let is_lost = matches!(stop, Stop::Failed | Stop::NoPlan)
            || !matches!(stop, Stop::Goal | Stop::Cutoff | Stop::Presumed) && never_gives_up;
        let mut experience = self.learned();
        let observe = |&(place, risk): &(usize, f64)| {
            let skill = &journal.tries[place].0.call.predicate;
            let hazard = before.drift(skill).undone(-(-risk.min(1.0)).ln_1p());
            experience.observe(skill, hazard, is_lost && place + 1 == journal.tries.len())
        };
        let has_ended = |it: &&(usize, f64)| stop != Stop::Cutoff || it.0 + 1 < journal.tries.len();
        journal.risks.iter().filter(has_ended).filter_map(observe).collect()
    }

    /// Runs one episode, and rolls out every chunk of each draw in a copy of the world, for a contrastive verifier to learn
    /// from. The first chunk is the one that runs.
    pub fn rollouts(
        &self,
        world: &mut impl World<Scene = Scene, Subgoal = Subgoal>,
        seed: u64,
    ) -> Result<Vec<Rollouts>, Error> {
        let (recorder, recorded) = Rollouts::recorder();
        let executor = self.config.executor()?.verifier(recorder, self.config.acting.candidates());
        self.around(&mut self.planner(seed), executor).run(world, seed)?;
        Ok(recorded.try_iter().collect())
    }

    /// System 2 for an episode that is played with `seed`.
    pub(crate) fn planner(&self, seed: u64) -> ScenePlanner {
        let config = Config { experience: Some(self.experience()), ..self.config.clone() };
        let planner =
            ScenePlanner::new(self.skills.clone(), config.scorer(), config.options(), config.limits())
                .cut(config.cut);
        let planner = self.threads.0.iter().cloned().fold(planner, ScenePlanner::pool);
        self.own_planner.iter().fold(planner, |planner, own| planner.finder(finder(Arc::clone(own), seed)))
    }

    /// The loop around `planner` and `executor`, with its judge and its listener.
    fn around<'a>(
        &self,
        planner: &'a mut ScenePlanner,
        executor: Executor<AnyPolicy>,
    ) -> subgoal_policies::Agent<&'a mut ScenePlanner, AnyPolicy> {
        let agent = subgoal_policies::Agent::new(planner, executor);
        let agent = self.listener.iter().cloned().fold(agent, subgoal_policies::Agent::listener);
        let Some((method, lm)) = self.config.judge.zip(self.config.lm.clone()) else { return agent };
        let judge = Judge::new(lm);
        agent.judge(move |scene: &Scene, plans: &[Plan<Subgoal, Scene>]| {
            let calls = plans.iter().map(|plan| plan.steps.iter().map(|step| step.0.call.clone()));
            Ok(judge.judge(&Question::about_plans(scene, calls), method)?.best)
        })
    }
}

/// `planner` gets the next seed at each call.
fn finder(planner: OwnPlanner, mut seed: u64) -> Finder {
    Box::new(move |task: &Arc<Task>, allowed: Allowed| {
        let calls = planner(task.start_scene(), seed)?;
        seed = seed.wrapping_add(1);
        follow(task, &calls, allowed)
    })
}

/// The plan of `calls`, as far as the skills allow it.
fn follow(task: &Task, calls: &[Fact], allowed: Allowed) -> Result<Plan<SubgoalId, State>, BoxError> {
    calls.iter().try_for_each(|call| task.check_call(call))?;
    let (mut state, mut steps) = (task.start().clone(), Vec::new());
    for call in calls {
        let Some(subgoal) = task.mend(&state, call).filter(|&it| allowed(&state, it)) else { break };
        let Some(next) = task.meant_successor(&state, subgoal)? else { break };
        steps.push((subgoal, Some(next.clone())));
        state = next;
    }
    Ok(Plan::new(f64::NAN, steps))
}

/// An agent's episode as a log has it. `stop` is how it ended.
///
/// A subgoal that the agent got stuck on has failed. An episode whose goal only the world saw is cut off. A try that the world
/// cut off is left out.
pub fn logged(skills: &Skills, mut journal: Journal<Scene, Subgoal>, stop: Stop) -> Result<Episode, Error> {
    journal.tries.pop_if(|_| stop == Stop::Cutoff);
    let loading = Loading::default();
    let scorer = Arc::new(HeuristicScorer);
    let mut replay =
        SceneSearch::unfocused(skills.clone(), &journal.start, scorer, Options::default(), &loading)?;
    let mut steps = Vec::new();
    for (subgoal, scene) in journal.tries {
        replay.observe_scene(scene.clone(), &loading)?;
        steps.push(Step::to_scene(subgoal.call, scene));
    }
    let goal_chance = replay.task().goal_chance(replay.state())?;
    let end = match (stop, replay.task().status(replay.state())) {
        (Stop::Goal, _) if goal_chance > 0.0 => End::Goal,
        (Stop::Presumed, _) if goal_chance >= PRESUMED => End::Goal,
        (Stop::Failed | Stop::Stuck, _) => End::Failure,
        (_, Status::DeadEnd) => End::DeadEnd,
        _ => End::Cutoff,
    };
    Ok(Episode::new(skills.name(), journal.start, steps, end))
}
