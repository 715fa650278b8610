//! A scenario of one's own, from training to an evaluation, a study, a profile and a replay.

#[allow(dead_code, reason = "its `main`")]
#[path = "../examples/doors.rs"]
mod doors;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use doors::Doors;
use subgoal::*;

static TRAINED: LazyLock<(FlowPolicy, Model)> = LazyLock::new(|| doors::train().unwrap());

fn blind() -> Config {
    Config { policy: Some(TRAINED.0.clone().into()), ..Config::default() }
}

fn learned() -> Config {
    Config { model: Some(TRAINED.1.clone()), ..blind() }
}

/// The doors under another version, which keep a list of the cases that are asked for. Their rule takes the wide door.
#[derive(Default)]
struct Watched {
    version: &'static str,
    cases: Mutex<Vec<Case>>,
}

impl Scenario for Watched {
    fn name(&self) -> String {
        Doors.name()
    }

    fn skills(&self) -> Skills {
        Doors.skills()
    }

    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError> {
        self.cases.lock().unwrap().push(*case);
        Doors.world(case)
    }

    fn version(&self) -> String {
        self.version.into()
    }

    fn rule(&self, scene: &Scene) -> Result<Vec<Fact>, BoxError> {
        let wide = scene.objects().iter().filter(|door| door.number("width") > Some(0.5));
        Ok(wide.map(|door| Fact::new("leave", [&*door.name])).collect())
    }
}

fn evaluate(trial: &Trial, episodes: usize) -> Results {
    trial.evaluate(episodes, None, &|_, _| Ok(())).unwrap()
}

#[test]
fn an_evaluation_gives_the_rate_and_how_true_the_predictions_were() {
    let [blind, learned] =
        [blind(), learned()].map(|it| evaluate(&Trial::new(Arc::new(Doors), it).unwrap(), 60));
    assert!((15..45).contains(&blind.rate().hits) && learned.rate().hits == 60, "{blind}\n{learned}");
    assert_eq!(blind.endings()["failed"], 60 - blind.rate().hits);
    assert!(learned.calibration().unwrap().error < 0.1, "{learned}");
    // The blind planner sees no risk, and its predictions come down to how it has fared.
    let [first, last] = [0, 59].map(|episode| blind.episodes[episode].predicted.unwrap());
    assert!(first == 1.0 && (last - blind.rate().hits as f64 / 60.0).abs() < 0.15, "{last} in {blind}");
    assert!(!learned.lead_over(&blind).is_noise());
}

#[test]
fn an_evaluation_goes_on_after_a_stop_and_refuses_the_folder_of_another() {
    let (folder, doors) = (tempfile::tempdir().unwrap(), Arc::new(Watched::default()));
    let trial = Trial::new(doors.clone(), blind()).unwrap().serial();
    let stop_at_3 =
        |number, _: &Outcome| if number == 3 { Err(Error::Setting("stop".into())) } else { Ok(()) };
    assert!(trial.evaluate(10, Some(folder.path()), &stop_at_3).is_err());
    let resumed = trial.evaluate(10, Some(folder.path()), &|_, _| Ok(())).unwrap();
    assert!(doors.cases.lock().unwrap().iter().map(|case| case.episode).eq(0..10));
    let wins = |results: &Results| results.episodes.iter().map(|it| it.success).collect::<Vec<_>>();
    assert_eq!(wins(&resumed), wins(&evaluate(&trial, 10)));

    let others = [
        (trial.clone().seed(1), "worlds"),
        (Trial::new(Arc::new(Watched { version: "2", ..Watched::default() }), blind()).unwrap(), "worlds"),
        (Trial::new(doors, learned()).unwrap(), "networks"),
        (trial.with(|config| config.budget = Some(5)).unwrap(), "settings"),
        (trial.with(|config| config.acting.timeout = 9).unwrap(), "settings"),
        (trial.clone().by_rule(), "parts"),
    ];
    for (other, what) in others {
        let error = other.evaluate(1, Some(folder.path()), &|_, _| Ok(())).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(&format!("other {what}")), "{error}");
    }
    let elsewhere = trial.with(|config| config.threads = Some(3)).unwrap();
    assert_eq!(
        elsewhere.evaluate(10, Some(folder.path()), &|_, _| Ok(())).unwrap().episodes,
        resumed.episodes
    );
}

#[test]
fn a_planner_of_ones_own_runs_in_the_loop_and_predicts_nothing() {
    let trial = Trial::new(Arc::new(Watched::default()), blind()).unwrap();
    let results = evaluate(&trial.clone().by_rule(), 20);
    assert_eq!((results.rate().hits, results.calibration()), (20, None));

    let run = |plan: &'static [&'static str]| {
        let planner = |_: &Scene, _| Ok(plan.iter().map(|step| Fact::parse(step, "").unwrap()).collect());
        trial.agent().clone().with_planner(planner).run(&mut Doors.world(&trial.case(0)).unwrap(), 0)
    };
    assert_eq!(run(&[]).unwrap().stop, policies::Stop::NoPlan);
    for (plan, cause) in
        [(&["(leave lift)"], "no object `lift`"), (&["(leave left right)"], "takes 2 arguments")]
    {
        let error = run(plan).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn scenarios_take_turns_to_improve_a_model() {
    let (folder, both) = (tempfile::tempdir().unwrap(), [(); 2].map(|()| Arc::new(Watched::default())));
    let mixture = Mixture::new(vec![both[0].clone(), both[1].clone()]).unwrap();
    let trial = Trial::new(Arc::new(mixture), learned().for_improving()).unwrap();
    let improving = Improving::new(1, 10).training(Training::default().steps(5));
    assert_eq!(trial.improve(improving, folder.path(), &|_| {}, &|_| {}).unwrap().1.len(), 2);
    for scenario in both {
        let cases = scenario.cases.lock().unwrap();
        let mut logged: Vec<_> =
            cases.iter().filter(|it| it.purpose == Purpose::Log).map(|it| it.episode).collect();
        logged.sort_unstable();
        assert_eq!(logged, [5, 6, 7, 8, 9]);
    }
    assert!(Mixture::new(Vec::new()).is_err());
}

#[test]
fn threads_bound_the_work() {
    let most = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&most);
    let scorer = move |task: Arc<Task>| {
        let (seen, mut heuristic) = (Arc::clone(&seen), graph::Heuristic::new(task));
        let evaluate = move |leaves: &[engine::Leaf<_, _>]| {
            seen.fetch_max(rayon::current_num_threads(), Ordering::Relaxed);
            engine::Evaluator::evaluate(&mut heuristic, leaves)
        };
        Ok::<_, BoxError>(Box::new(evaluate) as graph::TaskEvaluator)
    };
    let config = Config { scorer: Some(Arc::new(scorer)), threads: Some(61), ..blind() };
    let mut world = Doors.world(&Case::new(Purpose::Test, 0, 0)).unwrap();
    Planner::new(Doors.skills(), &world.scene().unwrap(), config.clone()).unwrap().plan().unwrap();
    assert_eq!(most.swap(0, Ordering::Relaxed), 61);
    Agent::new(Doors.skills(), config).unwrap().run(&mut world, 0).unwrap();
    assert!(most.load(Ordering::Relaxed) >= 61);
}

const SPEC: &str = r#"episodes = 30
widths = [1, 2]
tasks = [{ world = "doors", policy = "policy" }]
variants = [{ name = "blind" }, { name = "learned", model = "model", retries = 1 }, { name = "rule", search = "rule" }]"#;

#[test]
fn it_goes_through_a_study_a_profile_and_a_replay() {
    let scratch = tempfile::tempdir().unwrap();
    let path = |name: &str| scratch.path().join(name);
    TRAINED.0.save(&path("policy")).unwrap();
    TRAINED.1.save(&path("model")).unwrap();

    std::fs::write(path("spec.toml"), SPEC).unwrap();
    let open = |version| {
        Study::open_with(
            &path("spec.toml"),
            &path("out"),
            &[Arc::new(Watched { version, ..Watched::default() })],
        )
    };
    let study = open("1").unwrap();
    study.run(&study.missing().unwrap(), &|_| {}).unwrap();
    study.report().unwrap();
    let mut table = csv::Reader::from_path(path("out/results.csv")).unwrap();
    let column = table.headers().unwrap().iter().position(|name| name == "successes").unwrap();
    let wins: Vec<u32> = table.records().map(|row| row.unwrap()[column].parse().unwrap()).collect();
    assert!(wins[0] < 23 && wins[1] < 23 && wins[2..] == [30, 30, 30], "{wins:?}");
    assert!(study.missing().unwrap().is_empty());
    assert_eq!(open("2").unwrap().missing().unwrap().len(), 5);
    let unknown = Study::open(&path("spec.toml"), &path("out")).err().unwrap();
    assert!(unknown.to_string().contains("spec.toml:3: unknown world `doors`"));

    let profiling = Profiling::new(learned()).widths(vec![Width::Fixed(2)]).repeats(3);
    let tasks = profiling.tasks_of(&Doors, Split::Seen).unwrap();
    assert_eq!(profiling.run(&tasks, &|_| {}).unwrap().rows[0].kept, 2.0);

    let recording = Recording::of(&Trial::new(Arc::new(Doors), learned()).unwrap(), 0, 10).unwrap();
    assert!(recording.run.success && episode_page("Doors", &recording).contains("the-cart"));

    // As files, the same task is won by any door, so the study must say that its rates mean nothing.
    let task = "(define (domain doors) (:predicates (outside)) (:action leave :parameters (?door) :effect (outside)))
        (define (problem p) (:objects left) (:goal (outside)))";
    std::fs::write(path("doors.pddl"), task).unwrap();
    std::fs::write(
        path("files.toml"),
        "episodes = 2\ntasks = [{ files = [\"doors.pddl\"], model = \"model\" }]",
    )
    .unwrap();
    let study = Study::open(&path("files.toml"), &path("files")).unwrap();
    study.run(&[0], &|_| {}).unwrap();
    let findings = study.report().unwrap().concat();
    let page = std::fs::read_to_string(path("files/report.html")).unwrap();
    for text in [study.warnings().pop_first().unwrap(), findings, page] {
        assert!(text.contains("are not those of a real world"));
    }
}
