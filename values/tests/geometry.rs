//! Learning where to put things, from a careless log of a world that only this file knows.

use std::sync::{Arc, LazyLock};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use subgoal_engine::{Answer, Limits, Options, Width};
use subgoal_graph::{Call, Fact, Loading, Numbers, Object, Scene, SceneSearch, Skills};
use subgoal_values::*;

/// Jars stand on a shelf by their middles. They must not overlap, and that is all that the skills know.
const SHELF: &str = "(define (domain shelf) (:types jar) (:predicates (stands ?j - jar))
    (:functions (middle ?j - jar) (girth ?j - jar))
    (:action shelve :parameters (?j - jar) :control (?at - number)
      :precondition (and (not (stands ?j)) (>= ?at (/ (girth ?j) 2)) (<= ?at (- 100 (/ (girth ?j) 2)))
        (forall (?o - jar) (imply (stands ?o)
          (or (>= (- ?at (middle ?o)) (/ (+ (girth ?j) (girth ?o)) 2))
              (>= (- (middle ?o) ?at) (/ (+ (girth ?j) (girth ?o)) 2))))))
      :effect (and (stands ?j) (assign (middle ?j) ?at))))";

fn skills() -> Skills {
    Skills::from_pddl(SHELF, "shelf").unwrap()
}

fn scene(girths: &[f64]) -> Scene {
    let mut scene = Scene::default();
    for (number, &girth) in girths.iter().enumerate() {
        scene.add_object(
            Object::new(&format!("j{number}"), "jar").with("girth", [girth]).with("middle", [-100.0]),
        );
    }
    scene.set_goal("(forall (?j - jar) (stands ?j))").unwrap();
    scene
}

/// A jar that comes within about 3 of another knocks it over. `standing` has middles and girths.
fn survival(standing: &[[f64; 2]], [middle, girth]: [f64; 2]) -> f64 {
    let gaps = standing.iter().map(|other| (other[0] - middle).abs() - (other[1] + girth) / 2.0);
    gaps.map(|gap| 1.0 / (1.0 + (-2.0 * (gap - 2.0)).exp())).product()
}

/// Jars go anywhere that they fit, and end up a little off.
fn careless(rng: &mut Pcg64Mcg) -> Episode {
    let girths: Vec<f64> = (0..rng.random_range(3..=5)).map(|_| rng.random_range(9.0..19.0)).collect();
    let (mut standing, mut steps, mut facts) = (Vec::<[f64; 2]>::new(), Vec::new(), Vec::new());
    let mut numbers: Numbers =
        (0..girths.len()).map(|it| (Fact::new("middle", [&*format!("j{it}")]), -100.0)).collect();
    for (number, &girth) in girths.iter().enumerate() {
        let fits = |at: &f64| standing.iter().all(|other| (other[0] - at).abs() > (other[1] + girth) / 2.0);
        let places: Vec<f64> =
            (0..50).map(|_| rng.random_range(girth / 2.0..100.0 - girth / 2.0)).filter(fits).collect();
        let Some(&at) = places.choose(rng) else {
            return Episode::new("shelf", scene(&girths), steps, End::DeadEnd);
        };
        let (name, lands) = (format!("j{number}"), at + rng.random_range(-0.1..0.1));
        facts.push(Fact::new("stands", [&*name]));
        numbers.insert(Fact::new("middle", [&*name]), lands);
        steps.push(
            Step::to_facts(Fact::new("shelve", [&*name, &at.to_string()]), facts.clone())
                .with_numbers(numbers.clone()),
        );
        if !rng.random_bool(survival(&standing, [at, girth])) {
            return Episode::new("shelf", scene(&girths), steps, End::Failure);
        }
        standing.push([lands, girth]);
    }
    Episode::new("shelf", scene(&girths), steps, End::Goal)
}

fn log(count: usize) -> Vec<Episode> {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    (0..count).map(|_| careless(rng)).collect()
}

static TRAINED: LazyLock<(Model, Report)> = LazyLock::new(|| {
    train(&skills(), &log(2500), &Training::default().steps(900).budget(30_000), &|_| {}).unwrap()
});

fn planner(model: &Model, girths: &[f64], width: usize) -> SceneSearch {
    let options = Options::default().width(Width::Fixed(width)).batch(4);
    SceneSearch::new(skills(), &scene(girths), Arc::new(model.clone()), options, &Loading::default()).unwrap()
}

fn decide(planner: &mut SceneSearch) -> Answer<Call> {
    planner.plan(&Limits::unlimited().budget(60)).unwrap().answer
}

/// The true chance that a robot which asks before each jar gets them all onto the shelf, and the first answer's value.
fn play(model: &Model, girths: &[f64], width: usize) -> (f64, f64) {
    let (mut planner, mut scene) = (planner(model, girths, width), scene(girths));
    let (mut standing, mut chance, mut predicted) = (Vec::new(), 1.0, None);
    while standing.len() < girths.len() {
        let answer = decide(&mut planner);
        let predicted = *predicted.get_or_insert(answer.value);
        let Some(subgoal) = answer.subgoal else { return (0.0, predicted) };
        let [name, at] = &Fact::parse(&subgoal, "plan").unwrap().arguments[..] else { panic!("{subgoal}") };
        let jar = [at.parse().unwrap(), girths[name[1..].parse::<usize>().unwrap()]];
        chance *= survival(&standing, jar);
        standing.push(jar);
        scene = scene.with_numbers([(Fact::new("middle", [&**name]), jar[0])]);
        scene.add_fact(Fact::new("stands", [&**name]));
        planner.observe_scene(scene.clone(), &Loading::default()).unwrap();
    }
    (chance, predicted.unwrap())
}

#[test]
fn width_pays_on_fuller_shelves_than_any_in_the_log_and_the_value_is_true() {
    let (model, report) = &*TRAINED;
    let failure = report.failure.unwrap();
    assert!(report.learned_risk && failure.error < 0.6 * failure.constant_error, "{report:?}");

    let rng = &mut Pcg64Mcg::seed_from_u64(1);
    let shelves: Vec<Vec<f64>> =
        (0..40).map(|_| (0..6).map(|_| rng.random_range(10.5..14.5)).collect()).collect();
    let [narrow, wide] = [1, 16].map(|width| {
        let played: Vec<_> = shelves.par_iter().map(|girths| play(model, girths, width)).collect();
        played.into_iter().fold((0.0, 0.0), |mean, one| (mean.0 + one.0 / 40.0, mean.1 + one.1 / 40.0))
    });
    println!("truth and prediction: {narrow:?} and {wide:?}");
    assert!(
        wide.0 > 0.75 && wide.0 > narrow.0 + 0.05 && (wide.0 - wide.1).abs() < 0.12,
        "{narrow:?} and {wide:?}"
    );
}

#[test]
fn a_model_with_geometry_is_stored_whole_and_refuses_other_controls() {
    let (model, folder) = (&TRAINED.0, tempfile::tempdir().unwrap());
    model.save(folder.path()).unwrap();
    let loaded = Model::load(folder.path(), Device::Cpu).unwrap();
    let [before, after] = [model, &loaded].map(|model| decide(&mut planner(model, &[12.0; 5], 8)));
    assert_eq!((before.value, before.plan), (after.value, after.plan));

    let other =
        Skills::from_pddl(&SHELF.replace("(?at - number)", "(?at ?speed - number)"), "shelf").unwrap();
    assert!(model.check(&other).unwrap_err().to_string().ends_with("their controls differ"));
}

#[test]
fn expert_iteration_gives_the_same_model_on_any_number_of_threads() {
    let [one, three] = [1, 3].map(|threads| {
        let training = || train(&skills(), &log(60), &Training::default().steps(24).budget(2000), &|_| {});
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(training).unwrap().0.fingerprint()
    });
    assert_eq!(one, three);
}

#[test]
fn a_control_with_no_bounds_is_learned_from_the_log_alone() {
    let unbounded = SHELF.replace("(<= ?at (- 100 (/ (girth ?j) 2)))", "");
    let skills = Skills::from_pddl(&unbounded, "shelf").unwrap();
    let failure =
        train(&skills, &log(800), &Training::default().steps(200), &|_| {}).unwrap().1.failure.unwrap();
    assert!(failure.error < 0.8 * failure.constant_error, "{failure:?}");
}

#[test]
fn a_step_that_lacks_a_number_is_refused_with_that_number_named() {
    let mut lacking = scene(&[10.0]);
    lacking.add_object(Object::new("j1", "jar").with("middle", [-100.0]));
    let step = Step::to_facts(Fact::new("shelve", ["j1", "50"]), Vec::new());
    let log = [Episode::new("shelf", lacking, vec![step], End::Failure)];
    let error = train(&skills(), &log, &Training::default().steps(1), &|_| {}).unwrap_err().to_string();
    assert!(error.contains("is not applicable") && error.contains("(girth j1) has no value"), "{error}");
}
