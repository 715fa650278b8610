//! A quick, seeded stand-in for the fuzzer: a damaged task is refused or planned, and never panics.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Limits, Options, Search};
use subgoal_graph::*;

/// `text` with one of its words or marks dropped, doubled, or replaced by another.
fn mutated(text: &str, rng: &mut impl Rng) -> String {
    let mut pieces: Vec<&str> = text.split_inclusive(|it: char| " ()[]{},\"".contains(it)).collect();
    let [here, there] = [(); 2].map(|()| rng.random_range(0..pieces.len()));
    match rng.random_range(0..3) {
        0 => pieces[here] = "",
        1 => pieces.insert(here, pieces[there]),
        _ => pieces[here] = pieces[there],
    }
    pieces.concat()
}

#[test]
fn a_damaged_task_is_refused_by_its_file_or_planned_within_its_bounds() {
    let (tray, pantry) = (include_str!("../../fixtures/tasks/tray.pddl"), include_str!("pantry.bddl"));
    let (stacking, scene) = (
        include_str!("../../fixtures/tasks/stacking.pddl"),
        include_str!("../../fixtures/tasks/stacking-3.json"),
    );
    let (hidden, unsure) =
        (include_str!("../../fuzz/seeds/hidden.pddl"), include_str!("../../fuzz/seeds/hidden.json"));
    let (mut rng, mut planned) = (Pcg64Mcg::seed_from_u64(0), 0);
    for (domain, problem) in
        [(None, tray), (None, pantry), (Some(stacking), scene), (None, hidden), (Some(stacking), unsure)]
            .into_iter()
            .cycle()
            .take(7500)
    {
        let text = mutated(problem, &mut rng);
        let scene =
            if domain.is_some() { Scene::from_json(&text, "file") } else { Scene::from_pddl(&text, "file") };
        match scene.and_then(|scene| Task::new(Skills::from_pddl(domain.unwrap_or(&text), "file")?, &scene)) {
            Err(error) => assert!(error.to_string().starts_with("file"), "{error}"),
            Ok(task) => {
                let mut search = Search::new(&task, Options::default()).unwrap();
                let answer = search
                    .run(task.start(), &mut Heuristic::new(&task), &Limits::unlimited().budget(8))
                    .unwrap();
                assert!([0.0, answer.lower, answer.value, answer.upper, 1.0 + 1e-9].is_sorted(), "{text}");
                planned += 1;
            }
        }
    }
    assert!(planned > 1000, "{planned}");
}

#[test]
fn so_is_a_damaged_task_with_numbers_rules_and_controls() {
    let shelf = include_str!("../../cli/tests/version-2/task.pddl");
    let boxes = include_str!("../../fixtures/tasks/boxes.pddl");
    let scene = Scene::from_json(include_str!("../../fixtures/tasks/boxes.json"), "file").unwrap();
    let (mut rng, mut planned) = (Pcg64Mcg::seed_from_u64(0), 0);
    for original in [shelf, shelf, shelf, boxes].into_iter().cycle().take(4000) {
        let text = mutated(original, &mut rng);
        let scene = if original == shelf { Scene::from_pddl(&text, "file") } else { Ok(scene.clone()) };
        let task = match scene.and_then(|scene| Task::new(Skills::from_pddl(&text, "file")?, &scene)) {
            Ok(task) => task,
            Err(error) => {
                assert!(error.to_string().starts_with("file"), "{error}");
                continue;
            }
        };
        let mut search = Search::new(&task, Options::default()).unwrap();
        match search.run(task.start(), &mut Heuristic::new(&task), &Limits::unlimited().budget(4)) {
            Ok(answer) => {
                assert!([0.0, answer.lower, answer.value, answer.upper, 1.0 + 1e-9].is_sorted(), "{text}")
            }
            Err(error) => assert!(error.to_string().contains("has no bounds"), "{error}"),
        }
        planned += 1;
    }
    assert!(planned > 1000, "{planned}");
}
