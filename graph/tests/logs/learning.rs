use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_graph::*;

use crate::world::*;

fn learn(episodes: &[Episode]) -> Skills {
    train_skills(episodes, None).unwrap().skills
}

/// Plans `large` with `learned` skills, and holds the plan and its value against the true ones.
fn assert_plans_as(true_skills: &str, learned: &Skills, large: &Scene, slack: f64) {
    let (ours, best) = (plan(learned, large), plan(&skills(true_skills), large));
    assert!(holds_in(true_skills, large, &ours), "{:?} from {}", ours.plan, learned.pddl());
    assert!(
        (ours.value - best.value).abs() <= slack,
        "{} and not {} from {}",
        ours.value,
        best.value,
        learned.pddl()
    );
}

#[test]
fn a_careless_log_gives_the_skills_with_their_risk_and_their_evidence() {
    let learned = train_skills(&kitchen_log(0), None).unwrap();
    let text = flat(&learned.skills);
    assert!(text.contains(":precondition (and (hand-free) (down ?cup) (not (hot ?cup)))"), "{text}");
    assert!(text.contains("(when (wet ?cup) (probabilistic 0.5"), "{text}");
    assert!(learned.skills.pddl().contains("failed where (not (wet ?cup))."));
    assert_eq!(learned.audit.lines(|it| it.fault != Fault::UnmetCondition), [""; 0]);
    assert_plans_as(KITCHEN, &learned.skills, &kitchen(4), 0.07);
    assert!(learned.skills.is_learned() && !plan(&learned.skills, &kitchen(1)).certified);
    assert!(check_log(&learned.skills, &kitchen_log(1)).unwrap().lines(|it| it.contradicts).is_empty());
}

#[test]
fn the_text_is_the_same_on_any_number_of_threads() {
    let (log, pool) =
        (kitchen_log(0), |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    assert_eq!(pool(1).install(|| learn(&log)).pddl(), pool(3).install(|| learn(&log)).pddl());
}

#[test]
fn failures_need_no_last_scene_and_no_failure_set() {
    let mut log = kitchen_log(0);
    log.iter_mut()
        .filter(|it| it.end == End::Failure)
        .for_each(|it| it.steps.last_mut().unwrap().scene = None);
    assert_plans_as(KITCHEN, &learn(&log), &kitchen(4), 0.07);

    each_scene(&mut log, |scene| {
        let json = serde_json::json!(scene).to_string().replace("(not (shards))", "(and)");
        *scene = Scene::from_json(&json, "scene").unwrap();
    });
    let (learned, hot) =
        (learn(&log), problem("(:objects mug - cup) (:init (held mug) (clean mug)) (:goal (shelved mug))"));
    assert!((plan(&learned, &hot).value - 0.95).abs() < 0.03, "{}", learned.pddl());
    assert_eq!(plan(&learned.without_unexplained_failures().unwrap(), &hot).value, 1.0);
}

#[test]
fn a_detector_may_miss_facts_and_make_some_up() {
    for (misses, false_alarms) in [(0.02, 0.0), (0.0, 0.01), (0.01, 0.01)] {
        let (mut log, mut rng) = (kitchen_log(0), Pcg64Mcg::seed_from_u64(0));
        each_scene(&mut log, |scene| {
            let missed: Vec<_> = scene.facts().filter(|_| rng.random_bool(misses)).cloned().collect();
            missed.iter().for_each(|it| scene.remove_fact(it));
            let cups: Vec<_> =
                scene.objects().iter().filter(|_| rng.random_bool(false_alarms)).cloned().collect();
            cups.iter().for_each(|it| scene.add_fact(Fact::new("shelved", [&*it.name])));
        });
        let learned = train_skills(&log, None).unwrap();
        assert!((learned.audit.miss_rate - misses).abs() <= 0.3 * misses + 0.001, "{}", learned.audit);
        assert_plans_as(KITCHEN, &learned.skills, &kitchen(4), 0.07);
        assert_eq!(check_log(&skills(KITCHEN), &log).unwrap().lines(|it| it.contradicts), [""; 0]);
    }
}

#[test]
fn misses_in_short_episodes_with_many_fixed_facts_make_no_rule() {
    let domain = "(define (domain d) (:predicates (at ?p) (road ?p ?q))
        (:action go :parameters (?p ?q) :precondition (and (at ?p) (road ?p ?q)) :effect (and (not (at ?p)) (at ?q))))";
    let road = |from: usize, to: usize| format!("(road p{from} p{to}) (road p{to} p{from})");
    let roads: String = (0..16).flat_map(|it| [1, 3, 7].map(|on| road(it, (it + on) % 16))).collect();
    let places: String = (0..16).map(|it| format!("p{it} ")).collect();
    let trip = |it: usize| {
        problem(&format!("(:objects {places}) (:init (at p{it}) {roads}) (:goal (at p{}))", (it + 2) % 16))
    };
    let (mut log, mut rng) =
        (play(domain, &Vec::from_iter((0..16).map(trip)), 400, 0), Pcg64Mcg::seed_from_u64(0));
    for episode in log.iter_mut().filter(|it| it.steps.len() > 2) {
        episode.steps.truncate(2);
        episode.end = End::Cutoff;
    }
    each_scene(&mut log, |scene| {
        let missed: Vec<_> = scene.facts().filter(|_| rng.random_bool(0.01)).cloned().collect();
        missed.iter().for_each(|it| scene.remove_fact(it));
    });
    let learned = train_skills(&log, None).unwrap();
    assert!((learned.audit.miss_rate - 0.01).abs() < 0.0015, "{}", learned.audit);
    assert!(!learned.skills.changes("road"), "{}", learned.skills.pddl());
}

#[test]
fn a_few_tries_never_give_certainty() {
    let domain = "(define (domain d) (:predicates (lit)) (:action light :effect (lit)))";
    let scene = [problem("(:objects lamp) (:init) (:goal (lit))")];
    let values = [1, 3, 30, 100].map(|tries| plan(&learn(&play(domain, &scene, tries, 0)), &scene[0]).value);
    assert!(
        values.is_sorted() && values[0] < 0.75 && values[1] < 0.9 && values[2] < 1.0 && values[3] == 1.0,
        "{values:?}"
    );
}

#[test]
fn a_condition_that_the_log_never_tests_is_kept_even_if_no_logged_scene_breaks_it() {
    let domain = "(define (domain d) (:predicates (out ?x) (held ?x) (in ?x) (shut))
      (:action take :parameters (?x) :precondition (out ?x) :effect (and (held ?x) (not (out ?x))))
      (:action stow :parameters (?x) :precondition (and (held ?x) (not (shut))) :effect (and (in ?x) (not (held ?x))))
      (:action shut :effect (shut)))";
    let scene = problem("(:objects a) (:init (out a)) (:goal (and (in a) (shut)))");
    let mut log = play(domain, &[scene], 400, 0);
    log.retain(|it| it.end == End::Goal && it.steps.len() == 3);
    log.truncate(4);
    assert!(
        flat(&learn(&log)).contains(":precondition (and (held ?x) (not (shut)))"),
        "{}",
        learn(&log).pddl()
    );
}

#[test]
fn effects_reach_objects_that_are_no_argument() {
    let domain = "(define (domain d) (:types room box)
      (:predicates (at ?r - room) (door ?a ?b - room) (in ?b - box ?r - room) (held ?b - box) (free) (frail ?b - box) (broken ?b - box))
      (:action go :parameters (?to - room) :precondition (exists (?r - room) (and (at ?r) (door ?r ?to)))
        :effect (and (forall (?r - room) (not (at ?r))) (at ?to)))
      (:action lift :parameters (?b - box) :precondition (and (free) (exists (?r - room) (and (at ?r) (in ?b ?r))))
        :effect (probabilistic 0.7 (and (held ?b) (not (free)) (forall (?r - room) (not (in ?b ?r))))))
      (:action drop :parameters (?r - room) :precondition (and (at ?r) (not (free)))
        :effect (and (free) (forall (?b - box) (when (held ?b) (and (in ?b ?r) (not (held ?b))
                                                                    (when (frail ?b) (probabilistic 0.2 (broken ?b)))))))))";
    let house = |name: &str, rooms: usize, frail: &str| {
        let doors: String = (1..rooms)
            .map(|it| format!("(door {name}{it} {name}{0}) (door {name}{0} {name}{it})", it - 1))
            .collect();
        let all: String = (0..rooms).map(|it| format!("{name}{it} ")).collect();
        problem(&format!(
            "(:objects {all} - room {name}a {name}b - box) (:init (free) (at {name}0) {doors} (in {name}a {name}0) (in {name}b {name}1) (frail {name}{frail}))
             (:goal (and (in {name}a {name}{0}) (in {name}b {name}{0}))) (:constraints (always (forall (?b - box) (not (broken ?b)))))",
            rooms - 1
        ))
    };
    let learned = learn(&play(domain, &[house("p", 3, "a"), house("q", 4, "b")], 200, 0));
    assert_plans_as(domain, &learned, &house("r", 7, "a"), 0.05);
}

#[test]
fn a_skill_may_toggle_its_argument_and_the_neighbours() {
    let domain = "(define (domain d) (:predicates (on ?x) (next ?x ?y))
      (:action press :parameters (?x) :effect (and (when (on ?x) (not (on ?x))) (when (not (on ?x)) (on ?x))
        (forall (?y) (when (next ?x ?y) (and (when (on ?y) (not (on ?y))) (when (not (on ?y)) (on ?y))))))))";
    let row = |lamps: usize| {
        let each = |form: &dyn Fn(usize) -> String, from| (from..lamps).map(form).collect::<String>();
        let (names, goal) =
            (each(&|it| format!("l{lamps}-{it} "), 0), each(&|it| format!("(on l{lamps}-{it})"), 0));
        let next = each(
            &|it| format!("(next l{lamps}-{it} l{lamps}-{0}) (next l{lamps}-{0} l{lamps}-{it})", it - 1),
            1,
        );
        problem(&format!("(:objects {names}) (:init {next}) (:goal (and {goal}))"))
    };
    let (mut log, mut rng) = (play(domain, &[row(4), row(6)], 60, 0), Pcg64Mcg::seed_from_u64(0));
    assert_plans_as(domain, &learn(&log), &row(7), 0.0);

    each_scene(&mut log, |scene| {
        let missed: Vec<_> = scene.facts().filter(|_| rng.random_bool(0.01)).cloned().collect();
        missed.iter().for_each(|it| scene.remove_fact(it));
    });
    assert_plans_as(domain, &learn(&log), &row(7), 0.0);
    assert_eq!(train_skills(&log, Some(&skills(domain))).unwrap().changes, [""; 0]);
}

#[test]
fn outcomes_that_exclude_each_other_stay_apart() {
    let domain = "(define (domain d) (:predicates (ready) (left) (middle) (right) (both))
      (:action roll :precondition (ready) :effect (and (not (ready)) (probabilistic 0.5 (left) 0.3 (middle) 0.2 (right))))
      (:action wait))";
    let scene = |goal: &str| problem(&format!("(:objects die) (:init (ready)) (:goal {goal})"));
    let learned = learn(&play(domain, &[scene("(left)")], 600, 0));
    for (goal, chance) in [("(middle)", 0.3), ("(or (left) (right))", 0.7), ("(and (left) (middle))", 0.0)] {
        assert!(
            (plan(&learned, &scene(goal)).value - chance).abs() <= 0.2 * chance,
            "{goal}: {}",
            learned.pddl()
        );
    }
}

#[test]
fn numbers_move_by_constants_and_by_other_numbers_and_must_not_run_out() {
    let domain =
        "(define (domain d) (:predicates (at ?x) (plug ?x)) (:functions (charge) (far ?x ?y) (trips))
      (:action go :parameters (?x ?y) :precondition (and (at ?x) (>= (charge) (far ?x ?y)))
        :effect (and (at ?y) (not (at ?x)) (decrease (charge) (far ?x ?y)) (increase (trips) 1)))
      (:action fill :parameters (?x) :precondition (and (at ?x) (plug ?x)) :effect (assign (charge) 9)))";
    let line = |name: &str, gaps: &[usize], trips: usize| {
        let all: String = (0..=gaps.len()).map(|it| format!("{name}{it} ")).collect();
        let far = gaps.iter().zip(1..).map(|(gap, to)| {
            format!(
                "(= (far {name}{0} {name}{to}) {gap}) (= (far {name}{to} {name}{0}) {gap}) (plug {name}{0})",
                to - 1
            )
        });
        let (far, end) = (far.collect::<String>(), gaps.len());
        problem(&format!(
            "(:objects {all}) (:init (at {name}0) (= (charge) 5) (= (trips) 0) {far}) (:goal (and (at {name}{end}) (>= (trips) {trips})))"
        ))
    };
    let learned = learn(&play(domain, &[line("p", &[2, 5, 3], 6), line("q", &[4, 1, 6, 7], 6)], 100, 0));
    assert!(flat(&learned).contains("(decrease (charge) (far ?x1 ?x2))"), "{}", learned.pddl());
    assert_plans_as(domain, &learned, &line("r", &[8, 2, 8, 3, 9], 5), 0.0);
}

#[test]
fn a_skill_may_set_a_measured_number_to_its_control() {
    let domain = "(define (domain d) (:predicates (held ?b) (down ?b)) (:functions (x ?b))
      (:action put :parameters (?b) :control (?x - number) :precondition (and (held ?b) (>= ?x 1) (<= ?x 3))
        :effect (and (down ?b) (not (held ?b)) (assign (x ?b) ?x))))";
    let scene = |goal: &str| {
        problem(&format!("(:objects cup) (:init (held cup) (= (x cup) 0)) (:goal (and (down cup) {goal}))"))
    };
    let (mut log, mut rng) = (play(domain, &[scene("(>= (x cup) 2)")], 150, 0), Pcg64Mcg::seed_from_u64(0));
    let x = Fact::new("x", ["cup"]);
    each_scene(&mut log, |it| {
        *it = it.clone().with_numbers([(x.clone(), it.number(&x).unwrap() + rng.random_range(-0.01..0.01))])
    });
    let learned = learn(&log);
    assert!(flat(&learned).contains("(assign (x ?x) ?control)"), "{}", learned.pddl());
    assert_plans_as(domain, &learned, &scene("(>= (x cup) 2.5) (<= (x cup) 2.6)"), 0.0);
    assert_eq!(plan(&learned, &scene("(>= (x cup) 3.5)")).value, 0.0);
}

#[test]
fn numbers_that_do_not_matter_make_no_rule_and_a_rare_accident_is_reported() {
    let (mut log, mut rng) = (kitchen_log(0), Pcg64Mcg::seed_from_u64(0));
    for episode in log.chunks_mut(1) {
        let weights: Vec<f64> = (0..3).map(|_| rng.random()).collect();
        each_scene(episode, |scene| {
            let cups = scene.objects().iter().zip(&weights);
            let numbers = cups.flat_map(|(cup, &weight)| {
                [("weight", weight), ("x", rng.random())].map(|it| (Fact::new(it.0, [&*cup.name]), it.1))
            });
            *scene = scene.clone().with_numbers(numbers.collect::<Vec<_>>());
        });
    }
    let won = log.iter_mut().find(|it| it.end == End::Goal).unwrap();
    let last = won.steps.last_mut().unwrap();
    let other = won.scene.objects().iter().find(|it| it.name != last.subgoal.arguments[0]).unwrap();
    last.scene.as_mut().unwrap().add_fact(Fact::new("hot", [&*other.name]));

    let learned = train_skills(&log, None).unwrap();
    let text = flat(&learned.skills);
    assert!(!text.contains("weight") && !text.contains("forall"), "{text}");
    assert_eq!(learned.audit.unexplained_numbers, ["x"]);
    assert_eq!(learned.audit.lines(|it| it.fault == Fault::StrayChange).len(), 1, "{}", learned.audit);
    assert_plans_as(KITCHEN, &learned.skills, &kitchen(4), 0.07);
}

#[test]
fn no_plan_is_false_in_random_domains_however_short_the_log() {
    let (mut rng, mut planned) = (Pcg64Mcg::seed_from_u64(0), 0);
    let atoms = ["(p ?x)", "(p ?y)", "(q ?x)", "(q ?y)", "(r ?x ?y)", "(r ?y ?x)", "(s)"];
    for seed in 0..150 {
        let mut literals = |count| -> String {
            let atoms: Vec<_> = atoms.choose_multiple(&mut rng, count).collect();
            atoms
                .iter()
                .map(|it| if rng.random_bool(0.6) { it.to_string() } else { format!("(not {it})") })
                .collect()
        };
        let action = |name| {
            format!(
                "(:action a{name} :parameters (?x ?y) :precondition (and (not (= ?x ?y)) {}) :effect (and {}))",
                literals(2),
                literals(3)
            )
        };
        let domain = format!(
            "(define (domain d) (:predicates (p ?x) (q ?x) (r ?x ?y) (s)) {})",
            (0..4).map(action).collect::<String>()
        );
        let scene = |goal: &str| {
            problem(&format!("(:objects a b c) (:init (p a) (q b) (r a c) (s)) (:goal (and {goal}))"))
        };
        let log = play(&domain, &[scene("(p c) (q c) (r b a)")], [2, 10, 40][seed % 3], seed as u64);
        let Ok(learned) = train_skills(&log, None) else { continue };
        for goal in ["(p b)", "(q a) (p c)", "(r c b)", "(q c) (not (p a))"] {
            let decision = plan(&learned.skills, &scene(goal));
            planned += usize::from(decision.plan_complete);
            assert!(
                !decision.plan_complete || holds_in(&domain, &scene(goal), &decision),
                "{goal} in {domain}\n{:?}\n{}",
                decision.plan,
                learned.skills.pddl()
            );
        }
    }
    assert!(planned > 100, "{planned}");
}

#[test]
fn a_control_keeps_out_of_the_gap_that_no_try_has_shown_to_be_safe() {
    let domain = "(define (domain d) (:predicates (whole) (juice) (pulp))
      (:action squeeze :control (?force - number) :precondition (and (whole) (>= ?force 0) (<= ?force 10))
        :effect (and (not (whole)) (juice) (when (> ?force 7) (pulp)))))";
    let scene =
        problem("(:objects lemon) (:init (whole)) (:goal (juice)) (:constraints (always (not (pulp))))");
    let mut log = play(domain, std::slice::from_ref(&scene), 100, 0);
    log.retain(|it| !(6.0..9.0).contains(&it.steps[0].subgoal.arguments[0].parse::<f64>().unwrap()));
    let task = Task::new(learn(&log), &scene).unwrap();
    let forces: Vec<f64> =
        task.draw(task.start(), 64, 0).unwrap().into_iter().map(|it| task.control(it)[0]).collect();
    assert!(forces.len() > 8 && forces.iter().all(|it| !(6.0..9.0).contains(it)), "{forces:?}");
}

#[test]
fn where_trying_again_does_not_help_an_idle_try_is_a_risk() {
    let domain =
        "(define (domain d) (:predicates (shut ?x)) (:action pull :parameters (?x) :effect (not (shut ?x))))";
    let door = || problem("(:objects door) (:init (shut door)) (:goal (not (shut door)))");
    let mut log = play(domain, &[door()], 150, 0);
    let pull = Step::to_scene(Fact::new("pull", ["door"]), door());
    log.extend(vec![Episode::new("d", door(), vec![pull; 3], End::Cutoff); 50]);
    assert!((plan(&learn(&log), &door()).value - 0.75).abs() < 0.02, "{}", learn(&log).pddl());
}
