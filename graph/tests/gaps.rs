//! The gaps that skills measure, and that draws and mended plans leave.

use subgoal_engine::BoxError;
use subgoal_graph::*;

const SHELF: &str = "(define (domain shelf) (:predicates (stands ?b)) (:functions (x ?b) (width ?b))
    (:action shelve :parameters (?b) :control (?x - number)
      :precondition (and (not (stands ?b)) (>= ?x 0) (<= (+ ?x (width ?b)) 1)
        (forall (?o) (imply (stands ?o) (or (<= (+ ?x (width ?b)) (x ?o)) (>= ?x (+ (x ?o) (width ?o)))))))
      :effect (and (stands ?b) (assign (x ?b) ?x))))";

/// The atlas, 0.3 wide, stands at `x`. The novel is yet to be shelved.
fn shelf(x: f64, novel: f64) -> Task {
    let mut scene = Scene::default();
    scene.add_object(Object::new("atlas", "object").with("x", [x]).with("width", [0.3]));
    scene.add_object(Object::new("novel", "object").with("x", [-1.0]).with("width", [novel]));
    scene.add_fact(Fact::new("stands", ["atlas"]));
    scene.set_goal("(stands novel)").unwrap();
    Task::new(Skills::from_pddl(SHELF, "shelf").unwrap(), &scene).unwrap()
}

#[test]
fn a_skills_comparisons_become_gaps_between_the_moved_object_and_another() {
    let skills = Skills::from_pddl(SHELF, "shelf").unwrap();
    let read = |reading: &Reading| match (&*reading.function, reading.of_other) {
        ("x", false) => 0.5,
        ("width", false) => 0.125,
        ("x", true) => 0.0,
        _ => 0.25,
    };
    let measures = skills.measures();
    let all: Vec<_> =
        measures.iter().map(|it| (it.evaluate(&read), it.is_of_a_pair(), it.is_clearance())).collect();
    let own = [(0.5, false, false), (0.375, false, false)];
    assert_eq!(all, [own[0], own[1], (0.25, true, true), (-0.625, true, false), (0.25, true, false)]);
    assert_eq!(skills.placed_functions(), ["x"]);
}

#[test]
fn draws_leave_the_gap_of_their_proposal_distribution() {
    struct FromTheMiddle;

    impl LearnedSampler for FromTheMiddle {
        fn propose(&self, _: &Task, _: &State, subgoals: &[SubgoalId]) -> Result<Vec<Proposal>, BoxError> {
            let proposal =
                Proposal::new(1.0, vec![(1.0, vec![[0.5, 0.01]])], vec![(1.0, [0.02_f64.ln(), 0.01])]);
            Ok(vec![proposal; subgoals.len()])
        }
    }

    let task = shelf(0.2, 0.1);
    let drawn = task.draw_with(task.start(), 100, 0, Some(&FromTheMiddle)).unwrap();
    assert_eq!(task.control(drawn[0]), [0.52]);
    let near = drawn.iter().filter(|&&it| (task.control(it)[0] - 0.52).abs() < 1e-3).count();
    assert!(drawn.len() == 100 && (80..100).contains(&near), "{near} of {}", drawn.len());
}

#[test]
fn a_subgoal_is_blocked_just_where_nothing_fits() {
    for (novel, is_blocked) in [(0.49, false), (0.5, false), (0.501, true)] {
        let task = shelf(0.2, novel);
        assert_eq!(task.is_blocked(task.start(), task.enabled(task.start())[0]), is_blocked, "{novel}");
    }
}

#[test]
fn a_mended_place_keeps_a_small_gap_and_ignores_a_large_one() {
    let (planned, real) = (shelf(0.2, 0.1), shelf(0.204, 0.1));
    for (place, expected) in [("0.505", 0.509), ("0.7", 0.7), ("0.5", 0.504)] {
        let call = Fact::new("shelve", ["novel", place]);
        let slack =
            planned.slack(planned.start(), &[planned.mend(planned.start(), &call).unwrap()]).remove(0);
        let mended = real.mend_keeping_gaps(real.start(), &call, &slack).unwrap();
        assert!((real.control(mended)[0] - expected).abs() < 1e-4, "{place}: {:?}", real.control(mended));
        let unmoved = planned.mend_keeping_gaps(planned.start(), &call, &slack).unwrap();
        assert_eq!(planned.call(unmoved), call);
    }
}
