//! Long tasks with some risk at each thing, whose values are known in closed form.

use std::sync::Arc;

use subgoal_engine::{
    Answer, BoxError, Domain, Evaluation, Leaf, Limits, Options, Status, Stop, Survival, Width,
};
use subgoal_graph::{
    Call, HeuristicScorer, Loading, Scene, SceneSearch, Scorer, Skills, State, SubgoalId, Task, TaskEvaluator,
};

/// Things go from the cellar through the hall to the attic. Tape is in the hall. `RISK` is what carrying may do.
const MOVING: &str = "(define (domain moving) (:types thing room roll)
    (:constants cellar hall attic - room)
    (:predicates (at ?r) (door ?a ?b) (in ?t ?r) (held ?t) (free) (frail ?t) (worn ?t) (taped ?t) (stored ?t) (unused ?r) (broken)
                 (finished))
    (:functions (tape) (layers ?t))
    (:action walk :parameters (?a ?b - room) :precondition (and (at ?a) (door ?a ?b)) :effect (and (at ?b) (not (at ?a)) WALK))
    (:action take :parameters (?t - thing ?r - room) :precondition (and (at ?r) (in ?t ?r) (free))
      :effect (probabilistic 0.8 (and (held ?t) (not (in ?t ?r)) (not (free)))))
    (:action drop :parameters (?t - thing ?r - room) :precondition (and (at ?r) (held ?t))
      :effect (and (in ?t ?r) (free) (not (held ?t))))
    (:action tape :parameters (?t - thing ?r - roll) :precondition (and (at hall) (held ?t) (not (taped ?t)) NEEDS) :effect (and USES))
    (:action store :parameters (?t - thing) :precondition (and (at attic) (held ?t))
      :effect (and (stored ?t) (free) (not (held ?t)) STORE))
    (:action finish :precondition (forall (?t - thing) (stored ?t)) :effect (finished)))";

const FRAIL: &str = "(when (and (frail ?t) (taped ?t)) (probabilistic 0.02 (broken)))
    (when (and (frail ?t) (not (taped ?t))) (probabilistic 0.25 (broken)))";

#[derive(Clone, Copy)]
struct Chore {
    walk: &'static str,
    needs: &'static str,
    uses: &'static str,
    store: &'static str,
    goal: &'static str,
    /// Every other thing is frail, and the rest are worn.
    things: i32,
    rolls: i32,
}

const CHORE: Chore = Chore {
    walk: "",
    needs: "",
    uses: "(taped ?t)",
    store: FRAIL,
    goal: "(forall (?t - thing) (stored ?t))",
    things: 20,
    rolls: 1,
};

impl Chore {
    fn search(self, scorer: Arc<dyn Scorer>, options: Options) -> SceneSearch {
        let list =
            |count: i32, each: &dyn Fn(i32) -> String| (0..count).map(each).collect::<Vec<_>>().join(" ");
        let kind = |n: i32| if n % 2 == 0 { "worn" } else { "frail" };
        let domain =
            MOVING.replace("WALK", self.walk).replace("NEEDS", self.needs).replace("USES", self.uses);
        let problem = format!(
            "(define (problem p) (:objects {} - thing {} - roll)
               (:init (at hall) (free) (door cellar hall) (door hall cellar) (door hall attic) (door attic hall) (= (tape) 6) {} {})
               (:goal {}) (:constraints (always (not (broken)))))",
            list(self.things, &|n| format!("t{n}")),
            list(self.rolls, &|n| format!("r{n}")),
            list(self.things, &|n| format!("(in t{n} cellar) ({} t{n}) (= (layers t{n}) 0)", kind(n))),
            list(self.rolls, &|n| format!("(unused r{n})")),
            self.goal,
        );
        let skills = Skills::from_pddl(&domain.replace("STORE", self.store), "").unwrap();
        SceneSearch::new(
            skills,
            &Scene::from_pddl(&problem, "").unwrap(),
            scorer,
            options,
            &Loading::default(),
        )
        .unwrap()
    }

    fn plan(self) -> Answer<Call> {
        let mut search = self.search(Arc::new(HeuristicScorer), Options::default().batch(4));
        search.plan(&Limits::unlimited().budget(10_000).economise(false)).unwrap().answer
    }

    #[track_caller]
    fn is_proved(self, value: f64) {
        let answer = self.plan();
        assert_eq!(answer.stop, Stop::Proved, "{value}: {} to {}", answer.lower, answer.upper);
        assert!(
            (answer.value - value).abs() < 1e-6 && answer.plan_complete,
            "{} and not {value}",
            answer.value
        );
    }
}

#[test]
fn the_precaution_is_taken_and_the_rest_of_the_risk_is_proved() {
    CHORE.is_proved(0.98_f64.powi(10));
    Chore { things: 100, ..CHORE }.is_proved(0.98_f64.powi(50));
    Chore { goal: "(finished)", ..CHORE }.is_proved(0.98_f64.powi(10));
}

#[test]
fn a_precaution_counts_however_little_it_gains() {
    Chore { store: "(when (not (taped ?t)) (probabilistic 0.001 (broken)))", ..CHORE }.is_proved(1.0);
}

#[test]
fn a_precaution_may_be_a_number_and_have_its_own_risk() {
    let (needs, uses) = ("(< (layers ?t) 3)", "(increase (layers ?t) 1) (probabilistic 0.01 (broken))");
    let store = "(when (and (frail ?t) (< (layers ?t) 2)) (probabilistic 0.25 (broken)))";
    Chore { needs, uses, store, ..CHORE }.is_proved(0.99_f64.powi(20));
}

#[test]
fn a_risk_on_the_way_is_charged_to_what_is_carried() {
    let walk = "(forall (?t - thing) (when (and (held ?t) (frail ?t)) (probabilistic 0.02 (broken))))";
    Chore { walk, store: "", ..CHORE }.is_proved(0.98_f64.powi(20));
}

#[test]
fn what_is_scarce_goes_where_it_helps_most() {
    let store = "(when (not (taped ?t)) (and (when (frail ?t) (probabilistic 0.2 (broken))) (when (worn ?t) (probabilistic 0.05 (broken)))))";
    let (chore, best) = (Chore { store, things: 16, ..CHORE }, 0.8_f64.powi(2) * 0.95_f64.powi(8));
    Chore { needs: "(> (tape) 0)", uses: "(taped ?t) (decrease (tape) 1)", ..chore }.is_proved(best);
    Chore { needs: "(unused ?r)", uses: "(taped ?t) (not (unused ?r))", rolls: 6, ..chore }.is_proved(best);
}

#[test]
fn a_risk_that_the_bound_cannot_see_is_taken_all_the_same() {
    let walk = "(when (and (not (free)) (= ?b attic)) (probabilistic 0.03 (broken)))";
    let (answer, best) = (Chore { walk, ..CHORE }.plan(), 0.97_f64.powi(20) * 0.98_f64.powi(10));
    assert!(answer.plan_complete && answer.calibrated && answer.upper > best + 0.1);
    assert!((answer.value - best).abs() < 1e-6, "{} and not {best}", answer.value);
}

#[test]
fn a_plan_is_found_however_little_it_is_worth() {
    let answer = Chore { store: "(probabilistic 0.4 (broken))", things: 30, ..CHORE }.plan();
    assert!(answer.plan_complete && (answer.value / 0.6_f64.powi(30) - 1.0).abs() < 1e-6, "{}", answer.value);
}

/// As a network would that has learned the risks of `CHORE` on small scenes: it knows each step's risk, but takes what is
/// still to come for a little less than it is.
fn hopeful(task: Arc<Task>) -> Result<TaskEvaluator, BoxError> {
    let evaluate = move |leaf: &Leaf<State, SubgoalId>| {
        let facts: Vec<String> = task.facts(&leaf.state).iter().map(ToString::to_string).collect();
        let is_frail = |thing: &str| thing[1..].parse::<u32>().unwrap() % 2 == 1;
        let left =
            (0..12).filter(|n| n % 2 == 1 && !facts.contains(&format!("(stored t{n})"))).count() as i32;
        let each = |&subgoal: &SubgoalId| match task.call(subgoal) {
            call if call.predicate == "store" && is_frail(&call.arguments[0]) => {
                let failed =
                    if facts.contains(&format!("(taped {})", call.arguments[0])) { 0.02 } else { 0.25 };
                ((1.0 - failed) * 0.99_f32.powi(left - 1), failed)
            }
            _ => (0.99_f32.powi(left), 0.0),
        };
        let (values, risks): (Vec<f32>, Vec<f32>) = leaf.subgoals.iter().map(each).unzip();
        let survival =
            risks.into_iter().map(|failed| Survival { achieved: 1.0 - failed, unchanged: 0.0, failed });
        Evaluation::probability(0.99_f32.powi(left))
            .with_subgoal_values(values)
            .with_survival(survival.collect())
    };
    Ok(Box::new(move |leaves: &[Leaf<State, SubgoalId>]| {
        Ok::<_, BoxError>(leaves.iter().map(&evaluate).collect())
    }))
}

#[test]
fn under_learned_risk_the_value_is_that_of_a_whole_plan() {
    for width in [Width::Auto, Width::Fixed(16)] {
        let mut search = Chore { store: "", things: 12, ..CHORE }
            .search(Arc::new(hopeful), Options::default().width(width));
        let answer = search.plan(&Limits::unlimited().budget(3000)).unwrap().answer;
        assert!(answer.plan_complete && answer.calibrated && answer.stats.expansions <= 3000);
        assert!((answer.value - 0.98_f64.powi(6)).abs() < 1e-4, "{width}: {}", answer.value);
    }
}

#[test]
fn a_robot_whose_searches_never_see_the_goal_gets_there_and_states_no_probability() {
    let mut search = Chore { store: "", things: 12, ..CHORE }.search(Arc::new(hopeful), Options::default());
    let (task, limits, mut steps) = (Arc::clone(search.task()), Limits::unlimited().budget(40), 0);
    loop {
        let answer = search.search(&limits, &Default::default()).unwrap();
        assert_eq!(answer.calibrated, answer.plan_complete);
        let Some(subgoal) = answer.subgoal else { break };
        search.observe_state(task.meant_successor(search.state(), subgoal).unwrap().unwrap());
        steps += 1;
        assert!(steps < 12 * 9, "it dawdles");
    }
    assert_eq!(task.status(search.state()), Status::Goal);
}
