//! Verifiers, judges and delays each change what the loop does.

use subgoal_engine::{
    Ask, BoxError, Domain, Limits, Options, Outcomes, Search, Status, Subgoals, Uninformed,
};
use subgoal_policies::*;

/// From the start, 0, one of the doors -1 and 1 leads out. Door 2 is a detour that ends at door 1.
struct Doors;

impl Domain for Doors {
    type State = i32;
    type Subgoal = i32;

    fn status(&self, at: &i32) -> Status {
        if at.abs() == 1 { Status::Goal } else { Status::Open }
    }

    fn subgoals(&self, at: &i32, _: Ask<i32>) -> Result<Subgoals<i32>, BoxError> {
        Ok(Subgoals::All(if *at == 0 { vec![1, -1, 2] } else { vec![1] }))
    }

    fn outcomes(&self, _: &i32, door: &i32, _: u64) -> Result<Outcomes<i32>, BoxError> {
        Ok(Outcomes::Certain(*door))
    }
}

/// An action is a door to go to and a speed. The way takes 12 steps; a speed above 5, or a locked door, is a crash.
#[derive(Clone, Default)]
struct Hall {
    at: i32,
    locked: Vec<i32>,
    /// Each step's action, or none while it waited.
    log: Vec<Option<Vec<f32>>>,
}

impl World for Hall {
    type Scene = i32;
    type Subgoal = i32;

    fn scene(&mut self) -> Result<i32, BoxError> {
        Ok(self.at)
    }

    fn observe(&mut self, &door: &i32) -> Result<Observation, BoxError> {
        let features = vec![door as f32, f32::from(self.at == door), self.log.len() as f32];
        Ok(Observation::new("go", features).with_prompt("go"))
    }

    fn act(&mut self, action: &[f32]) -> Result<Status, BoxError> {
        self.log.push(Some(action.to_vec()));
        if self.log.iter().flatten().count().is_multiple_of(12) {
            self.at = action[0] as i32;
        }
        Ok(if action[1] > 5.0 || self.locked.contains(&self.at) { Status::Failed } else { Status::Open })
    }

    fn wait(&mut self) -> Result<Status, BoxError> {
        self.log.push(None);
        Ok(Status::Open)
    }

    fn fork(&mut self) -> Result<Fork<i32, i32>, BoxError> {
        Ok(Box::new(self.clone()))
    }
}

/// Its chunks have these speeds in turn, or 1 when asked politely. An action also tells the step that it was drawn
/// at, its place in the chunk, and the length of the prefix.
struct Runner(&'static [f32]);

impl Policy for Runner {
    fn draw(&mut self, observation: &Observation, count: usize, seed: u64) -> Result<Draws, BoxError> {
        self.draw_after(observation, &[], count, seed)
    }

    fn draw_after(
        &mut self,
        seen: &Observation,
        prefix: &[Vec<f32>],
        count: usize,
        _: u64,
    ) -> Result<Draws, BoxError> {
        let chunk = |&speed: &f32| {
            let speed = if seen.prompt == "please go" { 1.0 } else { speed };
            Chunk::new(
                (0..12)
                    .map(|step| {
                        vec![seen.features[0], speed, seen.features[2], step as f32, prefix.len() as f32]
                    })
                    .collect(),
            )
        };
        Ok(Draws::new(self.0.iter().cycle().take(count).map(chunk).collect(), 0.0))
    }

    fn done(&mut self, observation: &Observation) -> Result<f32, BoxError> {
        Ok(observation.features[1])
    }
}

fn agent(executor: Executor<Runner>) -> Agent<DomainPlanner<Doors, Uninformed>, Runner> {
    let search = Search::new(Doors, Options::default()).unwrap();
    Agent::new(DomainPlanner::new(search, Uninformed, Limits::default()), executor)
}

fn delayed(delay: usize, switching: Switching) -> Acting {
    Acting { delay: Some(delay), switching: Some(switching), ..Acting::default() }
}

fn acting(speeds: &'static [f32], acting: Acting) -> Executor<Runner> {
    Executor::new(Runner(speeds)).acting(acting)
}

fn simulating(speeds: &'static [f32], candidates: usize) -> Executor<Runner> {
    Executor::new(Runner(speeds)).verifier(Simulating::default(), candidates)
}

#[test]
fn simulating_runs_the_first_chunk_that_works_and_leaves_the_world_alone_till_then() {
    const SPEEDS: &[f32] = &[9.0, 8.0, 3.0, 2.0];
    assert_eq!(agent(Executor::new(Runner(SPEEDS))).run(&mut Hall::default(), 0).unwrap().stop, Stop::Failed);
    let mut hall = Hall::default();
    let run = agent(simulating(SPEEDS, 4)).run(&mut hall, 0).unwrap();
    assert_eq!(
        (run.stop, run.replans, run.trace.overruled, run.trace.rollout_steps),
        (Stop::Goal, 0, 1, 1 + 1 + 12)
    );
    assert_eq!(hall.log.iter().flatten().map(|action| action[1]).collect::<Vec<_>>(), [3.0; 12]);
}

#[test]
fn where_no_chunk_matches_it_plans_another_way_or_stops_before_a_crash() {
    let mut hall = Hall { locked: vec![1], ..Hall::default() };
    let run = agent(simulating(&[1.0], 2)).run(&mut hall, 0).unwrap();
    assert_eq!((run.stop, run.replans, hall.at), (Stop::Goal, 1, -1));
    assert!(run.trace.events.iter().any(|event| event.what == Happening::Fired(Trigger::Unverified)));

    let run = agent(simulating(&[9.0], 2)).run(&mut Hall::default(), 0).unwrap();
    assert_eq!((run.stop, run.trace.steps, run.trace.rejections), (Stop::Stuck, 0, 9));
    let stubborn = acting(&[9.0], Acting { replan: false, ..Acting::default() });
    let run = agent(stubborn.verifier(Simulating::default(), 2)).run(&mut Hall::default(), 0).unwrap();
    assert_eq!(run.stop, Stop::Failed);
}

#[test]
fn the_verifier_is_offered_the_equally_good_subgoals_and_no_detour() {
    let last = |offers: Offers| {
        let doors: Vec<_> = offers.offers.iter().map(|offer| offer.observation.features[0]).collect();
        assert_eq!(doors, [1.0, -1.0]);
        Ok(Verdict::accept(1, 0))
    };
    let mut hall = Hall::default();
    let executor = acting(&[1.0], Acting { variants: Some(3), ..Acting::default() });
    let run = agent(executor.verifier(last, 2)).run(&mut hall, 0).unwrap();
    assert_eq!((run.stop, run.replans, hall.at), (Stop::Goal, 0, -1));
    assert_eq!(run.trace.events[2].what, Happening::Switched { subgoal: "-1".into() });
}

#[test]
fn a_rephrasing_gives_a_policy_that_takes_text_another_chance() {
    let executor = simulating(&[9.0], 2).rephrase(|prompt| vec![format!("please {prompt}")]);
    assert_eq!(agent(executor).run(&mut Hall::default(), 0).unwrap().stop, Stop::Goal);
}

#[test]
fn the_loop_follows_the_plan_that_the_judge_picks() {
    let longest = |_: &i32, plans: &[Plan<i32, i32>]| {
        Ok((0..plans.len()).max_by_key(|&at| plans[at].steps.len()).unwrap())
    };
    let executor = acting(&[1.0], Acting { plans: Some(5), ..Acting::default() });
    let run = agent(executor).judge(longest).run(&mut Hall::default(), 0).unwrap();
    assert_eq!(
        run.trace.events[0].what,
        Happening::Planned { value: 1.0, plan: vec!["2".into(), "1".into()] }
    );
    assert_eq!((run.stop, run.trace.steps), (Stop::Goal, 24));
}

#[test]
fn under_a_delay_the_old_chunk_runs_on_and_the_new_one_starts_that_far_in() {
    for (switching, prefix) in [(Switching::Naive, 0), (Switching::Rtc, 3)] {
        let mut hall = Hall::default();
        let options = Acting { chunk: std::num::NonZeroUsize::new(4), ..delayed(3, switching) };
        agent(acting(&[1.0], options)).run(&mut hall, 0).unwrap();
        let log: Vec<_> =
            hall.log.iter().map(|it| it.as_ref().map(|it| [2, 3, 4].map(|at| it[at] as usize))).collect();
        let first = (0..7).map(|step| Some([0, step, 0]));
        let second = (3..7).map(|step| Some([7, step, prefix]));
        let expected: Vec<_> =
            [None; 3].into_iter().chain(first).chain(second).chain([Some([11, 3, prefix])]).collect();
        assert_eq!(log[..15], expected);
    }
    let error = agent(acting(&[1.0], delayed(7, Switching::Naive))).run(&mut Hall::default(), 0).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("a delay of 7 is past 6"));
}

#[test]
fn a_gate_that_always_fires_still_lets_a_delayed_robot_move() {
    let executor = acting(&[1.0], delayed(4, Switching::Naive)).monitor(|_: Check| Ok(1.0));
    assert_eq!(agent(executor).run(&mut Hall::default(), 0).unwrap().stop, Stop::Goal);
}

#[test]
fn a_chunk_that_is_only_doubted_runs_once_no_other_plan_is_left() {
    let doubting = acting(&[1.0], Acting { retries: Some(0), ..Acting::default() })
        .verifier(|_: Offers| Ok(Verdict::doubt(0, 0)), 1);
    let run = agent(doubting).run(&mut Hall::default(), 0).unwrap();
    assert_eq!((run.stop, run.replans, run.trace.steps), (Stop::Goal, 3, 12));
}

#[test]
fn endless_subgoals_that_are_all_rejected_use_up_the_replans() {
    struct Endless;
    impl Planner for Endless {
        type Scene = i32;
        type Subgoal = i32;

        fn plan(&mut self, _: &i32, bans: &Bans<i32>) -> Result<Plan<i32, i32>, BoxError> {
            Ok(Plan::new(1.0, vec![(bans.here.len() as i32 + 1, None)]))
        }

        fn appraise(&mut self, _: &i32) -> Result<Appraisal, BoxError> {
            Ok(Appraisal::new(1.0, 0.0))
        }

        fn status(&mut self, _: &i32) -> Result<Status, BoxError> {
            Ok(Status::Open)
        }

        fn same(&self, one: &i32, other: &i32) -> bool {
            one == other
        }
    }
    let executor = acting(&[9.0], Acting { replans: 3, ..Acting::default() });
    let run = Agent::new(Endless, executor.verifier(Simulating::default(), 1))
        .run(&mut Hall::default(), 0)
        .unwrap();
    assert_eq!((run.stop, run.replans), (Stop::ReplanLimit, 10));
}

#[test]
fn an_executor_alone_takes_the_chunk_whose_scene_fits() {
    let (mut hall, mut trace) = (Hall::default(), Trace::default());
    let ending =
        simulating(&[9.0, 2.0], 2).carry_out_to(&mut hall, &1, |&at| f32::from(at == 1), 0, &mut trace);
    assert_eq!((ending.unwrap(), hall.at, trace.rejections), (Ending::Done, 1, 0));
    simulating(&[2.0], 1).carry_out_to(&mut hall, &2, |_| 0.5, 0, &mut trace).unwrap();
    assert_eq!(trace.rejections, 1);
}

#[test]
fn a_corrector_mends_every_action_from_the_latest_observation() {
    let slow_down =
        |check: Check| Ok(vec![check.chunk.actions[check.step][0], 1.0, check.now.features[2], 0.0, 0.0]);
    let mut hall = Hall::default();
    let run = agent(Executor::new(Runner(&[9.0])).corrector(slow_down)).run(&mut hall, 0).unwrap();
    assert_eq!((run.stop, run.trace.corrector.calls), (Stop::Goal, 12));
    assert!(hall.log.iter().flatten().enumerate().all(|(step, action)| action[2] == step as f32));

    let refusal = |executor| agent(executor).run(&mut Hall::default(), 0).unwrap_err().to_string();
    assert!(
        refusal(Executor::new(Runner(&[1.0])).corrector(|_: Check| Ok(vec![0.0])))
            .contains("5 finite numbers")
    );
    assert!(refusal(acting(&[1.0], delayed(2, Switching::A2c2))).contains("needs a `corrector`"));
    assert!(refusal(acting(&[1.0], delayed(2, Switching::Paint))).contains("has a `flow`"));
}

#[test]
fn rollouts_tell_a_draw_whose_chunks_end_differently_and_leave_the_episode_as_it_is() {
    for (speeds, is_mixed) in [(&[1.0, 9.0], true), (&[1.0, 2.0], false)] {
        let ((recorder, recorded), mut hall) = (Rollouts::recorder(), Hall::default());
        let run = agent(Executor::new(Runner(speeds)).verifier(recorder, 2)).run(&mut hall, 0).unwrap();
        assert_eq!((run.stop, hall.log.len()), (Stop::Goal, 12));
        assert_eq!(recorded.try_iter().map(|draw| draw.is_mixed()).collect::<Vec<_>>(), [is_mixed]);
    }
}

#[test]
fn the_robot_waits_for_a_slow_search_but_not_for_one_that_ran_during_the_last_subgoal() {
    /// It sees one door ahead, in 10 expansions. The third leads out.
    struct Nearsighted;
    impl Planner for Nearsighted {
        type Scene = i32;
        type Subgoal = i32;

        fn plan(&mut self, at: &i32, _: &Bans<i32>) -> Result<Plan<i32, i32>, BoxError> {
            let mut plan = Plan::new(1.0, vec![(at + 1, Some(at + 1))]);
            plan.expansions = 10;
            Ok(plan)
        }

        fn appraise(&mut self, _: &i32) -> Result<Appraisal, BoxError> {
            Ok(Appraisal::new(1.0, 0.0))
        }

        fn status(&mut self, at: &i32) -> Result<Status, BoxError> {
            Ok(if *at == 3 { Status::Goal } else { Status::Open })
        }

        fn same(&self, one: &i32, other: &i32) -> bool {
            one == other
        }
    }
    // A search takes 5 control steps or 20, and a subgoal 12.
    for (search_rate, plan_ahead, waited) in [(64.0, false, 3 * 5), (64.0, true, 5), (16.0, true, 20 + 2 * 8)]
    {
        let (mut acting, mut hall) = (Acting::default(), Hall::default());
        acting.control_rate = Some(32.0);
        acting.search_rate = Some(search_rate);
        acting.plan_ahead = Some(plan_ahead);
        let executor = Executor::with_acting(Runner(&[1.0]), acting, None);
        let run = Agent::new(Nearsighted, executor).run(&mut hall, 0).unwrap();
        assert_eq!((run.stop, run.trace.waited, hall.log.len()), (Stop::Goal, waited, 3 * 12 + waited));
    }
}
