//! Node-link scenes, as files and requests hold them. What is read must be written and read again.
#![no_main]

use std::sync::LazyLock;

use subgoal::{Scene, Skills};

static SKILLS: LazyLock<Skills> = LazyLock::new(|| {
    Skills::from_pddl(include_str!("../../fixtures/tasks/stacking.pddl"), "skills").unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(scene) = Scene::from_json(text, "scene") {
        let again = Scene::from_json(&serde_json::to_string(&scene).unwrap(), "again").unwrap();
        assert_eq!(again.objects(), scene.objects());
        subgoal_fuzz::plan(SKILLS.clone(), &scene);
    }
});
