//! Subgoals with control values: the built-in sampler, and the user's sampler and simulator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{BoxError, Limits, Options, Status, Stop, Width};
use subgoal_graph::*;

/// Books stand side by side on a shelf, which they fill exactly.
const SHELF: &str = "(define (domain shelf) (:predicates (stands ?b)) (:functions (x ?b) (width ?b))
  (:action shelve :parameters (?b) :control (?x - number)
    :precondition (and (not (stands ?b)) (>= ?x 0) (<= (+ ?x (width ?b)) 20)
      (forall (?o) (imply (stands ?o) (or (<= (+ ?x (width ?b)) (x ?o)) (>= ?x (+ (x ?o) (width ?o)))))))
    :effect (and (stands ?b) (assign (x ?b) ?x))))
  (define (problem full) (:objects a b c d e)
    (:init (= (width a) 2.5) (= (width b) 7) (= (width c) 3) (= (width d) 6.25) (= (width e) 1.25))
    (:goal (forall (?b) (stands ?b))))";

/// One throw, with no upper bound on its speed.
const THROW: &str = "(define (domain throw) (:predicates (ready)) (:functions (x))
  (:action throw :control (?v) :precondition (and (ready) (> ?v 0)) :effect (and (not (ready)) (assign (x) ?v))))
  (define (problem p) (:init (ready) (= (x) 0)) (:goal (and (>= (x) 4) (<= (x) 6))))";

fn read(text: &str) -> (Skills, Scene) {
    (Skills::from_pddl(text, "task").unwrap(), Scene::from_pddl(text, "task").unwrap())
}

fn search(skills: Skills, scene: &Scene, options: Options) -> SceneSearch {
    SceneSearch::new(skills, scene, Arc::new(HeuristicScorer), options, &Loading::default()).unwrap()
}

fn plan(text: &str, options: Options, budget: u64) -> Result<Decision, SearchError> {
    let (skills, scene) = read(text);
    search(skills, &scene, options).plan(&Limits::unlimited().budget(budget))
}

fn fact(text: &str) -> Fact {
    Fact::parse(text, "a fact").unwrap()
}

/// The values that end a subgoal's text.
fn values(subgoal: &str) -> Vec<f64> {
    fact(subgoal).arguments.iter().filter_map(|word| word.parse().ok()).collect()
}

/// 200 draws of two controls under `condition`.
fn draws(condition: &str) -> Vec<[f64; 2]> {
    let (skills, scene) = read(&format!(
        "(define (domain d) (:predicates (won)) (:action go :control (?x ?y) :precondition (and {condition}) :effect (won)))
         (define (problem p) (:goal (won)))"
    ));
    let task = Task::new(skills, &scene).unwrap();
    task.draw(task.start(), 200, 0)
        .unwrap()
        .into_iter()
        .map(|it| task.control(it).try_into().unwrap())
        .collect()
}

#[test]
fn draws_pass_the_precondition_and_come_to_its_tight_places() {
    let square = "(>= ?x 0) (<= ?x 1) (>= ?y 0) (<= ?y 1)";
    let triangle = draws("(>= ?x 0) (>= ?y 0) (<= (+ ?x (* 2 ?y)) 1)");
    assert!(
        triangle.len() == 200 && triangle.iter().all(|&[x, y]| x >= 0.0 && y >= 0.0 && x + 2.0 * y <= 1.0)
    );
    assert!([[0.0, 0.0], [1.0, 0.0], [0.0, 0.5]].iter().all(|corner| triangle.contains(corner)));

    let ring = draws("(<= (+ (* ?x ?x) (* ?y ?y)) 1) (> (+ (* ?x ?x) (* ?y ?y)) 0.9999)");
    assert!(ring.len() == 200 && ring.iter().all(|&[x, y]| (0.9999..1.0 + 2e-12).contains(&(x * x + y * y))));

    let line = draws(&format!("{square} (= (+ ?x ?y) 0.7)"));
    assert!(line.len() > 50 && line.iter().all(|&[x, y]| (x + y - 0.7).abs() < 2e-12));

    let curve = draws(&format!("{square} (> (* ?x ?x ?x) ?y) (< (/ (* ?x ?x ?x) (+ ?y 0.001)) 1)"));
    assert!(curve.len() > 50 && curve.iter().all(|&[x, y]| x * x * x > y && x * x * x / (y + 0.001) < 1.0));

    let mut islands = draws("(or (and (= ?x 3) (= ?y 4)) (and (= ?x -1) (= ?y 0.1)))");
    islands.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert_eq!(islands, [[-1.0, 0.1], [3.0, 4.0]]);
}

#[test]
fn the_crossing_of_two_thin_slanted_bands_is_found_under_every_seed() {
    let (skills, scene) = read(
        "(define (domain d) (:predicates (won)) (:action go :control (?x ?y) :effect (won)
           :precondition (and (>= ?x 0) (<= ?x 10) (>= ?y 0) (<= ?y 10)
             (>= (+ ?x ?y) 9.99) (<= (+ ?x ?y) 10.01) (>= (- ?x ?y) 2.99) (<= (- ?x ?y) 3.01))))
         (define (problem p) (:goal (won)))",
    );
    let task = Task::new(skills, &scene).unwrap();
    assert!((0..200).all(|seed| task.draw(task.start(), 1, seed).unwrap().len() == 1));
}

#[test]
fn a_shelf_is_filled_exactly_and_the_same_on_any_number_of_threads() {
    let plans = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| plan(SHELF, Options::default(), 2000)).unwrap()
    });
    let Decision { answer, control, changes, .. } = &plans[0];
    assert_eq!((answer.stop, answer.value, &answer.plan), (Stop::Proved, 1.0, &plans[1].answer.plan));
    assert_eq!(*control, values(&answer.plan[0]));
    assert_eq!(changes[0].numbers.values().collect::<Vec<_>>(), [&control[0]]);

    let (_, scene) = read(SHELF);
    let width = |step: &Call| scene.number(&Fact::new("width", [&*fact(step).arguments[0]])).unwrap();
    let mut books: Vec<_> = answer.plan.iter().map(|step| (values(step)[0], width(step))).collect();
    books.sort_by(|a, b| a.0.total_cmp(&b.0));
    assert_eq!(books.iter().try_fold(0.0, |end, &(x, width)| (x == end).then_some(x + width)), Some(20.0));
}

#[test]
fn the_width_counts_draws_and_finding_none_proves_nothing() {
    for width in [1, 7, 40] {
        let answer = plan(SHELF, Options::default().width(Width::Fixed(width)), 1).unwrap().answer;
        assert_eq!((answer.candidates.len(), answer.upper), (width, 1.0));
    }
    let crowded = SHELF.replace("(width e) 1.25", "(width e) 1.5");
    let answer = plan(&crowded, Options::default(), 3000).unwrap().answer;
    assert_eq!((answer.status, answer.lower, answer.upper), (Status::Open, 0.0, 1.0));
    assert!(answer.candidates.len() > 4, "`auto` draws more as the visits grow");

    let error = plan(SHELF, Options::default().width(Width::Fixed(65_537)), 1).unwrap_err().to_string();
    assert!(error.ends_with("task:2: past the limit of 65536 subgoals drawn at once"), "{error}");
}

#[test]
fn draws_aim_at_what_comes_later() {
    let reach = "(define (domain reach) (:predicates (held) (placed)) (:functions (base) (x))
      (:action drive :control (?to) :precondition (and (>= ?to 0) (<= ?to 10000)) :effect (assign (base) ?to))
      (:action pick :control (?g) :precondition (and (>= ?g 0) (<= ?g 1) (<= (* (- (+ (x) ?g) (base)) (- (+ (x) ?g) (base))) 1))
        :effect (held))
      (:action put :control (?x) :precondition (and (held) (<= (- ?x (base)) 1) (<= (- (base) ?x) 1))
        :effect (and (not (held)) (placed) (assign (x) ?x))))
      (define (problem p) (:init (= (base) 0) (= (x) 3141)) (:goal (and (placed) (= (x) 7777.5))))";
    let answer = plan(reach, Options::default(), 300).unwrap().answer;
    assert_eq!(answer.plan.last().map(|step| &**step), Some("(put 7777.5)"), "{answer:?}");
}

#[test]
fn a_search_leaves_a_local_minimum() {
    let walled = "(define (domain walk) (:functions (x) (y))
      (:action step :control (?dx ?dy)
        :precondition (and (<= (+ (* ?dx ?dx) (* ?dy ?dy)) 1) (or (<= (+ (x) ?dx) 3) (>= (+ (x) ?dx) 5) (>= (+ (y) ?dy) 5))
          (>= (+ (y) ?dy) 0))
        :effect (and (increase (x) ?dx) (increase (y) ?dy))))
      (define (problem p) (:init (= (x) 0) (= (y) 0)) (:goal (and (>= (x) 6) (<= (y) 0.5))))";
    assert!(plan(walled, Options::default(), 10_000).unwrap().answer.plan_complete);
}

#[test]
fn a_plan_is_mended_to_suit_the_real_numbers() {
    let (skills, scene) = read(SHELF);
    let mut scene = scene.with_numbers([(fact("(x b)"), 0.25)]);
    scene.add_fact(fact("(stands b)"));
    let task = Task::new(skills, &scene).unwrap();
    let mend = |call: &str| task.mend(task.start(), &fact(call)).map(|it| task.name(it));
    assert_eq!(mend("(shelve c 9)").as_deref(), Some("(shelve c 9)"));
    assert_eq!(mend("(shelve c 7)").as_deref(), Some("(shelve c 7.25)"));
    assert_eq!([mend("(shelve b 9)"), mend("(shelve c)"), mend("(shelve c nan)")], [None, None, None]);
}

type Rows = Result<Option<Vec<Vec<f64>>>, BoxError>;

fn speeds(_: &Scene, _: &Fact, count: usize, seed: u64) -> Rows {
    let mut rng = Pcg64Mcg::seed_from_u64(seed);
    Ok(Some((0..count).map(|_| vec![rng.random_range(-2.0..5.0)]).collect()))
}

#[test]
fn a_control_with_no_bounds_needs_a_sampler_whose_rows_are_checked() {
    let (skills, scene) = read(THROW);
    let cause = "task:2: the control `?v` of (throw) has no bounds";
    assert!(plan(THROW, Options::default(), 10).unwrap_err().to_string().contains(cause));
    assert!(
        Summary::of(&Task::new(skills.clone(), &scene).unwrap()).warnings[0].to_string().starts_with(cause)
    );

    let with =
        |skills: Skills| search(skills, &scene, Options::default()).plan(&Limits::unlimited().budget(100));
    let decision = with(skills.clone().with_sampler(speeds)).unwrap();
    assert!(
        decision.answer.value == 1.0
            && decision.answer.candidates.iter().all(|it| values(&it.subgoal)[0] > 0.0)
    );
    type Case = (fn() -> Rows, &'static str);
    let cases: [Case; 4] = [
        (|| Ok(Some(vec![vec![f64::NAN]])), "the sampler, for (throw): it gave NaN"),
        (|| Ok(Some(vec![vec![1.0, 2.0]])), "the sampler, for (throw): a row has 2 values"),
        (|| Err("no camera".into()), "the sampler, for (throw): no camera"),
        (|| Ok(None), cause),
    ];
    for (rows, cause) in cases {
        let error = with(skills.clone().with_sampler(move |_: &Scene, _: &Fact, _, _| rows()))
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
}

/// The ball flies twice as far as the skill says, give or take `scatter`, and is lost beyond 7.
struct Flight {
    scatter: f64,
    calls: Arc<AtomicU64>,
}

impl Simulator for Flight {
    fn simulate(
        &self,
        Simulation { scene, control, seed, .. }: &Simulation,
    ) -> Result<Option<Scene>, BoxError> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        let x = 2.0 * control[0] + self.scatter * Pcg64Mcg::seed_from_u64(*seed).random_range(-1.0..1.0);
        let mut scene = scene.clone().with_numbers([(fact("(x)"), x)]);
        scene.remove_fact(&fact("(ready)"));
        Ok((x <= 7.0).then_some(scene))
    }

    fn is_noisy(&self) -> bool {
        self.scatter > 0.0
    }
}

#[test]
fn a_simulator_replaces_the_effects_and_its_calls_are_counted_and_limited() {
    let (skills, scene) = read(THROW);
    let run = |scatter: f64, most: u64| {
        let calls = Arc::new(AtomicU64::new(0));
        let skills =
            skills.clone().with_sampler(speeds).with_simulator(Flight { scatter, calls: Arc::clone(&calls) });
        let decision =
            search(skills, &scene, Options::default()).plan(&Limits::unlimited().simulations(most)).unwrap();
        assert_eq!(decision.answer.stats.simulations, calls.load(Ordering::Relaxed));
        decision
    };
    let exact = run(0.0, 500);
    assert!(exact.answer.stop == Stop::Proved && (2.0..=3.0).contains(&exact.control[0]), "{exact:?}");
    for most in [0, 1, 5, 3000] {
        let Decision { answer, control, .. } = run(1.25, most);
        assert_eq!((answer.stop, answer.stats.simulations), (Stop::Simulations, most));
        assert!(answer.subgoal.is_some());
        if most == 3000 {
            assert!(
                (control[0] - 2.5).abs() < 0.25 && (answer.value - 0.8).abs() < 0.12 && !answer.certified,
                "{answer:?}"
            );
        }
    }
}

#[test]
fn a_cancel_is_heeded_between_the_first_calls_of_a_simulator() {
    let ((skills, scene), cancel) = (read(THROW), subgoal_engine::Cancel::new());
    let limits = Limits::unlimited().cancel(cancel.clone());
    let simulator = move |it: &Simulation| {
        cancel.cancel();
        Ok::<_, BoxError>(Some(it.scene.clone()))
    };
    let skills = skills.with_sampler(speeds).with_simulator(simulator);
    let answer = search(skills, &scene, Options::default()).plan(&limits).unwrap().answer;
    assert!(
        answer.stop == Stop::Cancelled && answer.stats.simulations == 1 && answer.subgoal.is_some(),
        "{answer:?}"
    );
}

#[test]
fn a_bad_scene_from_a_simulator_names_it() {
    let (skills, scene) = read(THROW);
    type Case = (fn(Scene) -> Scene, &'static str);
    let cases: [Case; 2] = [
        (|scene| scene.with_numbers([(fact("(x)"), f64::NAN)]), "it gave NaN for (x)"),
        (
            |mut scene| {
                scene.add_object(Object::new("bird", "object"));
                scene
            },
            "its scene must have the same objects",
        ),
    ];
    for (spoil, cause) in cases {
        let simulator = move |it: &Simulation| Ok::<_, BoxError>(Some(spoil(it.scene.clone())));
        let skills = skills.clone().with_sampler(speeds).with_simulator(simulator);
        let error =
            search(skills, &scene, Options::default()).plan(&Limits::default()).unwrap_err().to_string();
        assert!(error.contains("the simulator, for (throw ") && error.contains(cause), "{error}");
    }
}

#[test]
fn a_search_leaves_a_plateau_that_only_the_simulator_knows_of() {
    // Toys can be shifted about for ever, and all the while the door looks one step away. But it is bolted, and going
    // to the bolt undoes a part of the goal.
    let text = "(define (domain door) (:predicates (open) (bolted) (home)) (:functions (x ?t))
      (:action shift :parameters (?t) :control (?x - number)
        :precondition (and (home) (>= ?x 0) (<= ?x 1)) :effect (assign (x ?t) ?x))
      (:action push :precondition (home) :effect (open))
      (:action leave :precondition (home) :effect (not (home)))
      (:action unbolt :precondition (not (home)) :effect (and (home) (not (bolted)))))
      (define (problem p) (:objects a b c d)
        (:init (home) (bolted) (= (x a) 0) (= (x b) 0) (= (x c) 0) (= (x d) 0)) (:goal (and (open) (home))))";
    let (skills, scene) = read(text);
    let simulator = |it: &Simulation| {
        let mut scene = it.scene.clone();
        match it.subgoal.predicate.as_str() {
            "shift" => {
                let toy = fact(&format!("(x {})", it.subgoal.arguments[0]));
                scene = scene.with_numbers([(toy, it.control[0])]);
            }
            "push" if scene.facts().any(|known| *known == fact("(bolted)")) => return Ok(None),
            "push" => scene.add_fact(fact("(open)")),
            "leave" => scene.remove_fact(&fact("(home)")),
            _ => {
                scene.add_fact(fact("(home)"));
                scene.remove_fact(&fact("(bolted)"));
            }
        }
        Ok::<_, BoxError>(Some(scene))
    };
    let mut search = search(skills.with_simulator(Exact(simulator)), &scene, Options::default());
    let answer = search.plan(&Limits::unlimited().budget(100)).unwrap().answer;
    assert_eq!(answer.stop, Stop::Proved, "{answer:?}");
}

struct Exact<F>(F);

impl<F: Fn(&Simulation) -> Result<Option<Scene>, BoxError> + Send + Sync> Simulator for Exact<F> {
    fn simulate(&self, simulation: &Simulation) -> Result<Option<Scene>, BoxError> {
        self.0(simulation)
    }

    fn is_noisy(&self) -> bool {
        false
    }
}
