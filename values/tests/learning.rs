//! Small trainings whose right answers are known.

use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Answer, Limits, Options, Stop};
use subgoal_graph::{Call, Fact, Loading, Object, Scene, SceneSearch, Skills};
use subgoal_values::*;

/// Each part is fitted with care, which works 9 times in 10, or rushed, which works 1 time in 2.
const STATED: &str = "(define (domain fitting) (:predicates (loose ?p) (fitted ?p))
    (:action careful :parameters (?p) :precondition (loose ?p) :effect (and (not (loose ?p)) (probabilistic 0.9 (fitted ?p))))
    (:action rush :parameters (?p) :precondition (loose ?p) :effect (and (not (loose ?p)) (probabilistic 0.5 (fitted ?p)))))";

/// The same skills as they are meant to go.
fn unstated() -> Skills {
    Skills::from_pddl(
        &STATED.replace("probabilistic 0.9", "and").replace("probabilistic 0.5", "and"),
        "skills",
    )
    .unwrap()
}

fn stated() -> Skills {
    Skills::from_pddl(STATED, "skills").unwrap()
}

fn parts(sizes: &[f64]) -> Scene {
    let mut scene = Scene::default();
    for (number, &size) in sizes.iter().enumerate() {
        scene.add_object(Object::new(&format!("p{number}"), "object").with("size", [size]));
        scene.add_fact(Fact::new("loose", [&*format!("p{number}")]));
    }
    scene.set_goal("(forall (?p) (fitted ?p))").unwrap();
    scene
}

fn decide(skills: &Skills, model: &Model, scene: &Scene, budget: u64) -> Answer<Call> {
    let mut planner = SceneSearch::new(
        skills.clone(),
        scene,
        Arc::new(model.clone()),
        Options::default(),
        &Loading::default(),
    )
    .unwrap();
    planner.plan(&Limits::unlimited().budget(budget)).unwrap().answer
}

/// A log of a policy that picks its skill by a coin, where `works` gives each try's chance.
fn log(
    count: usize,
    size: impl Fn(&mut Pcg64Mcg) -> Vec<f64>,
    works: impl Fn(&str, f64) -> f64,
    cut_off: f64,
) -> Vec<Episode> {
    let rng = &mut Pcg64Mcg::seed_from_u64(0);
    let mut play = || {
        let sizes = size(rng);
        let (scene, mut steps) = (parts(&sizes), Vec::new());
        let mut facts: Vec<Fact> = scene.facts().cloned().collect();
        for (number, &size) in sizes.iter().enumerate() {
            if number > 0 && rng.random_bool(cut_off) {
                return Episode::new("fitting", scene, steps, End::Cutoff);
            }
            let (skill, name) = (if rng.random() { "careful" } else { "rush" }, format!("p{number}"));
            let worked = rng.random_bool(works(skill, size));
            facts[number] = Fact::new("fitted", [&*name]);
            let after = facts
                .iter()
                .enumerate()
                .filter(|(at, _)| worked || *at != number)
                .map(|(_, fact)| fact.clone());
            steps.push(Step::to_facts(Fact::new(skill, [&*name]), after.collect()));
            if !worked {
                return Episode::new("fitting", scene, steps, End::Failure);
            }
        }
        Episode::new("fitting", scene, steps, End::Goal)
    };
    (0..count).map(|_| play()).collect()
}

fn usual_odds(skill: &str, _: f64) -> f64 {
    if skill == "careful" { 0.9 } else { 0.5 }
}

#[test]
fn a_model_of_small_scenes_values_a_larger_one() {
    let scenes: Vec<_> = (1..=4).map(|count| parts(&vec![1.0; count])).collect();
    let episodes = collect(&stated(), &scenes, &Collecting::new(400), &|_| {}).unwrap();
    let (model, report) = train(&stated(), &episodes, &Training::default().steps(300), &|_| {}).unwrap();
    assert!(report.successes > 200 && report.failures > 50 && !report.learned_risk, "{report:?}");
    let answer = decide(&stated(), &model, &parts(&[1.0; 9]), 1);
    assert!(answer.calibrated && (answer.value - 0.9_f64.powi(9)).abs() < 0.05, "{answer:?}");
    assert!(answer.subgoal.unwrap().starts_with("(careful"));
    let proved = decide(&stated(), &model, &parts(&[1.0; 5]), 1000);
    assert!(
        proved.stop == Stop::Proved && (proved.value - 0.9_f64.powi(5)).abs() < 1e-9,
        "stated risk must not count twice"
    );
}

#[test]
fn the_log_alone_gives_the_value_of_best_play_and_cutoffs_are_not_failures() {
    // The logged policy wins 0.7 cubed of the episodes that it finishes, and is cut off in most.
    let episodes = log(6000, |_| vec![1.0; 3], usual_odds, 0.4);
    let (model, report) =
        train(&stated(), &episodes, &Training::default().steps(400).budget(0), &|_| {}).unwrap();
    assert!(report.cutoffs > 2000 && report.settled == 0);
    let answer = decide(&stated(), &model, &parts(&[1.0; 3]), 1);
    assert!((answer.value - 0.729).abs() < 0.06, "{answer:?}");
}

#[test]
fn unstated_risk_is_learned_from_attributes() {
    // Care fails on large parts and rushing on small ones.
    let works = |skill: &str, size: f64| if (skill == "careful") == (size < 0.5) { 0.8 } else { 0.2 };
    let episodes = log(3000, |rng| (0..rng.random_range(1..4)).map(|_| rng.random()).collect(), works, 0.0);
    let (model, report) = train(&unstated(), &episodes, &Training::default().steps(500), &|_| {}).unwrap();
    let failure = report.failure.unwrap();
    assert!(
        report.learned_risk && report.held_out_scenes && failure.error < 0.8 * failure.constant_error,
        "{report:?}"
    );
    let answer = decide(&unstated(), &model, &parts(&[0.2, 0.8]), 100);
    assert_eq!((answer.stop, answer.certified), (Stop::Exhausted, false));
    assert!((answer.value - 0.64).abs() < 0.1, "{answer:?}");
    assert!(["(careful p0)", "(rush p1)"].iter().all(|step| answer.plan.iter().any(|own| own == step)));
}

#[test]
fn losing_more_often_than_the_skills_say_is_learned_on_top_of_them() {
    let episodes = log(3000, |_| vec![1.0; 2], |skill, _| if skill == "careful" { 0.6 } else { 0.5 }, 0.0);
    let (model, report) = train(&stated(), &episodes, &Training::default().steps(400), &|_| {}).unwrap();
    let answer = decide(&stated(), &model, &parts(&[1.0; 2]), 100);
    assert!(report.learned_risk && (answer.value - 0.36).abs() < 0.05, "{answer:?}");
}

#[test]
fn threads_change_neither_the_episodes_nor_the_model_nor_its_answers() {
    let [one, three] = [1, 3].map(|threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let episodes =
                collect(&stated(), &[parts(&[1.0; 2]), parts(&[2.0; 4])], &Collecting::new(40), &|_| {})
                    .unwrap();
            let (model, _) = train(&stated(), &episodes, &Training::default().steps(10), &|_| {}).unwrap();
            let answer = decide(&stated(), &model, &parts(&[1.0; 30]), 200);
            (serde_json::to_string(&episodes).unwrap(), model.fingerprint(), answer.value, answer.plan)
        })
    });
    assert_eq!(one, three);
}

#[test]
fn a_model_is_stored_whole_and_refused_by_name_when_it_does_not_fit() {
    let folder = tempfile::tempdir().unwrap();
    let (model, _) =
        train(&stated(), &log(20, |_| vec![1.0; 2], usual_odds, 0.0), &Training::default().steps(5), &|_| {})
            .unwrap();
    model.save(folder.path()).unwrap();
    let loaded = Model::load(folder.path(), Device::Cpu).unwrap();
    let [before, after] = [&model, &loaded].map(|model| decide(&stated(), model, &parts(&[1.0; 4]), 1).value);
    assert_eq!(before, after);

    let refusal = |from, to| {
        model.check(&Skills::from_pddl(&STATED.replace(from, to), "skills").unwrap()).unwrap_err().to_string()
    };
    assert_eq!(
        refusal("fitting", "packing"),
        "the model is for domain `fitting`, but the task's is `packing`"
    );
    assert!(refusal("rush", "hurry").ends_with("their skills differ"));

    type Damage = fn(Vec<u8>) -> Vec<u8>;
    fn edit(bytes: Vec<u8>, from: &str, to: &str) -> Vec<u8> {
        String::from_utf8(bytes).unwrap().replace(from, to).into_bytes()
    }
    let damages: [(&str, Damage, &str); 5] = [
        ("weights.safetensors", |bytes| bytes[..bytes.len() / 2].to_vec(), "truncated"),
        ("manifest.json", |bytes| edit(bytes, "\"version\": 2", "\"version\": 9"), "version 9"),
        (
            "manifest.json",
            |bytes| edit(bytes, "value model", "policy"),
            "this is a policy, not a value model",
        ),
        ("manifest.json", |bytes| edit(bytes, "\"width\": ", "\"width\": 99999"), "past the limit"),
        ("manifest.json", |bytes| edit(bytes, "\"members\": ", "\"members\": 1"), "calls for a tensor"),
    ];
    for (file, damage, message) in damages {
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path()).unwrap();
        std::fs::write(folder.path().join(file), damage(std::fs::read(folder.path().join(file)).unwrap()))
            .unwrap();
        let error = Model::load(folder.path(), Device::Cpu).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn a_users_own_log_is_read_or_refused_at_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.jsonl");
    let line = r#"{"version": 1, "scene": {"graph": {"goal": "(fitted a)"}, "nodes": [{"id": "a", "loose": true}]}, "steps": [{"subgoal": "(RUSH a)", "facts": ["(fitted a)"]}], "end": "goal"}"#;
    let failure = line.replace(r#", "facts": ["(fitted a)"]"#, "").replace(r#""goal"}"#, r#""failure"}"#);
    std::fs::write(&path, format!("\u{feff}{line}\r\n\r\n{failure}\r\n{}", &line[..90])).unwrap();
    let log = read_episodes(&path).unwrap();
    assert_eq!((log.episodes.len(), log.cut_off.unwrap().line), (2, 4));
    for (skills, learned) in [(stated(), false), (unstated(), true)] {
        assert_eq!(
            train(&skills, &log.episodes, &Training::default().steps(1), &|_| {}).unwrap().1.learned_risk,
            learned
        );
    }

    let cases = [
        (line.replace("\"version\": 1", "\"version\": 4"), "version 4"),
        (line.replace("\"version\": 1", "\"version\": 1, \"domain\": \"other\""), "from domain `other`"),
        (line.replace("RUSH a", "rush b"), "step 1: in (rush b), `b` is no object"),
        (line.replace("[\"(fitted a)\"]", "[\"(fited a)\"]"), "unknown predicate `fited`"),
        (line.replace("[\"(fitted a)\"]", "[]"), "do not meet the goal"),
        (line.replace("\"goal\"}", "\"won\"}"), "unknown variant `won`"),
        (line.replace(r#"{"subgoal": "(RUSH a)", "facts": ["(fitted a)"]}"#, ""), "do not meet the goal"),
        (line[..90].to_owned(), "mid-episode"),
    ];
    for (bad, message) in cases {
        std::fs::write(&path, format!("{line}\n{bad}\n{line}\n")).unwrap();
        let result = read_episodes(&path)
            .and_then(|log| train(&stated(), &log.episodes, &Training::default().steps(1), &|_| {}));
        let error = result.unwrap_err().to_string();
        assert!(error.contains("log.jsonl:2: ") && error.contains(message), "{error}");
    }
}

#[test]
fn a_scene_unlike_the_training_data_is_warned_of_and_not_called_calibrated() {
    let episodes = log(300, |rng| vec![rng.random(), rng.random()], usual_odds, 0.0);
    let (model, _) = train(&unstated(), &episodes, &Training::default().steps(20), &|_| {}).unwrap();
    let mut bare = parts(&[0.5]);
    bare.add_object(Object::new("extra", "object"));
    bare.add_fact(Fact::new("loose", ["extra"]));
    for (scene, doubt) in
        [(parts(&[0.5, 1.5]), None), (bare, Some("missing")), (parts(&[0.5, 500.0]), Some("far from"))]
    {
        let mut planner = SceneSearch::new(
            unstated(),
            &scene,
            Arc::new(model.clone()),
            Options::default(),
            &Loading::default(),
        )
        .unwrap();
        let warnings: Vec<String> = planner.warnings().iter().map(ToString::to_string).collect();
        assert_eq!(warnings.len(), usize::from(doubt.is_some()), "{warnings:?}");
        assert!(
            warnings
                .iter()
                .zip(doubt)
                .all(|(warning, doubt)| warning.contains(doubt) && warning.contains("`size`"))
        );
        assert_eq!(planner.plan(&Limits::default()).unwrap().answer.calibrated, doubt.is_none());
    }
}

#[test]
fn the_report_scores_nothing_that_training_made_up_or_the_model_settled() {
    let random_sizes = |rng: &mut Pcg64Mcg| vec![rng.random(), rng.random()];
    let (_, report) =
        train(&unstated(), &log(400, random_sizes, usual_odds, 0.0), &Training::default().steps(20), &|_| {})
            .unwrap();
    assert!(report.settled > 0 && report.value.is_none() && report.returns.is_some(), "{report:?}");

    // One scene of four states. Its goal can be shuffled in 380 ways, and none of those may count as held out.
    let mut scene = parts(&[1.0; 20]);
    scene.set_goal("(and (fitted p0) (fitted p1))").unwrap();
    let episodes = collect(&stated(), &[scene], &Collecting::new(20).explore(0.0), &|_| {}).unwrap();
    let (_, report) =
        train(&stated(), &episodes, &Training::default().steps(5).budget(90_000), &|_| {}).unwrap();
    assert!(report.states > 200 && !report.held_out_scenes && report.value.is_none(), "{report:?}");
}

#[test]
fn training_on_keeps_what_the_new_log_does_not_show() {
    let works = |skill: &str, _| if skill == "careful" { 0.9 } else { 0.3 };
    let training = Training::default().steps(300);
    let (first, _) =
        train(&unstated(), &log(2000, |_| vec![1.0; 2], works, 0.0), &training, &|_| {}).unwrap();
    // Now care works less well, and the log has nothing else.
    let mut later = log(4000, |_| vec![1.0; 2], |_, _| 0.7, 0.0);
    later.retain(|episode| episode.steps.iter().all(|step| step.subgoal.predicate == "careful"));
    let (second, _) = train(&unstated(), &later, &training.from_model(first), &|_| {}).unwrap();
    let candidates = decide(&unstated(), &second, &parts(&[1.0; 2]), 1).candidates;
    let rushed = candidates.iter().find(|it| it.subgoal == "(rush p0)").unwrap().survival.unwrap().failed;
    let careful = candidates.iter().find(|it| it.subgoal == "(careful p0)").unwrap().survival.unwrap().failed;
    assert!((rushed - 0.7).abs() < 0.12 && careful > 0.2, "{rushed} and {careful}");
}

#[test]
fn among_hundreds_of_subgoals_the_cheap_stage_lets_the_best_through() {
    let scenes: Vec<_> = (1..=4).map(|count| parts(&vec![1.0; count])).collect();
    let episodes = collect(&stated(), &scenes, &Collecting::new(400), &|_| {}).unwrap();
    let (model, _) = train(&stated(), &episodes, &Training::default().steps(300), &|_| {}).unwrap();
    let answer = decide(&stated(), &model, &parts(&[1.0; 150]), 1);
    assert_eq!(answer.candidates.len(), 300);
    assert!(answer.subgoal.unwrap().starts_with("(careful"));
}
