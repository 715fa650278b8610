//! PDDL, PPDDL and BDDL, through grounding and a short search.
#![no_main]

use subgoal::{Scene, Skills};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let (Ok(skills), Ok(scene)) = (Skills::from_pddl(text, "task"), Scene::from_pddl(text, "task")) {
        subgoal_fuzz::plan(skills, &scene);
    }
});
