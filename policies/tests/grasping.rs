//! With default settings, a policy from few demonstrations grasps with an arm that lags.

use std::sync::LazyLock;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{BoxError, Status};
use subgoal_learn::Device;
use subgoal_policies::*;

/// The most that a step moves the hand, and how near the fingers must close.
const STRIDE: f32 = 0.05;
const NEAR: f32 = 0.01;

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    /// Actions are moves, and the features are the way to the object.
    Moves,
    /// Actions are positions, and so are the features. No origin is given.
    Setpoints,
    /// Actions are moves, and only an embedding tells where the object is.
    Camera,
}

/// A hand in the plane. It makes only a share of each move, which differs from one episode to the next. It has one try at closing.
struct Arm {
    interface: Interface,
    hand: [f32; 2],
    object: [f32; 2],
    gain: f32,
    holds: bool,
    /// The steps until the object slides away.
    slides_in: Option<usize>,
}

impl Arm {
    fn new(interface: Interface, seed: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let [hand, object] = [(); 2].map(|()| [(); 2].map(|()| rng.random_range(1.0..2.0)));
        Self { interface, hand, object, gain: rng.random_range(0.5..0.9), holds: false, slides_in: None }
    }

    fn way(&self) -> [f32; 2] {
        [0, 1].map(|axis| self.object[axis] - self.hand[axis])
    }

    fn distance(&self) -> f32 {
        self.way()[0].hypot(self.way()[1])
    }

    fn origin(&self) -> [f32; 2] {
        if self.interface == Interface::Setpoints { self.hand } else { [0.0; 2] }
    }
}

impl World for Arm {
    type Scene = ();
    type Subgoal = ();

    fn scene(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn observe(&mut self, (): &()) -> Result<Observation, BoxError> {
        let ([x, y], holds) = (self.way(), f32::from(self.holds));
        Ok(match self.interface {
            Interface::Moves => Observation::new("grasp", vec![x, y, holds]),
            Interface::Setpoints => Observation::new("grasp", [&self.hand[..], &[x, y, holds]].concat()),
            Interface::Camera => {
                let numbers =
                    [3.0, 10.0, 30.0].iter().flat_map(|zoom| [x + y, x - y].map(|it| (zoom * it).tanh()));
                Observation::new("grasp", vec![holds]).with_images(Embedding::new(7, numbers.collect()))
            }
        })
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        if action[2] > 0.5 && !self.holds {
            self.holds = self.distance() < NEAR;
            return Ok(if self.holds { Status::Open } else { Status::Failed });
        }
        let origin = self.origin();
        self.hand = [0, 1].map(|axis| self.hand[axis] + self.gain * (action[axis] - origin[axis]));
        self.object[1] += if self.slides_in == Some(0) { 0.4 } else { 0.0 };
        self.slides_in = self.slides_in.and_then(|steps| steps.checked_sub(1));
        Ok(Status::Open)
    }

    fn expert(&mut self, (): &(), _: u64) -> Result<(Vec<f32>, bool), BoxError> {
        let [x, y] =
            [0, 1].map(|axis| self.origin()[axis] + self.way()[axis] / (self.distance() / STRIDE).max(1.0));
        Ok((vec![x, y, f32::from(self.holds || self.distance() < NEAR / 2.0)], self.holds))
    }
}

fn demonstrations(interface: Interface) -> Vec<Demonstration> {
    (1000..1200).map(|seed| Arm::new(interface, seed).demonstration(&(), 0).unwrap().unwrap()).collect()
}

fn trained(interface: Interface) -> (FlowPolicy, PolicyReport) {
    train_policy(&demonstrations(interface), &PolicyTraining::default().steps(1000), &|_| {}).unwrap()
}

static MOVES: LazyLock<(FlowPolicy, PolicyReport)> = LazyLock::new(|| trained(Interface::Moves));

fn wins(interface: Interface, mut executor: Executor<impl Policy>) -> usize {
    let holds = |&seed: &u64| {
        let mut arm = Arm::new(interface, seed);
        executor.carry_out(&mut arm, &(), seed, &mut Trace::default()).unwrap();
        arm.holds
    };
    (0..50).filter(holds).count()
}

/// A policy that says nothing of itself, as a remote one does.
struct Foreign(FlowPolicy);

impl Policy for Foreign {
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        self.0.draw(observation, count, seed)
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        self.0.done(observation)
    }
}

#[test]
fn whole_chunks_close_too_soon_or_too_late_and_the_stored_trust_mends_that() {
    let (policy, report) = &*MOVES;
    assert!(report.switches == [2] && (2..32).contains(&report.trusted_actions), "{report:?}");
    let folder = tempfile::tempdir().unwrap();
    policy.save(folder.path()).unwrap();
    let policy = FlowPolicy::load(folder.path(), Device::Cpu).unwrap();
    assert!(report.threshold.is_some() && policy.first_threshold() == report.threshold);

    let long = Acting { chunk: 64.try_into().ok(), ..Acting::default() };
    let rates = [
        wins(Interface::Moves, Executor::new(Foreign(policy.clone()))),
        wins(Interface::Moves, Executor::new(policy.clone()).acting(long)),
        wins(Interface::Moves, Executor::new(policy)),
    ];
    assert!(rates[0] < 20 && rates[1] >= 40 && rates[2] >= 45, "{rates:?}");
}

#[test]
fn setpoints_need_no_origin() {
    let won = wins(Interface::Setpoints, Executor::new(trained(Interface::Setpoints).0));
    assert!(won >= 45, "{won}");
}

#[test]
fn a_policy_learns_from_images_and_refuses_those_of_another_encoder() {
    let (folder, shown) = (tempfile::tempdir().unwrap(), demonstrations(Interface::Camera));
    write_demonstrations(&folder.path().join("shown"), &shown).unwrap();
    assert_eq!(read_demonstrations(&folder.path().join("shown")).unwrap(), shown);
    let mut policy = trained(Interface::Camera).0;
    let won = wins(Interface::Camera, Executor::new(policy.clone()));
    assert!(won >= 45, "{won}");

    let blind = Observation::new("grasp", vec![0.0]);
    for (observation, message) in [
        (blind.clone(), "has no `images`"),
        (blind.clone().with_images(Embedding::new(8, vec![0.0; 6])), "another encoder"),
        (blind.clone().with_images(Embedding::new(7, vec![f32::NAN; 6])), "not finite"),
    ] {
        assert!(policy.draw(&observation, 1, 0).unwrap_err().to_string().contains(message));
    }
    let mut mixed = vec![Demonstration::default(), shown[0].clone()];
    mixed[0].push(blind, vec![0.0; 3], false);
    let error = train_policy(&mixed, &PolicyTraining::default(), &|_| {}).unwrap_err();
    assert!(error.to_string().contains("only some steps"), "{error}");
}

#[test]
fn a_monitor_from_demonstrations_alone_sees_that_a_foreign_policys_object_has_slid() {
    let training = MonitorTraining::default().steps(1000);
    let folder = tempfile::tempdir().unwrap();
    train_monitor(&demonstrations(Interface::Moves), &training, &|_| {})
        .unwrap()
        .0
        .save(folder.path())
        .unwrap();
    let monitor = LearnedMonitor::load(folder.path(), Device::Cpu).unwrap();
    let mut thresholds = Thresholds::OFF;
    thresholds.gap = monitor.threshold().unwrap();
    let [calm, disturbed] = [None, Some(2)].map(|slides_in| {
        let acting = Acting { timeout: 5, ..Acting::default() };
        let mut executor = Executor::new(Foreign(MOVES.0.clone()))
            .monitor(monitor.clone())
            .thresholds(thresholds)
            .acting(acting);
        let raises_alarm = |&seed: &u64| {
            let (mut arm, mut trace) =
                (Arm { slides_in, ..Arm::new(Interface::Moves, seed) }, Trace::default());
            executor.carry_out(&mut arm, &(), seed, &mut trace).unwrap();
            !trace.events.is_empty()
        };
        (0..50).filter(raises_alarm).count()
    });
    assert!(calm < 15 && disturbed > 35, "{calm} and {disturbed}");
}
