//! A sample of each version of each stored format. Every later release must open these as they are.

mod common;

use std::fs;
use std::path::Path;

use common::*;
use subgoal::policies::Corrector;
use subgoal::{
    Chunk, Config, Contrastive, CorrectionHead, Device, End, Executor, Experience, FlowPolicy,
    LearnedMonitor, Model, Planner, Policy, read_demonstrations, read_episodes,
};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

#[test]
fn a_log_and_a_value_model_open() {
    let log = read_episodes(&Path::new(SAMPLES).join("episodes.jsonl")).unwrap();
    let ends: Vec<_> = log.episodes.iter().map(|episode| (episode.steps.len(), episode.end)).collect();
    assert_eq!(ends, [(2, End::DeadEnd); 4]);
    let answer = parsed(run_in("plan TMP/task.pddl --model TMP/value --budget 1 --json", Path::new(SAMPLES)));
    assert!((answer["value"].as_f64().unwrap() - 0.5303).abs() < 1e-4, "{answer}");
}

#[test]
fn demonstrations_a_policy_and_a_verifier_open() {
    let samples = Path::new(SAMPLES);
    let demonstrations = read_demonstrations(&samples.join("demonstrations")).unwrap();
    assert_eq!(demonstrations.iter().map(|it| it.len()).collect::<Vec<_>>(), [33, 8, 7]);
    let (seen, action, done) = demonstrations[0].steps().next().unwrap();
    assert_eq!((&*seen.skill, seen.features.len(), action.len(), done), ("pick", 9, 4, false));

    let drawn = FlowPolicy::load(&samples.join("policy"), Device::Cpu).unwrap().draw(seen, 1, 0).unwrap();
    let verifier = Contrastive::load(&samples.join("verifier"), Device::Cpu).unwrap();
    let numbers = [
        drawn.chunks[0].actions[1][0],
        verifier.scores(seen, &[], &[Chunk::new(vec![action.into()])]).unwrap()[0],
    ];
    assert!(
        numbers.iter().zip([-0.0106, 0.4393]).all(|(got, expected)| (got - expected).abs() < 1e-3),
        "{numbers:?}"
    );
}

#[test]
fn a_corrector_opens() {
    let samples = Path::new(SAMPLES);
    let head = CorrectionHead::load(&samples.join("corrector"), Device::Cpu).unwrap();
    let policy = FlowPolicy::load(&samples.join("policy"), Device::Cpu).unwrap();
    assert_eq!(head.policy_checksum(), Some(policy.fingerprint()));
    Executor::new(policy).corrector(head).check().unwrap();
}

#[test]
fn demonstrations_and_networks_of_version_2_open_with_their_images_and_so_does_a_monitor() {
    let samples = Path::new(SAMPLES).join("../version-2");
    let demonstrations = read_demonstrations(&samples.join("demonstrations")).unwrap();
    let (seen, action, _) = demonstrations[0].steps().next().unwrap();
    let mut policy = FlowPolicy::load(&samples.join("policy"), Device::Cpu).unwrap();
    let verifier = Contrastive::load(&samples.join("verifier"), Device::Cpu).unwrap();
    let monitor = LearnedMonitor::load(&Path::new(SAMPLES).join("monitor"), Device::Cpu).unwrap();
    let numbers = [
        seen.images.as_ref().unwrap().numbers[0],
        policy.draw(seen, 1, 0).unwrap().chunks[0].actions[1][0],
        policy.first_threshold().unwrap(),
        verifier.scores(seen, &[], &[Chunk::new(vec![action.into()])]).unwrap()[0],
        monitor.threshold().unwrap(),
    ];
    let stored = [2.8176, 2.7528, 1.0108, 0.4211, 0.6427];
    assert!(numbers.iter().zip(stored).all(|(got, stored)| (got - stored).abs() < 1e-3), "{numbers:?}");
    assert_eq!(policy.trust().map(|trust| (trust.actions(), trust.switches().collect())), Some((2, vec![1])));
    let head = CorrectionHead::load(&samples.join("corrector"), Device::Cpu).unwrap();
    Executor::new(policy).corrector(head).check().unwrap();
}

#[test]
fn a_study_folder_is_taken_up_with_nothing_run_again() {
    let (scratch, cells) = (tempfile::tempdir().unwrap(), Path::new(SAMPLES).join("study/cells"));
    fs::create_dir(scratch.path().join("cells")).unwrap();
    for cell in fs::read_dir(cells).unwrap().map(Result::unwrap) {
        fs::copy(cell.path(), scratch.path().join("cells").join(cell.file_name())).unwrap();
    }
    let output = run_in("study ../../cli/tests/version-1/spec.toml --out TMP", scratch.path());
    assert!(
        output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("2 of 2 cells are stored"),
        "{output:?}"
    );
    assert_eq!(fs::read_to_string(scratch.path().join("episodes.csv")).unwrap().lines().count(), 1 + 2 * 3);
}

#[test]
fn a_value_model_of_version_2_opens() {
    let samples = Path::new(SAMPLES).join("../version-2");
    let answer = parsed(run_in("plan TMP/task.pddl --model TMP/value --budget 1 --json", &samples));
    assert!((answer["value"].as_f64().unwrap() - 0.7545).abs() < 1e-4, "{answer}");
}

#[test]
fn a_value_model_of_version_3_opens_with_its_rules() {
    let samples = Path::new(SAMPLES).join("../version-3");
    let answer = parsed(run_in("plan TMP/task.pddl --model TMP/value --json", &samples));
    assert!((answer["value"].as_f64().unwrap() - 0.5466).abs() < 1e-4, "{answer}");
}

#[test]
fn a_value_model_of_version_4_opens_with_its_doubt_and_so_does_an_agents_experience() {
    let samples = Path::new(SAMPLES).join("../version-4");
    let answer = parsed(run_in("plan TMP/task.pddl --model TMP/value --json", &samples));
    let numbers =
        [&answer["value"], &answer["interval"][0], &answer["interval"][1]].map(|it| it.as_f64().unwrap());
    assert!(
        numbers.iter().zip([0.7224, 0.6806, 0.7827]).all(|(got, stored)| (got - stored).abs() < 1e-4),
        "{answer}"
    );

    let (skills, scene) = subgoal::read_task(&[samples.join("task.pddl")], &Default::default()).unwrap();
    let experience = Experience::load(&samples.join("experience.json")).unwrap();
    assert_eq!((experience.tries(), experience.mismatches().len()), (82, 1));
    let model = Some(Model::load(&samples.join("value"), Device::Cpu).unwrap());
    let config = Config { model, experience: Some(experience), ..Config::default() };
    assert!(Planner::new(skills, &scene, config).unwrap().plan().unwrap().value < 0.2);
}

#[test]
fn a_value_model_of_version_5_opens_with_its_skills() {
    let samples = Path::new(SAMPLES).join("../version-5");
    let answer = parsed(run_in("plan TMP/scene.json --model TMP/value --json", &samples));
    assert!((answer["value"].as_f64().unwrap() - 0.9752).abs() < 1e-4, "{answer}");
    let model = Model::load(&samples.join("value"), Device::Cpu).unwrap();
    assert!(model.skills().unwrap().is_learned() && subgoal::Scorer::untested(&model).len() == 1);
}

#[test]
fn an_improvement_is_taken_up_with_nothing_played_again() {
    let (scratch, sample) = (tempfile::tempdir().unwrap(), Path::new(SAMPLES).join("improvement"));
    fs::create_dir(scratch.path().join("round-0")).unwrap();
    for file in
        ["rounds.json", "round-0/episodes-0.jsonl", "round-0/manifest.json", "round-0/weights.safetensors"]
    {
        fs::copy(sample.join(file), scratch.path().join(file)).unwrap();
    }
    let command = "improve plug-insertion --policy ../../cli/tests/version-1/policy --rounds 0 --episodes 2 --out TMP --json";
    let stored: serde_json::Value =
        serde_json::from_slice(&fs::read(sample.join("rounds.json")).unwrap()).unwrap();
    assert_eq!(parsed(run_in(command, scratch.path()))["rounds"], stored["rounds"]);
}
