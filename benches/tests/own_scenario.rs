//! A scenario of one's own, from recording to a study, a profile and a replay.

use std::sync::Arc;

use subgoal_benches::{Profiling, Recording, Study, episode_page};
use subgoal_engine::{BoxError, Limits, Options, Status, Width};
use subgoal_graph::{Fact, Object, Scene, Skills};
use subgoal_policies::*;
use subgoal_trials::{Trial, record_demonstrations};
use subgoal_values::{End, Training, train};

const SKILLS: &str = "(define (domain doors) (:predicates (outside))
  (:action leave :parameters (?door) :effect (outside)))";

/// A cart leaves by one of two doors. It jams in the narrow one, of which the skills know nothing.
struct Doors(&'static str);

struct Hall {
    narrow: &'static str,
    door: String,
    at: f32,
}

impl Scenario for Doors {
    fn name(&self) -> String {
        "doors".into()
    }

    fn skills(&self) -> Skills {
        Skills::from_pddl(SKILLS, "doors.pddl").unwrap()
    }

    fn world(&self, case: &Case) -> Result<SceneWorld, BoxError> {
        Ok(Box::new(Hall {
            narrow: ["left", "right"][case.scene_seed() as usize % 2],
            door: String::new(),
            at: 0.0,
        }))
    }

    fn version(&self) -> String {
        self.0.into()
    }
}

impl World for Hall {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn scene(&mut self) -> Result<Scene, BoxError> {
        let mut scene = Scene::default();
        for door in ["left", "right"] {
            scene.add_object(
                Object::new(door, "object").with("width", [if door == self.narrow { 0.4 } else { 0.9 }]),
            );
        }
        if self.at >= 1.0 {
            scene.add_fact(Fact::new("outside", []));
        }
        scene.set_goal("(outside)")?;
        Ok(scene)
    }

    fn observe(&mut self, subgoal: &Subgoal) -> Result<Observation, BoxError> {
        self.door.clone_from(&subgoal.call.arguments[0]);
        Ok(Observation::new("leave", vec![self.at]))
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        self.at += action[0];
        Ok(if self.at > 0.5 && self.door == self.narrow { Status::Failed } else { Status::Open })
    }

    fn expert(&mut self, _: &Subgoal, _: u64) -> Result<(Vec<f32>, bool), BoxError> {
        Ok((vec![0.125], self.at >= 1.0))
    }

    fn shapes(&mut self) -> Result<Vec<Solid>, BoxError> {
        Ok(vec![Solid::cuboid(Some("the-cart".into()), "gripper", [self.at, 0.0, 0.1], [0.2; 3])])
    }
}

const SPEC: &str = r#"episodes = 30
widths = [1, 2]
tasks = [{ world = "doors", policy = "policy" }]
variants = [{ name = "blind" }, { name = "learned", model = "model", retries = 1 }]"#;

#[test]
fn it_goes_through_recording_training_a_study_a_profile_and_a_replay() {
    let (scratch, doors) = (tempfile::tempdir().unwrap(), Arc::new(Doors("1")) as Arc<dyn Scenario>);
    let path = |name: &str| scratch.path().join(name);
    let shown = record_demonstrations(&*doors, 60, 0, &|_| {}).unwrap();
    assert!((15..45).contains(&shown.len()));
    let (policy, _) =
        train_policy(&shown, &PolicyTraining::default().horizon(4).steps(200), &|_| {}).unwrap();
    policy.save(&path("policy")).unwrap();

    let mut exploring = Trial::new(Arc::clone(&doors), policy.clone());
    exploring.acting_mut().explore = 1.0;
    let log = exploring.record(200, &|_| {}).unwrap();
    assert!((70..130).contains(&log.iter().filter(|episode| episode.end == End::Failure).count()));
    let (model, report) = train(&doors.skills(), &log, &Training::default().steps(300), &|_| {}).unwrap();
    assert!(report.learned_risk);
    model.save(&path("model")).unwrap();

    std::fs::write(path("spec.toml"), SPEC).unwrap();
    let open =
        |scenarios: &[Arc<dyn Scenario>]| Study::open_with(&path("spec.toml"), &path("out"), scenarios);
    let study = open(std::slice::from_ref(&doors)).unwrap();
    study.run(&study.missing().unwrap(), &|_| {}).unwrap();
    study.report().unwrap();
    let mut table = csv::Reader::from_path(path("out/results.csv")).unwrap();
    let column = table.headers().unwrap().iter().position(|name| name == "successes").unwrap();
    let wins: Vec<u32> = table.records().map(|row| row.unwrap()[column].parse().unwrap()).collect();
    assert!(wins[0] < 23 && wins[1] < 23 && wins[2..] == [30, 30], "{wins:?}");
    assert!(study.missing().unwrap().is_empty());
    assert_eq!(open(&[Arc::new(Doors("2"))]).unwrap().missing().unwrap().len(), 4);
    assert!(open(&[]).err().unwrap().to_string().contains("spec.toml:3: unknown world `doors`"));

    let tasks = Profiling::tasks_of(&*doors, Split::Seen, 0, Some(&model)).unwrap();
    let profiling =
        Profiling::new(Options::default(), Limits::default(), vec![Width::Fixed(2)], vec![4]).repeats(3);
    assert_eq!(profiling.run(&tasks, Some(&model), &|_| {}).unwrap().rows[0].kept, 2.0);

    let recording = Recording::of(&Trial::new(doors, policy).model(model.clone()), 0, 10).unwrap();
    assert!(recording.run.success && episode_page("Doors", &recording).contains("the-cart"));

    // As files, the same task is won by any door, so the study must say that its rates mean nothing.
    std::fs::write(
        path("doors.pddl"),
        format!("{SKILLS} (define (problem p) (:objects left) (:goal (outside)))"),
    )
    .unwrap();
    std::fs::write(
        path("files.toml"),
        "episodes = 2\ntasks = [{ files = [\"doors.pddl\"], model = \"model\" }]",
    )
    .unwrap();
    let study = Study::open(&path("files.toml"), &path("files")).unwrap();
    study.run(&[0], &|_| {}).unwrap();
    let findings = study.report().unwrap().concat();
    let page = std::fs::read_to_string(path("files/report.html")).unwrap();
    for text in [study.warnings().pop_first().unwrap(), findings, page] {
        assert!(text.contains("are not those of a real world"));
    }
}
