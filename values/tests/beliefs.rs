//! Learned risk, where the fact that it hangs on is only likely.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::json;
use subgoal_graph::{Fact, Scene, Skills};
use subgoal_values::{End, Episode, Step, Training, train};

const SKILLS: &str = "(define (domain bottles) (:predicates (wet ?x) (lifted ?x))
  (:action lift :parameters (?x) :precondition (not (lifted ?x)) :effect (lifted ?x)))";

fn scene(wet: f64) -> Scene {
    Scene::from_json(
        &json!({"graph": {"goal": "(lifted a)"}, "nodes": [{"id": "a", "wet": wet}]}).to_string(),
        "scene",
    )
    .unwrap()
}

/// The risks for three confidences, from a log whose own are `drawn`. Four wet bottles in five slip.
fn risks(drawn: fn(&mut Pcg64Mcg) -> f64) -> [f64; 3] {
    let (skills, mut rng) = (Skills::from_pddl(SKILLS, "skills").unwrap(), Pcg64Mcg::seed_from_u64(0));
    let lift = Fact::new("lift", ["a"]);
    let episode = |_| {
        let wet = drawn(&mut rng);
        let (facts, end) = if rng.random_bool(0.8 * wet) {
            (vec![], End::Failure)
        } else {
            (vec![Fact::new("lifted", ["a"])], End::Goal)
        };
        Episode::new("bottles", scene(wet), vec![Step::to_facts(lift.clone(), facts)], end)
    };
    let log: Vec<_> = (0..800).map(episode).collect();
    let (model, _) = train(&skills, &log, &Training::default().steps(30), &|_| {}).unwrap();
    [0.1, 0.4, 0.8].map(|wet| model.risk(&skills, &scene(wet), &lift).unwrap().risk)
}

#[test]
fn a_log_of_sure_scenes_or_of_beliefs_gives_the_risk_in_a_belief() {
    for (drawn, slack) in [
        ((|rng| f64::from(rng.random_bool(0.5))) as fn(&mut Pcg64Mcg) -> f64, 0.04),
        (|rng| rng.random(), 0.09),
    ] {
        let risks = risks(drawn);
        assert!(
            risks.iter().zip([0.08, 0.32, 0.64]).all(|(own, truth)| (own - truth).abs() < slack),
            "{risks:?}"
        );
    }
}
