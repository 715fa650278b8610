//! A network is served the facts that it was trained on, whatever else the task keeps.

use std::sync::Arc;

use subgoal_engine::{Limits, Options};
use subgoal_graph::{Loading, Scene, SceneSearch, Skills};
use subgoal_values::{Collecting, Training, collect, train};

#[test]
fn facts_that_no_longer_matter_do_not_reach_a_model_of_stated_risk() {
    let text = "(define (domain shelf) (:predicates (held ?x) (shelved ?x) (dusty ?x))
          (:action shelve :parameters (?x) :precondition (held ?x)
            :effect (and (not (held ?x)) (dusty ?x) (probabilistic 0.9 (shelved ?x)))))
        (define (problem p) (:objects cup jar tin) (:init (held cup) (held jar) (shelved tin) (dusty tin))
          (:goal (forall (?x) (shelved ?x))))";
    let (skills, scene) =
        (Skills::from_pddl(text, "shelf").unwrap(), Scene::from_pddl(text, "shelf").unwrap());
    let episodes = collect(&skills, std::slice::from_ref(&scene), &Collecting::new(40), &|_| {}).unwrap();
    let (model, _) = train(&skills, &episodes, &Training::default().steps(20), &|_| {}).unwrap();

    let [dropping, keeping] = [false, true].map(|keeps| {
        let loading = Loading::default().keep_all_facts(keeps);
        let mut planner =
            SceneSearch::new(skills.clone(), &scene, Arc::new(model.clone()), Options::default(), &loading)
                .unwrap();
        let facts = planner.task().facts(planner.task().start()).len();
        (facts, planner.plan(&Limits::unlimited().budget(1)).unwrap().answer.value)
    });
    assert_eq!((dropping.0, keeping.0), (3, 4));
    assert!(dropping.1 == keeping.1 && dropping.1 > 0.0 && dropping.1 < 0.9);
}
