//! Tasks in the form of LIBERO's BDDL files, with the built-in skills.

use subgoal_engine::{Limits, Options, Search};
use subgoal_graph::*;

fn bddl(init: &str, goal: &str) -> String {
    let text = include_str!("pantry.bddl");
    text.replace("(In jar_1 chest_1_upper_region)", goal).replace("(On jar_1 bench_left_region)", init)
}

fn plan_with(skills: Option<&str>, text: &str) -> Vec<String> {
    let skills = Skills::from_pddl(skills.unwrap_or(text), "skills").unwrap();
    let task = Task::new(skills, &Scene::from_pddl(text, "task.bddl").unwrap()).unwrap();
    assert!(task.warnings()[0].to_string().starts_with("task.bddl:4: the region `nothing_1_lost_region`"));
    let mut search = Search::new(&task, Options::default()).unwrap();
    let answer = search.run(task.start(), &mut Heuristic::new(&task), &Limits::default()).unwrap();
    answer.plan.into_iter().map(|subgoal| task.call(subgoal).words()).collect()
}

#[test]
fn nothing_goes_into_or_comes_out_of_what_is_closed() {
    let cases = [
        (
            "(On jar_1 bench)",
            "(In jar_1 chest_1_upper_region) (Close chest_1_upper_region)",
            "open chest_1_upper_region, pick jar_1 bench, place-in jar_1 chest_1_upper_region, close chest_1_upper_region",
        ),
        (
            "(On jar_1 bench) (Close cooker_1)",
            "(In jar_1 cooker_1_heating_region)",
            "open cooker_1, pick jar_1 bench, place-in jar_1 cooker_1_heating_region",
        ),
        (
            "(In jar_1 chest_1_upper_region) (On lid_1 jar_1)",
            "(On lid_1 bench_left_region)",
            "open chest_1_upper_region, pick lid_1 jar_1, place-on lid_1 bench_left_region",
        ),
        (
            "(In jar_1 chest_1_upper_region) (On lid_1 bench)",
            "(On lid_1 jar_1)",
            "open chest_1_upper_region, pick lid_1 bench, place-on lid_1 jar_1",
        ),
        (
            "(On jar_1 bench)",
            "(On jar_1 chest_1_top_side)",
            "pick jar_1 bench, place-on jar_1 chest_1_top_side",
        ),
        ("(Turnon hob_1)", "(Turnoff hob_1)", "turn-off hob_1"),
    ];
    for (init, goal, plan) in cases {
        assert_eq!(plan_with(None, &bddl(init, goal)).join(", "), plan);
    }
}

#[test]
fn what_stands_on_a_thing_comes_off_first() {
    let plan =
        plan_with(None, &bddl("(On jar_1 bench) (On lid_1 jar_1)", "(In jar_1 crate_1_contain_region)"));
    assert_eq!(
        (&*plan[0], &plan[2..]),
        (
            "pick lid_1 jar_1",
            &["pick jar_1 bench", "place-in jar_1 crate_1_contain_region"].map(String::from)[..]
        )
    );
}

#[test]
fn a_users_skills_replace_the_built_in_ones() {
    let skills =
        "(define (domain d) (:predicates (on ?x ?y)) (:action toss :parameters (?x ?y) :effect (on ?x ?y)))";
    assert_eq!(plan_with(Some(skills), &bddl("", "(On jar_1 hob_1)")), ["toss jar_1 hob_1"]);
}

#[test]
fn a_cabinet_named_in_place_of_its_drawer_is_refused() {
    for goal in ["(In jar_1 chest_1)", "(Close chest_1)"] {
        let error = Scene::from_pddl(&bddl("", goal), "task.bddl").unwrap_err().to_string();
        assert!(error.contains("name one of them, such as `chest_1_upper_region`"), "{error}");
    }
}

#[test]
fn a_section_without_its_brackets_is_refused_at_its_line() {
    for section in [":fixtures", ":regions"] {
        let text = format!("(define (problem p) (:language go)\n{section} (:goal (and)))");
        let error = Scene::from_pddl(&text, "task.bddl").unwrap_err().to_string();
        assert!(error.starts_with("task.bddl:2") && error.contains(section), "{error}");
    }
}

#[test]
fn with_no_goal_things_may_go_on_anything_but_containers_and_things_that_have_regions() {
    let text = include_str!("pantry.bddl").replace("(:goal (And (In jar_1 chest_1_upper_region)))", "");
    let scene = Scene::from_pddl(&text, "task.bddl").unwrap();
    let is_surface = |name| scene.facts().any(|fact| *fact == Fact::new("surface", [name]));
    assert_eq!(
        ["lid_1", "chest_1_top_side", "chest_1", "crate_1_contain_region"].map(is_surface),
        [true, true, false, false]
    );
}
