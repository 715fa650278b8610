//! A study's spec, as far as its list of cells.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A language model would be fetched from wherever the text says.
    if text.contains("lm") || text.contains('\\') {
        return;
    }
    subgoal_fuzz::file("task.pddl", include_bytes!("../../cli/tests/version-1/task.pddl"));
    let spec = subgoal_fuzz::file("spec.toml", text.as_bytes());
    if let Ok(study) =
        subgoal::Study::open_with(&spec, &spec.with_extension("out"), &subgoal_fixtures::scenarios())
    {
        assert!(!study.cells().is_empty());
    }
});
