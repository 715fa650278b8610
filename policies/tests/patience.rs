//! The agent does what it predicts, and keeps going through idle tries, noise and a detector's lapses.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{
    Ask, Bans, BoxError, Domain, Limits, Options, Outcomes, Search, Status, Subgoals, Uninformed,
};
use subgoal_graph::{Fact, HeuristicScorer, Loading, Object, Scene, Skills, Task};
use subgoal_policies::*;

/// Its one action attempts the subgoal, and it then says that it is done.
struct Once;

impl Policy for Once {
    fn draw(&mut self, _: &Observation, _: usize, _: u64) -> Result<Draws, BoxError> {
        Ok(Draws::new(vec![Chunk::new(vec![vec![1.0]])], 0.0))
    }

    fn done(&mut self, _: &Observation) -> Result<f32, BoxError> {
        Ok(1.0)
    }
}

/// Things go from the table to a shelf. `shelving` is the effect of the skill that puts one there.
fn shelf(shelving: &str) -> Skills {
    let text = format!(
        "(define (domain shelf) (:predicates (on-table ?x) (held ?x) (shelved ?x) (hand-empty) (broken))
           (:action pick :parameters (?x) :precondition (and (on-table ?x) (hand-empty))
             :effect (and (held ?x) (not (on-table ?x)) (not (hand-empty))))
           (:action shelve :parameters (?x) :precondition (held ?x) :effect {shelving}))"
    );
    Skills::from_pddl(&text, "shelf.pddl").unwrap()
}

const SHELVED: &str = "(and (shelved ?x) (hand-empty) (not (held ?x)))";
const DROPPED: &str = "(and (on-table ?x) (hand-empty) (not (held ?x)))";

/// The world as its skills state it, with four things. A detector misses `thing` wherever `misses(frame, step)`.
struct Stated {
    task: Task,
    state: subgoal_graph::State,
    wanted: Option<Fact>,
    luck: Pcg64Mcg,
    misses: Box<dyn FnMut(usize, usize) -> bool>,
    frames: usize,
    steps: usize,
}

const THINGS: [&str; 4] = ["cup", "jar", "tin", "vase"];

fn scene_of(things: &[&str], facts: impl IntoIterator<Item = Fact>) -> Scene {
    let mut scene = Scene::default();
    things.iter().for_each(|thing| scene.add_object(Object::new(thing, "object")));
    facts.into_iter().for_each(|fact| scene.add_fact(fact));
    scene.set_goal("(forall (?x) (shelved ?x))").unwrap();
    scene.add_always("(not (broken))").unwrap();
    scene
}

impl Stated {
    fn new(skills: &Skills, seed: u64) -> Self {
        let facts = THINGS
            .map(|thing| Fact::new("on-table", [thing]))
            .into_iter()
            .chain([Fact::new("hand-empty", [])]);
        let task =
            Task::load(skills.clone(), &scene_of(&THINGS, facts), &Loading::default().keep_all_facts(true))
                .unwrap();
        let (state, luck) = (task.start().clone(), Pcg64Mcg::seed_from_u64(seed));
        Self { task, state, wanted: None, luck, misses: Box::new(|_, _| false), frames: 0, steps: 0 }
    }

    fn is_won(&self) -> bool {
        self.task.status(&self.state) == Status::Goal
    }
}

impl World for Stated {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn scene(&mut self) -> Result<Scene, BoxError> {
        self.frames += 1;
        let seen = if (self.misses)(self.frames, self.steps) { &THINGS[..3] } else { &THINGS[..] };
        let facts = self.task.facts(&self.state).into_iter();
        Ok(scene_of(seen, facts.filter(|fact| fact.arguments.iter().all(|name| seen.contains(&&**name)))))
    }

    fn observe(&mut self, subgoal: &Subgoal) -> Result<Observation, BoxError> {
        self.wanted = Some(subgoal.call.clone());
        Ok(Observation::new("any", Vec::new()))
    }

    fn act(&mut self, _: &[f32]) -> Result<Status, BoxError> {
        self.steps += 1;
        if let Some(subgoal) =
            self.wanted.take().and_then(|call| self.task.applicable_named(&self.state, &call))
        {
            let outcomes = self.task.successors(&self.state, subgoal)?;
            self.state = outcomes.choose_weighted(&mut self.luck, |outcome| outcome.1)?.0.clone();
        }
        Ok(Status::Open)
    }
}

fn agent(skills: &Skills, change: impl FnOnce(&mut Acting)) -> Agent<ScenePlanner, Once> {
    let mut acting = Acting::default();
    change(&mut acting);
    let planner =
        ScenePlanner::new(skills.clone(), Arc::new(HeuristicScorer), Options::default(), Limits::default());
    Agent::new(planner, Executor::with_acting(Once, acting, None).thresholds(Thresholds::OFF))
}

/// Asserts that both the mean prediction and the rate of success over 1,000 episodes are near `truth`.
fn assert_true_to_its_word(shelving: &str, truth: f64, change: impl FnOnce(&mut Acting)) {
    let skills = shelf(shelving);
    let mut agent = agent(&skills, change);
    let runs: Vec<_> =
        (0..1000).map(|seed| agent.run(&mut Stated::new(&skills, seed), seed).unwrap()).collect();
    let predicted = runs.iter().map(|run| run.predicted).sum::<f64>() / 1000.0;
    let rate = runs.iter().filter(|run| run.success).count() as f64 / 1000.0;
    println!("{shelving}: predicted {predicted:.4}, succeeded in {rate:.3}");
    let three_deviations = 3.0 * (truth * (1.0 - truth) / 1000.0).sqrt();
    assert!((predicted - truth).abs() < 1e-3 && (rate - truth).abs() <= 0.003 + three_deviations);
}

#[test]
fn it_retries_for_as_long_as_the_model_expects_idle_tries() {
    assert_true_to_its_word(&format!("(probabilistic 0.5 {SHELVED})"), 1.0, |_| {});
    assert_true_to_its_word(&format!("(probabilistic 0.5 {SHELVED})"), 1.0, |acting| acting.replans = 0);
    assert_true_to_its_word(&format!("(probabilistic 0.1 {SHELVED})"), 1.0, |_| {});
    assert_true_to_its_word(
        &format!("(probabilistic 0.475 {SHELVED} 0.025 (broken))"),
        0.95_f64.powi(4),
        |_| {},
    );
}

#[test]
fn a_cap_on_retries_lowers_the_prediction_with_the_rate() {
    let half = format!("(probabilistic 0.5 {SHELVED})");
    assert_true_to_its_word(&half, 0.875_f64.powi(4), |acting| acting.retries = Some(2));
}

#[test]
fn setbacks_that_the_model_foresees_do_not_use_up_the_replans() {
    let clumsy = format!("(probabilistic 0.15 {SHELVED} 0.85 {DROPPED})");
    assert_true_to_its_word(&clumsy, 1.0, |_| {});
    let handy = format!("(probabilistic 0.9 {SHELVED} 0.1 {DROPPED})");
    assert_true_to_its_word(&handy, 0.9_f64.powi(4), |acting| acting.replan = false);
}

#[test]
fn a_world_that_never_does_as_the_model_says_still_ends_the_episode() {
    let skills = shelf(&format!("(probabilistic 0.5 {SHELVED} 0.25 {DROPPED})"));
    for (real, stop) in [(DROPPED, Stop::ReplanLimit), ("(and)", Stop::Stuck)] {
        let run = agent(&skills, |_| {}).run(&mut Stated::new(&shelf(real), 0), 0).unwrap();
        assert_eq!(run.stop, stop);
    }
}

#[test]
fn an_object_that_a_frame_misses_is_neither_an_error_nor_a_goal() {
    let skills = shelf(SHELVED);
    let mut lapses: Vec<Box<dyn FnMut(usize, usize) -> bool>> = Vec::new();
    for moment in 1..30 {
        lapses.push(Box::new(move |frame, _| frame == moment + 1));
        lapses.push(Box::new(move |_, step| step == moment));
        lapses.push(Box::new(move |_, step| (moment..moment + 20).contains(&step)));
    }
    let mut luck = Pcg64Mcg::seed_from_u64(0);
    lapses.push(Box::new(move |frame, _| frame > 1 && luck.random_bool(0.3)));
    for misses in lapses {
        let mut world = Stated { misses, ..Stated::new(&skills, 0) };
        let run = agent(&skills, |_| {}).run(&mut world, 0).unwrap();
        assert!(run.success && world.is_won(), "{:?}", run.trace.events);
    }
}

#[test]
fn an_object_is_forgotten_after_the_stated_time() {
    let skills = shelf(SHELVED);
    for remember in [0, 3] {
        let mut world = Stated { misses: Box::new(|_, step| step > 0), ..Stated::new(&skills, 0) };
        let run = agent(&skills, |acting| acting.remember = remember).run(&mut world, 0).unwrap();
        assert!(run.success && !world.is_won());
    }
}

#[test]
fn a_subgoal_is_not_given_up_while_its_object_is_out_of_sight() {
    let text = "(define (domain shelf) (:predicates (on-table ?x) (shelved ?x) (hand-empty) (broken))
        (:action shelve :parameters (?x) :effect (shelved ?x)))";
    let skills = Skills::from_pddl(text, "shelf.pddl").unwrap();
    let mut world =
        Stated { misses: Box::new(|_, step| (1..200).contains(&step)), ..Stated::new(&skills, 0) };
    let run = agent(&skills, |acting| acting.timeout = 10).run(&mut world, 0).unwrap();
    assert!(run.success && world.is_won() && run.trace.steps >= 200, "{run:?}");
}

#[test]
fn exploring_tries_other_subgoals_and_the_journal_has_each_try() {
    let skills = shelf(SHELVED);
    let first_tries = |explore| {
        let first = |seed| {
            let (run, journal) = agent(&skills, |acting| acting.explore = explore)
                .run_with_journal(&mut Stated::new(&skills, 0), seed)
                .unwrap();
            assert!(run.success && journal.tries.len() == 8);
            journal.tries[0].0.to_string()
        };
        (0..40).map(first).collect::<BTreeSet<_>>().len()
    };
    assert_eq!([0.0, 1.0].map(first_tries), [1, 4]);
}

/// A rail of 25 metres. A state is a place in millimetres.
struct Rail;

impl Domain for Rail {
    type State = i32;
    type Subgoal = i32;

    fn status(&self, at: &i32) -> Status {
        if *at > 24_500 { Status::Goal } else { Status::Open }
    }

    fn subgoals(&self, _: &i32, _: Ask<i32>) -> Result<Subgoals<i32>, BoxError> {
        Ok(Subgoals::All(vec![1000]))
    }

    fn outcomes(&self, at: &i32, step: &i32, _: u64) -> Result<Outcomes<i32>, BoxError> {
        Ok(Outcomes::Certain(at + step))
    }
}

/// A cart that overshoots by a millimetre.
struct Cart(i32);

impl World for Cart {
    type Scene = i32;
    type Subgoal = i32;

    fn scene(&mut self) -> Result<i32, BoxError> {
        Ok(self.0)
    }

    fn observe(&mut self, _: &i32) -> Result<Observation, BoxError> {
        Ok(Observation::new("go", Vec::new()))
    }

    fn act(&mut self, _: &[f32]) -> Result<Status, BoxError> {
        self.0 += 1001;
        Ok(Status::Open)
    }
}

#[test]
fn replans_that_follow_progress_do_not_use_up_the_limit() {
    for budget in [3, 100] {
        let search = Search::new(Rail, Options::default()).unwrap();
        let planner = DomainPlanner::new(search, Uninformed, Limits::unlimited().budget(budget));
        let run = Agent::new(planner, Executor::new(Once).acting(Acting { replans: 2, ..Acting::default() }))
            .run(&mut Cart(0), 0)
            .unwrap();
        assert_eq!((run.stop, run.replans), (Stop::Goal, 24));
    }
}

#[test]
fn following_through_overrules_neither_a_limit_on_alarms_nor_a_gap_that_is_no_number() {
    struct Dawdler;
    impl Policy for Dawdler {
        fn draw(&mut self, _: &Observation, _: usize, _: u64) -> Result<Draws, BoxError> {
            Ok(Draws::new(vec![Chunk::new(vec![vec![0.0]; 64])], 0.0))
        }

        fn done(&mut self, _: &Observation) -> Result<f32, BoxError> {
            Ok(0.0)
        }
    }
    let attempt = |gap: f32, alarms: Option<usize>| {
        let acting = Acting { timeout: 40, alarms, ..Acting::default() };
        let mut executor = Executor::new(Dawdler).acting(acting).monitor(move |_: Check| Ok(gap));
        let mut trace = Trace::default();
        let ending = executor.carry_out(&mut Cart(0), &1, 0, &mut trace);
        (ending.unwrap(), trace.events.len())
    };
    assert_eq!(attempt(1.0, None), (Ending::Timeout, 2));
    assert_eq!(attempt(1.0, Some(5)), (Ending::AlarmLimit, 6));
    assert_eq!(attempt(f32::NAN, None), (Ending::Timeout, 9));
}

#[test]
fn options_are_refused_by_name() {
    let cases = [
        (r#"{"chunk": 0}"#, "`chunk`: invalid value"),
        (r#"{"retrys": 1}"#, "unknown field `retrys`"),
        (r#"{"explore": 2}"#, "`explore` is a share"),
        (r#"{"variants": 2}"#, "`variants` needs `verify`"),
        (r#"{"verify": "simulate", "draws": 2000}"#, "`draws` is from 1 to 1024"),
        (r#"{"verify": "contrastive"}"#, "needs a `verifier`"),
    ];
    for (options, cause) in cases {
        let acting = Acting::from_map(&serde_json::from_str(options).unwrap());
        let error = acting.and_then(|acting| Executor::with_acting(Once, acting, None).check()).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
    }
}

/// It always has a new place to try, and the world stays as it is.
struct Redrawing(u32);

impl Planner for Redrawing {
    type Scene = ();
    type Subgoal = u32;

    fn plan(&mut self, _: &(), _: &Bans<u32>) -> Result<Plan<u32, ()>, BoxError> {
        self.0 += 1;
        assert!(self.0 < 1000, "the episode does not end");
        Ok(Plan::new(1.0, vec![(self.0, None)]))
    }

    fn appraise(&mut self, _: &()) -> Result<Appraisal, BoxError> {
        Ok(Appraisal::new(1.0, 0.0))
    }

    fn status(&mut self, _: &()) -> Result<Status, BoxError> {
        Ok(Status::Open)
    }

    fn same(&self, _: &(), _: &()) -> bool {
        true
    }
}

struct Jammed;

impl World for Jammed {
    type Scene = ();
    type Subgoal = u32;

    fn scene(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn observe(&mut self, _: &u32) -> Result<Observation, BoxError> {
        Ok(Observation::new("any", Vec::new()))
    }

    fn act(&mut self, _: &[f32]) -> Result<Status, BoxError> {
        Ok(Status::Open)
    }
}

#[test]
fn an_episode_ends_though_every_idle_try_is_at_a_new_subgoal() {
    let executor = Executor::with_acting(Once, Acting::default(), None).thresholds(Thresholds::OFF);
    let run = Agent::new(Redrawing(0), executor).run(&mut Jammed, 0).unwrap();
    // Three tries and eight other ways are let off, and then the limit of 20 counts.
    assert_eq!((run.stop, run.replans), (Stop::ReplanLimit, 3 + 8 + 20));
}
