//! The loop on a domain that is no scene graph: each trigger fires on its cause, and only then.

use subgoal_engine::{
    Ask, BoxError, Domain, Evaluation, Leaf, Limits, Options, Outcomes, Search, Status, Subgoals,
};
use subgoal_policies::*;

/// Rooms 0 to 3 in a row. The goal is the last, or room 7 further on, and -1 is a pit.
struct Rooms;

impl Domain for Rooms {
    type State = i32;
    type Subgoal = i32;

    fn status(&self, room: &i32) -> Status {
        match room {
            3 | 7 => Status::Goal,
            -1 => Status::Failed,
            _ => Status::Open,
        }
    }

    /// A subgoal is the room to go to. Room 9 has no door, and room 5 has two.
    fn subgoals(&self, room: &i32, _: Ask<i32>) -> Result<Subgoals<i32>, BoxError> {
        Ok(Subgoals::All(match room {
            9 => vec![],
            5 => vec![3, 6],
            _ => vec![room + 1],
        }))
    }

    fn outcomes(&self, _: &i32, next: &i32, _: u64) -> Result<Outcomes<i32>, BoxError> {
        Ok(Outcomes::Listed(vec![(*next, 1.0)]))
    }
}

/// What goes wrong.
#[derive(Clone, Copy, Default)]
struct Trouble {
    /// At this step the robot is carried to this room.
    carried: Option<(usize, i32)>,
    /// Whenever it reaches room 2, it is carried back to room 0.
    looping: bool,
    /// For these steps it cannot move.
    blocked: (usize, usize),
    /// At this step the running chunk stops fitting.
    jolt: Option<usize>,
    /// In room 1, the evaluator's value falls, its spread is wide, or the policy's chunks disagree.
    gloomy: bool,
    unsure: bool,
    torn: bool,
}

/// A room is 8 steps long.
struct Corridor {
    position: i32,
    step: usize,
    trouble: Trouble,
}

impl World for Corridor {
    type Scene = i32;
    type Subgoal = i32;

    fn scene(&mut self) -> Result<i32, BoxError> {
        Ok(self.position.div_euclid(8))
    }

    fn observe(&mut self, room: &i32) -> Result<Observation, BoxError> {
        let (torn, jolted) =
            (self.trouble.torn && self.scene()? == 1, self.trouble.jolt.is_some_and(|at| at <= self.step));
        Ok(Observation::new(
            "walk",
            vec![(8 * room - self.position) as f32, f32::from(torn), f32::from(jolted)],
        ))
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        let Trouble { carried, looping, blocked, .. } = self.trouble;
        self.position += if (blocked.0..blocked.1).contains(&self.step) { 0 } else { action[0] as i32 };
        self.step += 1;
        match carried {
            Some((step, room)) if step == self.step => self.position = 8 * room,
            _ if looping && self.position == 16 => self.position = 0,
            _ => {}
        }
        Ok(if self.position < 0 { Status::Failed } else { Status::Open })
    }
}

struct Walker;

impl Policy for Walker {
    fn draw(&mut self, observation: &Observation, count: usize, _: u64) -> Result<Draws, BoxError> {
        let chunk =
            Chunk::new((0..8).map(|step| vec![f32::from((step as f32) < observation.features[0])]).collect());
        Ok(Draws::new(vec![chunk; count], observation.features[1]))
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        Ok(f32::from(observation.features[0] <= 0.0))
    }
}

fn acting(replan: bool) -> Acting {
    Acting { timeout: 24, replans: 5, replan, ..Acting::default() }
}

fn executor(acting: Acting) -> Executor<Walker> {
    Executor::new(Walker)
        .acting(acting)
        .monitor(|check: Check| Ok((check.now.features[2] - check.then.features[2]).abs()))
}

fn run_with(trouble: Trouble, executor: Executor<Walker>, budget: u64) -> Run {
    let evaluator = move |leaves: &[Leaf<i32, i32>]| {
        let evaluate = |leaf: &Leaf<i32, i32>| {
            let value = if trouble.gloomy && leaf.state == 1 { 0.3 } else { 0.9 };
            Evaluation::probability(value).with_spread(f32::from(trouble.unsure && leaf.state == 1))
        };
        Ok(leaves.iter().map(evaluate).collect())
    };
    let planner = DomainPlanner::new(
        Search::new(Rooms, Options::default()).unwrap(),
        evaluator,
        Limits::unlimited().budget(budget),
    );
    Agent::new(planner, executor).run(&mut Corridor { position: 0, step: 0, trouble }, 0).unwrap()
}

/// How the episode ended, and the names of all that fired.
fn summary(run: &Run) -> (Stop, Vec<String>) {
    let events = run.trace.events.iter().map(|event| serde_json::to_value(event).unwrap());
    let name = |event: serde_json::Value| {
        Some(event["trigger"].as_str().or((event["event"] == "alarm").then_some("alarm"))?.to_owned())
    };
    (run.stop, events.filter_map(name).collect())
}

fn check(trouble: Trouble, replans: bool, stop: Stop, fired: &[&str]) -> Run {
    let run = run_with(trouble, executor(acting(replans)), 100);
    assert_eq!(summary(&run), (stop, fired.iter().map(ToString::to_string).collect()));
    run
}

#[test]
fn nothing_fires_when_nothing_goes_wrong() {
    let run = check(Trouble::default(), true, Stop::Goal, &[]);
    assert_eq!((run.predicted, run.success, run.replans, run.trace.steps), (1.0, true, 0, 24));
}

#[test]
fn each_trigger_fires_on_its_cause_alone_and_the_episode_recovers() {
    let calm = Trouble::default();
    let cases = [
        (Trouble { carried: Some((15, 0)), ..calm }, "mismatch"),
        (Trouble { blocked: (8, 32), ..calm }, "timeout"),
        (Trouble { gloomy: true, ..calm }, "value-drop"),
        (Trouble { unsure: true, ..calm }, "spread"),
        (Trouble { torn: true, ..calm }, "disagreement"),
    ];
    for (trouble, trigger) in cases {
        assert_eq!(check(trouble, true, Stop::Goal, &[trigger]).replans, 1);
    }
}

#[test]
fn an_event_gives_the_threshold_that_was_passed_and_the_search_that_is_followed() {
    let texts = |run: &Run| run.trace.events.iter().map(ToString::to_string).collect::<Vec<_>>();
    let unsure = Trouble { unsure: true, ..Trouble::default() };
    let run = run_with(unsure, executor(acting(true)), 100);
    let threshold = Thresholds::default().spread;
    let expected =
        format!("trigger: the ensemble is unsure (spread 1.000), past the threshold of {threshold:.3}");
    assert!(texts(&run).contains(&expected), "{:?}", texts(&run));

    let tries = run.trace.events.iter().filter(|event| matches!(event.what, Happening::Began { .. }));
    let sources: Vec<_> = tries.map(|event| event.source.map(|it| (it.search, it.plan_step))).collect();
    assert_eq!(sources, [Some((0, 0)), Some((1, 0)), Some((1, 1))]);
}

#[test]
fn a_plan_that_ends_early_is_continued() {
    assert_eq!(
        summary(&run_with(Trouble::default(), executor(acting(true)), 2)),
        (Stop::Goal, vec!["plan-ended".to_owned()])
    );
}

#[test]
fn the_gate_draws_a_new_chunk_without_a_search() {
    let jolt = Trouble { jolt: Some(10), ..Trouble::default() };
    let run = check(jolt, true, Stop::Goal, &["alarm"]);
    assert_eq!((run.replans, run.trace.policy.calls), (0, 4));
    assert_eq!(
        run_with(jolt, executor(Acting { alarms: Some(0), ..acting(true) }), 100).stop,
        Stop::AlarmLimit
    );
    assert_eq!(
        summary(&run_with(jolt, executor(acting(true)).thresholds(Thresholds::OFF), 100)),
        (Stop::Goal, vec![])
    );
}

#[test]
fn trouble_that_lasts_ends_in_a_stop_with_its_reason() {
    let calm = Trouble::default();
    check(Trouble { blocked: (8, usize::MAX), ..calm }, true, Stop::Stuck, &["timeout"; 3]);
    assert_eq!(
        check(Trouble { looping: true, ..calm }, true, Stop::ReplanLimit, &["mismatch"; 6]).replans,
        5
    );
    check(Trouble { carried: Some((3, -1)), ..calm }, true, Stop::Failed, &[]);
    check(Trouble { carried: Some((3, 9)), ..calm }, true, Stop::NoPlan, &["mismatch"]);
}

#[test]
fn a_subgoal_whose_tries_run_out_is_planned_around() {
    // The walker cannot go backwards, so from room 5 it gives up on the near goal and takes the far one.
    let run = run_with(Trouble { carried: Some((3, 5)), ..Trouble::default() }, executor(acting(true)), 100);
    let plans = run.trace.events.iter().filter_map(|event| match &event.what {
        Happening::Planned { plan, .. } => Some(plan.join(" ")),
        _ => None,
    });
    assert_eq!(plans.collect::<Vec<_>>(), ["1 2 3", "3", "3", "3", "6 7"]);
    assert!(run.success);
}

#[test]
fn without_replanning_it_retries_and_gates_but_never_searches_again() {
    let calm = Trouble::default();
    let cases = [
        (Trouble { blocked: (8, 32), jolt: Some(2), ..calm }, Stop::Goal, &["alarm", "timeout"][..]),
        (Trouble { gloomy: true, unsure: true, torn: true, ..calm }, Stop::Goal, &[]),
        (Trouble { blocked: (16, usize::MAX), ..calm }, Stop::PlanEnded, &["timeout"; 3]),
    ];
    for (trouble, stop, fired) in cases {
        assert_eq!(check(trouble, false, stop, fired).trace.search.calls, 1);
    }
}

#[test]
fn calibration_takes_its_quantile_from_successful_episodes_alone() {
    let with_gap = |gap: f32, trouble| {
        run_with(
            trouble,
            executor(acting(true)).monitor(move |_: Check| Ok(gap)).thresholds(Thresholds::OFF),
            100,
        )
    };
    let mut runs: Vec<Run> = (1..=33).map(|gap| with_gap(gap as f32, Trouble::default())).collect();
    runs.push(with_gap(1000.0, Trouble { blocked: (8, usize::MAX), ..Trouble::default() }));
    // Each success has three chunks, so there are 99 readings, and the 90th is 30.
    assert_eq!(Thresholds::calibrate(&runs, 0.1).unwrap().gap, 30.0);
    assert_eq!(Thresholds::calibrate(&runs, 0.001).unwrap().gap, f32::INFINITY);
    assert!(Thresholds::calibrate(&runs, 1.0).is_err());
}
