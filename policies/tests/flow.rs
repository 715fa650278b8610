//! A small flow policy, trained on a target with two modes.

use std::sync::LazyLock;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_learn::Device;
use subgoal_policies::*;

const STEPS: usize = 8;

/// Around a post. Where the way is forked, either side has equal odds; elsewhere it is always the right.
fn detour(side: f32, step: usize) -> Vec<f32> {
    vec![side * (1.0 + step as f32 / STEPS as f32), step as f32 / STEPS as f32]
}

fn sight(forked: bool, step: usize, side: f32) -> Observation {
    Observation::new("go-around", vec![f32::from(forked), step as f32, if step == 0 { 0.0 } else { side }])
}

fn demonstrations() -> Vec<Demonstration> {
    let mut rng = Pcg64Mcg::seed_from_u64(0);
    let one = |_| {
        let forked = rng.random();
        let side = if forked && rng.random() { -1.0 } else { 1.0 };
        let mut demonstration = Demonstration::default();
        (0..STEPS).for_each(|step| {
            demonstration.push(sight(forked, step, side), detour(side, step), step >= STEPS - 2)
        });
        demonstration
    };
    (0..600).map(one).collect()
}

static POLICY: LazyLock<FlowPolicy> = LazyLock::new(|| {
    train_policy(&demonstrations(), &PolicyTraining::default().horizon(STEPS).steps(2500), &|_| {}).unwrap().0
});

#[test]
fn both_modes_are_kept_and_not_averaged() {
    let near = |draws: &Draws, side: f32| {
        let follows = |chunk: &&Chunk| {
            chunk
                .actions
                .iter()
                .enumerate()
                .all(|(step, action)| (action[0] - detour(side, step)[0]).abs() < 0.4)
        };
        draws.chunks.iter().filter(follows).count()
    };
    let [forked, plain] =
        [true, false].map(|forked| POLICY.clone().draw(&sight(forked, 0, 0.0), 400, 1).unwrap());
    let (left, right) = (near(&forked, -1.0), near(&forked, 1.0));
    assert!(left > 140 && right > 140 && left + right > 320, "{left} go left and {right} go right");
    assert!(near(&plain, 1.0) > 390);
    assert!(forked.disagreement > 5.0 * plain.disagreement);
}

#[test]
fn the_done_signal_and_the_monitor_are_learned() {
    let mut policy = POLICY.clone();
    assert!(
        policy.done(&sight(true, 3, 1.0)).unwrap() < 0.1 && policy.done(&sight(true, 7, 1.0)).unwrap() > 0.9
    );

    // A chunk that goes right, in a world where the robot finds itself on the left at step 4.
    struct Swept(usize, f32);
    impl World for Swept {
        type Scene = ();
        type Subgoal = ();
        fn scene(&mut self) -> Result<(), subgoal_engine::BoxError> {
            Ok(())
        }
        fn observe(&mut self, (): &()) -> Result<Observation, subgoal_engine::BoxError> {
            Ok(sight(true, self.0, if self.0 < 4 { 1.0 } else { self.1 }))
        }
        fn act(&mut self, _: &[f32]) -> Result<subgoal_engine::Status, subgoal_engine::BoxError> {
            self.0 += 1;
            Ok(subgoal_engine::Status::Open)
        }
    }
    for (side, alarms) in [(1.0, vec![]), (-1.0, vec![4])] {
        let mut trace = Trace::default();
        let acting = Acting { interval: std::num::NonZeroUsize::MIN, ..Acting::default() };
        let mut executor = Executor::with_acting(policy.clone(), acting, None);
        assert_eq!(executor.carry_out(&mut Swept(1, side), &(), 0, &mut trace).unwrap(), Ending::Done);
        assert_eq!(trace.events.iter().map(|event| event.step + 1).collect::<Vec<_>>(), alarms);
    }
}

#[test]
fn a_policy_is_stored_whole_and_refuses_what_it_was_not_trained_on() {
    let folder = tempfile::tempdir().unwrap();
    POLICY.save(folder.path()).unwrap();
    let mut loaded = FlowPolicy::load(folder.path(), Device::Cpu).unwrap();
    let observation = sight(true, 0, 0.0);
    assert_eq!(
        loaded.draw(&observation, 3, 7).unwrap().chunks,
        POLICY.clone().draw(&observation, 3, 7).unwrap().chunks
    );
    let cases = [
        (Observation::new("fly", vec![0.0; 3]), "not `fly`"),
        (Observation::new("go-around", vec![0.0; 2]), "has 2 features, expected 3"),
        (Observation::new("go-around", vec![f32::NAN; 3]), "not finite"),
        (observation.with_origin(vec![0.0]), "an origin has 1 numbers"),
    ];
    for (observation, message) in cases {
        assert!(loaded.draw(&observation, 1, 0).unwrap_err().to_string().contains(message));
    }
}

#[test]
fn demonstrations_are_stored_whole_and_a_bad_file_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("walk.demos");
    write_demonstrations(&path, &demonstrations()).unwrap();
    assert_eq!(read_demonstrations(&path).unwrap(), demonstrations());
    let whole = std::fs::read(&path).unwrap();
    let cases = [
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (b"{\"version\": 1}".to_vec(), "not a file of demonstrations"),
        ([&whole[..8], &[3, 0, 0, 0], &whole[12..]].concat(), "version 3"),
        ([&whole[..12], &[253], &[255; 8]].concat(), "truncated or damaged"),
    ];
    for (bytes, message) in cases {
        std::fs::write(&path, bytes).unwrap();
        let error = read_demonstrations(&path).unwrap_err();
        assert!(
            error.is_bad_input()
                && error.to_string().contains("walk.demos")
                && error.to_string().contains(message),
            "{error}"
        );
    }
}

#[test]
fn a_policy_trained_for_a_delay_keeps_to_the_side_that_its_prefix_took() {
    let training = PolicyTraining::default().horizon(STEPS).delay(2).steps(1000);
    let (mut policy, fork) =
        (train_policy(&demonstrations(), &training, &|_| {}).unwrap().0, sight(true, 0, 0.0));
    for side in [-1.0, 1.0] {
        let prefix = [detour(side, 0), detour(side, 1)];
        for chunk in policy.draw_after(&fork, &prefix, 50, 0).unwrap().chunks {
            assert!((chunk.actions[1][0] - prefix[1][0]).abs() < 1e-3);
            assert!(chunk.actions.iter().all(|action| side * action[0] > 0.5), "{chunk:?}");
        }
    }
    let error = policy.draw_after(&fork, &vec![detour(1.0, 0); 3], 1, 0).unwrap_err();
    assert!(error.to_string().contains("up to 2, not 3"));
}

#[test]
fn the_contrastive_verifier_picks_the_instruction_by_its_mean_and_then_the_chunk() {
    let training = VerifierTraining::default().horizon(STEPS).steps(300);
    let folder = tempfile::tempdir().unwrap();
    train_verifier(&demonstrations(), &training, &|_| {}).unwrap().0.save(folder.path()).unwrap();
    let verifier = Contrastive::load(folder.path(), Device::Cpu).unwrap();

    /// Each wording gives three chunks. Only those that go right, by 1, are as demonstrated.
    struct Worded;
    impl Policy for Worded {
        fn draw(&mut self, seen: &Observation, _: usize, _: u64) -> Result<Draws, subgoal_engine::BoxError> {
            let sides = if seen.prompt == "better" { [1.1, 1.02, 1.15] } else { [1.0, -1.0, -1.0] };
            Ok(Draws::new(
                sides.map(|side| Chunk::new((0..STEPS).map(|step| detour(side, step)).collect())).into(),
                0.0,
            ))
        }

        fn done(&mut self, _: &Observation) -> Result<f32, subgoal_engine::BoxError> {
            Ok(1.0)
        }
    }
    struct Still(f32);
    impl World for Still {
        type Scene = ();
        type Subgoal = ();

        fn scene(&mut self) -> Result<(), subgoal_engine::BoxError> {
            Ok(())
        }

        fn observe(&mut self, _: &()) -> Result<Observation, subgoal_engine::BoxError> {
            Ok(sight(false, 0, 0.0))
        }

        fn act(&mut self, action: &[f32]) -> Result<subgoal_engine::Status, subgoal_engine::BoxError> {
            self.0 = action[0];
            Ok(subgoal_engine::Status::Goal)
        }
    }
    let (mut world, executor) = (Still(0.0), Executor::new(Worded).verifier(verifier, 3));
    executor
        .rephrase(|_| vec!["better".into()])
        .carry_out(&mut world, &(), 0, &mut Trace::default())
        .unwrap();
    assert_eq!(world.0, 1.02);
}

#[test]
fn paint_keeps_to_the_side_that_the_prefix_has_taken() {
    let mut flow = POLICY.flow().unwrap();
    for side in [-1.0, 1.0] {
        let prefix: Vec<_> = (0..3).map(|step| detour(side, step)).collect();
        let draws = paint(&mut *flow, &sight(true, 0, 0.0), &prefix, 200, 1).unwrap();
        assert!(
            draws.chunks.iter().all(|chunk| chunk.actions.len() == STEPS && chunk.actions[..3] == prefix)
        );
        let kept = draws.chunks.iter().filter(|chunk| chunk.actions[3][0] * side > 0.0).count();
        // A plain draw takes either side with equal odds.
        assert!(kept > 150, "{kept} of 200 keep to the side {side}");
    }
    assert!(paint(&mut *flow, &sight(true, 0, 0.0), &vec![vec![0.0; 2]; STEPS + 1], 1, 0).is_err());
}

#[test]
fn a_correction_head_follows_the_robot_and_serves_only_its_own_policy() {
    let training = CorrectorTraining::default().chunks(2000).steps(1000);
    let (head, report) = train_corrector(&mut POLICY.clone(), &demonstrations(), &training, &|_| {}).unwrap();
    assert!(report.corrected_errors[0] < report.chunk_errors[0], "{report:?}");
    let folder = tempfile::tempdir().unwrap();
    head.save(folder.path()).unwrap();
    let head = CorrectionHead::load(folder.path(), Device::Cpu).unwrap();

    // Whichever way a chunk goes, the robot is on the left from its second step on.
    struct Left(Vec<f32>);
    impl World for Left {
        type Scene = ();
        type Subgoal = ();
        fn scene(&mut self) -> Result<(), subgoal_engine::BoxError> {
            Ok(())
        }
        fn observe(&mut self, (): &()) -> Result<Observation, subgoal_engine::BoxError> {
            Ok(sight(true, self.0.len(), -1.0))
        }
        fn act(&mut self, action: &[f32]) -> Result<subgoal_engine::Status, subgoal_engine::BoxError> {
            self.0.push(action[0]);
            Ok(subgoal_engine::Status::Open)
        }
    }
    for seed in 0..10 {
        let (mut world, mut executor) =
            (Left(Vec::new()), Executor::new(POLICY.clone()).corrector(head.clone()));
        executor.carry_out(&mut world, &(), seed, &mut Trace::default()).unwrap();
        assert!(world.0[1..].iter().all(|&across| across < -0.5), "{:?}", world.0);
    }
    let other = train_policy(&demonstrations(), &PolicyTraining::default().horizon(STEPS).steps(1), &|_| {})
        .unwrap()
        .0;
    assert!(Executor::new(other).corrector(head).check().unwrap_err().to_string().contains("another policy"));
}
