//! Among equally safe policies the cheapest is taken, and under `at_least` the cheapest that is safe enough.

use std::sync::Arc;

use subgoal_engine::{Answer, Bans, Limits, Options, Stop};
use subgoal_graph::*;

fn search(text: &str) -> SceneSearch {
    let (skills, scene) = (Skills::from_pddl(text, "task").unwrap(), Scene::from_pddl(text, "task").unwrap());
    SceneSearch::new(
        skills,
        &scene,
        Arc::new(HeuristicScorer),
        Options::default().batch(4),
        &Loading::default(),
    )
    .unwrap()
}

fn plan(text: &str, limits: Limits) -> Answer<Call> {
    search(text).plan(&limits).unwrap().answer
}

/// A way from `s0` to `home`. Each leg is where from, where to, its fare, and the probability of arriving.
fn journey(legs: &[(&str, &str, f64, f64)], metric: &str) -> String {
    let action = |((from, to, fare, arrives), number): (&(&str, &str, f64, f64), usize)| {
        format!(
            "(:action leg{number} :precondition (at {from})
               :effect (and (not (at {from})) (increase (fare) {fare}) (probabilistic {arrives} (at {to}))))"
        )
    };
    format!(
        "(define (domain d) (:constants s0 s1 s2 s3 home) (:predicates (at ?s)) (:functions (fare)) {})
         (define (problem p) (:domain d) (:init (at s0)) (:goal (at home)) (:metric {metric}))",
        legs.iter().zip(0..).map(action).collect::<String>()
    )
}

fn is_near(got: Option<f64>, expected: f64) -> bool {
    got.is_some_and(|got| (got - expected).abs() < 1e-9)
}

#[test]
fn the_metric_decides_among_equally_safe_ways() {
    let legs = [
        ("s0", "home", 500.0, 1.0),
        ("s0", "s1", 0.0, 1.0),
        ("s1", "s2", 0.25, 1.0),
        ("s2", "home", 0.75, 1.0),
    ];
    for (metric, steps, cost) in [
        ("minimize (fare)", 3, 1.0),
        ("maximize (- 10 (/ (fare) 2))", 3, 0.5),
        ("minimize (+ (fare) (* 300 (total-time)))", 1, 800.0),
    ] {
        let answer = plan(&journey(&legs, metric), Limits::default());
        assert!(answer.plan.len() == steps && is_near(answer.cost, cost), "{metric}: {answer:?}");
    }
    let unread = journey(&legs, "minimize (* (fare) (fare))");
    let (skills, scene) =
        (Skills::from_pddl(&unread, "task").unwrap(), Scene::from_pddl(&unread, "task").unwrap());
    assert!(Task::new(skills, &scene).unwrap_err().to_string().contains("a weighted sum of numbers"));
}

#[test]
fn no_saving_buys_any_risk() {
    let answer = plan(
        &journey(&[("s0", "home", 500.0, 0.97), ("s0", "home", 5.0, 0.96)], "minimize (fare)"),
        Limits::default(),
    );
    assert_eq!((answer.stop, answer.cost, answer.reached), (Stop::Proved, Some(500.0), None));
}

#[test]
fn retries_side_tracks_and_the_scene_all_count_towards_the_expected_cost() {
    // Fumbling costs 10 on average, and a kick 5.5 with its mending; oiled, the key costs 3 + 1.
    let text = |oil: f64| {
        format!(
            "(define (domain d) (:predicates (open) (bent) (oiled))
               (:action fumble :precondition (not (bent)) :effect (and (increase (total-cost) 1) (probabilistic 0.1 (open))))
               (:action kick :precondition (not (bent)) :effect (and (increase (total-cost) 2) (probabilistic 0.5 (open) 0.5 (bent))))
               (:action mend :precondition (bent) :effect (and (increase (total-cost) 1.5) (not (bent))))
               (:action oil :effect (and (increase (total-cost) {oil}) (oiled)))
               (:action key :precondition (not (bent))
                 :effect (and (open) (increase (total-cost) 1) (when (not (oiled)) (increase (total-cost) 20)))))
             (define (problem p) (:domain d) (:init) (:goal (open)) (:metric minimize (total-cost)))"
        )
    };
    for (oil, first, cost) in [(3.0, "(oil)", 4.0), (30.0, "(kick)", 5.5)] {
        let answer = plan(&text(oil), Limits::default());
        assert!(answer.plan[0] == first && is_near(answer.cost, cost), "{answer:?}");
    }
}

#[test]
fn at_least_takes_the_cheapest_that_is_safe_enough() {
    // The middle way is cheapest at no price of risk, so no weighted sum of the two would find it.
    let text = journey(
        &[("s0", "home", 100.0, 0.99), ("s0", "home", 90.0, 0.9), ("s0", "home", 1.0, 0.5)],
        "minimize (fare)",
    );
    for (asked, lower, cost, reached) in [
        (0.0, 0.5, 1.0, true),
        (0.5, 0.5, 1.0, true),
        (0.6, 0.9, 90.0, true),
        (0.95, 0.99, 100.0, true),
        (1.0, 0.99, 100.0, false),
    ] {
        let answer = plan(&text, Limits::default().at_least(asked));
        assert!(is_near(Some(answer.lower), lower) && is_near(answer.cost, cost), "{asked}: {answer:?}");
        assert_eq!(
            (answer.reached, answer.value, answer.stop == Stop::Proved),
            (Some(reached), answer.lower, lower == 0.99)
        );
    }
    assert!(search(&text).plan(&Limits::default().at_least(1.5)).is_err());
}

#[test]
fn a_robot_that_keeps_asking_spends_its_margin_of_risk_once() {
    let legs = [
        ("s0", "s1", 20.0, 1.0),
        ("s0", "s1", 1.0, 0.95),
        ("s1", "home", 10.0, 1.0),
        ("s1", "home", 1.0, 0.95),
    ];
    let (mut search, limits) = (search(&journey(&legs, "minimize (fare)")), Limits::default().at_least(0.93));
    assert_eq!(search.plan(&limits).unwrap().answer.plan, ["(leg1)", "(leg2)"]);
    search.observe_facts(vec![Fact::new("at", ["s1"])], &"facts".into(), &Loading::default()).unwrap();
    assert_eq!(search.plan(&limits).unwrap().answer.plan, ["(leg2)"]);
    // The plan did not predict this scene.
    let facts = vec![Fact::new("at", ["s1"]), Fact::new("at", ["s3"])];
    search.observe_facts(facts, &"facts".into(), &Loading::default()).unwrap();
    assert_eq!(search.plan(&limits).unwrap().answer.plan, ["(leg2)"]);
}

#[test]
fn a_plan_that_breaks_off_binds_the_next_search_to_nothing() {
    let legs =
        [("s0", "s1", 1.0, 0.9), ("s1", "s2", 1.0, 0.9), ("s2", "home", 1.0, 1.0), ("s1", "home", 9.0, 0.8)];
    let (mut search, limits) = (search(&journey(&legs, "minimize (fare)")), Limits::default().at_least(0.6));
    assert_eq!(search.plan(&limits).unwrap().answer.plan, ["(leg0)", "(leg1)", "(leg2)"]);
    let mut bans = Bans::default();
    bans.anywhere.push(Fact::new("leg2", [""; 0]));
    let answer = search.search(&limits, &bans).unwrap();
    assert_eq!((answer.reached, answer.plan.len()), (Some(true), 2));
}

/// A waiter with two hands takes `count` plates from the pass to the table.
fn plates(count: usize) -> String {
    let all =
        |form: &str| (0..count).map(|number| form.replace('N', &format!("p{number}"))).collect::<String>();
    format!(
        "(define (domain d) (:types spot plate hand)
           (:predicates (stands ?s - spot) (lies ?p - plate ?s - spot) (free ?h - hand) (holds ?h - hand ?p - plate))
           (:action walk :parameters (?a ?b - spot) :precondition (stands ?a) :effect (and (not (stands ?a)) (stands ?b)))
           (:action take :parameters (?p - plate ?s - spot ?h - hand) :precondition (and (lies ?p ?s) (stands ?s) (free ?h))
             :effect (and (holds ?h ?p) (not (lies ?p ?s)) (not (free ?h))))
           (:action serve :parameters (?p - plate ?s - spot ?h - hand) :precondition (and (holds ?h ?p) (stands ?s))
             :effect (and (lies ?p ?s) (free ?h) (not (holds ?h ?p)))))
         (define (problem p) (:domain d) (:objects pass table - spot left right - hand {} - plate)
           (:init (stands pass) (free left) (free right) {}) (:goal (and {})))",
        all("N "),
        all("(lies N pass)"),
        all("(lies N table)")
    )
}

#[test]
fn a_small_task_gets_its_shortest_plan_and_a_larger_one_comes_close() {
    assert_eq!(plan(&plates(6), Limits::default()).plan.len(), 17);
    for count in [12, 26, 40] {
        let answer = plan(&plates(count), Limits::default());
        assert!(
            answer.stop == Stop::Proved && 10 * answer.plan.len() <= 11 * (3 * count - 1),
            "{}",
            answer.plan.len()
        );
    }
}

#[test]
fn the_first_proof_can_be_had_for_less_and_no_limit_is_passed_for_a_better_plan() {
    let first = plan(&plates(12), Limits::default().economise(false));
    assert!(
        first.stop == Stop::Proved
            && first.stats.expansions < plan(&plates(12), Limits::default()).stats.expansions
    );
    let budget = first.stats.expansions + 5;
    let capped = plan(&plates(12), Limits::unlimited().budget(budget));
    assert!(capped.plan_complete && capped.stats.expansions <= budget);
}

#[test]
fn a_free_loop_does_not_hide_what_a_gamble_costs() {
    let text = "(define (domain d) (:predicates (won) (stuck) (lit))
        (:action sure :precondition (not (stuck)) :effect (and (won) (increase (total-cost) 10)))
        (:action gamble :precondition (not (stuck)) :effect (and (increase (total-cost) 1) (probabilistic 0.5 (won) 0.5 (stuck))))
        (:action tow :precondition (and (stuck) (lit)) :effect (and (won) (increase (total-cost) 2000)))
        (:action on :effect (lit)) (:action off :effect (not (lit))))
      (define (problem p) (:domain d) (:init) (:goal (won)))";
    assert_eq!(plan(text, Limits::default()).cost, Some(10.0));
}

#[test]
fn a_plan_is_left_once_its_costs_have_risen() {
    let legs = [
        ("s0", "s1", 7.0, 1.0),
        ("s1", "home", 1.0, 1.0),
        ("s0", "s2", 20.0, 1.0),
        ("s2", "home", 30.0, 1.0),
    ];
    let text = journey(&legs, "minimize (fare)")
        .replace("(fare) 7", "(fare) (toll)")
        .replace("(:functions", "(:functions (toll)");
    let with_toll = |toll: u32| text.replace("(:init", &format!("(:init (= (toll) {toll})"));
    let mut search = search(&with_toll(1));
    assert_eq!(search.plan(&Limits::default()).unwrap().answer.cost, Some(2.0));
    search.observe_scene(Scene::from_pddl(&with_toll(100), "later").unwrap(), &Loading::default()).unwrap();
    assert_eq!(search.plan(&Limits::default()).unwrap().answer.cost, Some(50.0));
}

#[test]
fn a_gain_is_taken_where_it_pays_and_one_with_no_bound_is_refused() {
    let text = |sell: &str| {
        format!(
            "(define (domain d) (:predicates (stocked ?x) (shut)) (:functions (price ?x) (till))
               (:action sell :parameters (?x) :precondition (stocked ?x) :effect (and (decrease (till) 2) {sell}))
               (:action lock :effect (and (shut) (increase (till) 1)))
               (:action sublet :effect (and (shut) (increase (till) 40))))
             (define (problem p) (:objects vase rag urn) (:goal (shut)) (:metric maximize (till))
               (:init (stocked vase) (stocked rag) (stocked urn) (= (price vase) 9) (= (price rag) 1) (= (price urn) 5)))"
        )
    };
    let sale = "(and (not (stocked ?x)) (increase (till) (price ?x)))";
    for (sell, gain) in [(sale.to_owned(), 50.0), (format!("(probabilistic 0.5 {sale})"), 46.0)] {
        let answer = plan(&text(&sell), Limits::default());
        assert!(
            answer.plan.len() == 3 && answer.plan[2] == "(sublet)" && is_near(answer.cost, -gain),
            "{answer:?}"
        );
    }
    let endless = text("(increase (till) (price ?x))");
    let (skills, scene) =
        (Skills::from_pddl(&endless, "task").unwrap(), Scene::from_pddl(&endless, "task").unwrap());
    assert!(
        Task::new(skills, &scene).unwrap_err().to_string().starts_with("task:2: nothing bounds this gain")
    );
    let mut search = search(&endless.replace("till", "reward"));
    let decision = search.plan(&Limits::default()).unwrap();
    assert!(decision.cost.is_none() && decision.value == 1.0 && decision.warnings.len() == 1);
}

/// The probability and the cost of what a robot does from the ford `at`, over all its outcomes, if it asks at each step.
fn played(search: &mut SceneSearch, text: &str, path: &[usize]) -> (f64, f64) {
    let (limits, loading) = (Limits::default().at_least(0.85), Loading::default());
    search.forget();
    let mut ask = |(step, side): (usize, &usize)| {
        let start = format!("(at f{step}-{side}) (= (fuel) {})", 50.0 - step as f64 + 0.001 * *side as f64);
        let text = text
            .replace("(at f0-0) (= (fuel) 50)", &start)
            .replace("(:objects", &format!("(:objects heron{step}"));
        search.observe_scene(Scene::from_pddl(&text, "later").unwrap(), &loading).unwrap();
        search.plan(&limits).unwrap().answer.subgoal
    };
    let Some(Some(last)) = path.iter().enumerate().map(&mut ask).collect::<Vec<_>>().pop() else {
        return (1.0, 0.0);
    };
    let (dry, cost) = if last.skill() == "wade" { (0.92, 1.0) } else { (1.0, 7.0) };
    [(0, 0.7), (1, 0.3)].into_iter().fold((0.0, cost), |sum, (side, chance)| {
        let (wins, pays) = played(search, text, &[path, &[side]].concat());
        (sum.0 + dry * chance * wins, sum.1 + dry * chance * pays)
    })
}

#[test]
fn with_noisy_numbers_and_passers_by_a_robot_earns_and_pays_what_was_stated() {
    let action = |name: &str, more: &str| {
        format!(
            "(:action {name} :parameters (?a ?l ?r) :precondition (and (at ?a) (forks ?a ?l ?r) (> (fuel) 1))
               :effect (and (not (at ?a)) (decrease (fuel) 1) (probabilistic 0.7 (at ?l) 0.3 (at ?r)) {more}))"
        )
    };
    let fork = |it: usize| format!("(forks f{}-{} f{2}-0 f{2}-1)", it / 2, it % 2, it / 2 + 1);
    let text = format!(
        "(define (domain d) (:predicates (at ?a) (forks ?a ?l ?r) (soaked)) (:functions (fuel)) {} {})
         (define (problem p) (:objects {}) (:init (at f0-0) (= (fuel) 50) {})
           (:goal (or (at f4-0) (at f4-1))) (:constraints (always (not (soaked)))))",
        action("wade", "(probabilistic 0.08 (soaked)) (increase (total-cost) 1)"),
        action("row", "(increase (total-cost) 7)"),
        String::from_iter((0..10).map(|it| format!(" f{}-{}", it / 2, it % 2))),
        String::from_iter((0..8).map(fork)),
    );
    let stated = plan(&text, Limits::default().at_least(0.85));
    let (wins, pays) = played(&mut search(&text), &text, &[0]);
    assert!(
        stated.value < 0.87 && (wins - stated.value).abs() < 1e-6 && is_near(stated.cost, pays),
        "{wins} and {pays} for {stated:?}"
    );
}
