//! A baseline as the loop's planner.

use std::sync::Arc;

use subgoal_engine::{BoxError, Status};
use subgoal_graph::{Loading, Scene, Skills, State, SubgoalId, Task};
use subgoal_policies::{Acting, Appraisal, Bans, Plan, Planner, Scenario, Subgoal, Tracker};

/// Whether a subgoal may be taken in a state.
pub(super) type Allowed<'a> = &'a dyn Fn(&State, SubgoalId) -> bool;

/// Finds a plan from the start of a task.
pub(super) type Find<'a> =
    Box<dyn FnMut(&Arc<Task>, Allowed) -> Result<Plan<SubgoalId, State>, BoxError> + 'a>;

/// All but finding the plan is left to `rest`.
pub(super) struct Baseline<'a, P> {
    pub find: Find<'a>,
    pub skills: Skills,
    pub rest: P,
}

/// The plan of the scenario's written rule, as far as the skills allow it.
pub(super) fn by_rule(
    scenario: &dyn Scenario,
    task: &Task,
    allowed: Allowed,
) -> Result<Plan<SubgoalId, State>, BoxError> {
    let (mut state, mut steps) = (task.start().clone(), Vec::new());
    for call in scenario.rule(task.start_scene())? {
        let Some(subgoal) = task.mend(&state, &call).filter(|&it| allowed(&state, it)) else { break };
        let Some(next) = task.meant_successor(&state, subgoal)? else { break };
        steps.push((subgoal, Some(next.clone())));
        state = next;
    }
    Ok(Plan::new(f64::from(u8::from(!steps.is_empty())), steps))
}

#[deny(clippy::missing_trait_methods, reason = "a default would hide what it wraps")]
impl<P: Planner<Scene = Scene, Subgoal = Subgoal>> Planner for Baseline<'_, P> {
    type Scene = Scene;
    type Subgoal = Subgoal;

    fn plan(&mut self, scene: &Scene, bans: &Bans<Subgoal>) -> Result<Plan<Subgoal, Scene>, BoxError> {
        let task =
            Arc::new(Task::load(self.skills.clone(), scene, &Loading::default().keep_all_facts(true))?);
        let allowed =
            |at: &State, id| bans.at(at == task.start()).all(|subgoal| subgoal.call != task.call(id));
        Ok((self.find)(&task, &allowed)?.named(&task)?)
    }

    fn appraise(&mut self, scene: &Scene) -> Result<Appraisal, BoxError> {
        self.rest.appraise(scene)
    }

    fn status(&mut self, scene: &Scene) -> Result<Status, BoxError> {
        self.rest.status(scene)
    }

    fn same(&self, one: &Scene, other: &Scene) -> bool {
        self.rest.same(one, other)
    }

    fn likeness(&self, one: &Scene, other: &Scene) -> f32 {
        self.rest.likeness(one, other)
    }

    fn differences(&self, seen: &Scene, predicted: &Scene) -> Vec<String> {
        self.rest.differences(seen, predicted)
    }

    fn is_between(&self, scene: &Scene, start: &Scene, end: Option<&Scene>) -> bool {
        self.rest.is_between(scene, start, end)
    }

    fn mend(
        &mut self,
        scene: &Scene,
        steps: &mut [(&mut Subgoal, &mut Option<Scene>)],
    ) -> Result<bool, BoxError> {
        self.rest.mend(scene, steps)
    }

    fn begin_episode(&mut self, acting: &Acting) {
        self.rest.begin_episode(acting);
    }

    fn explore(
        &mut self,
        scene: &Scene,
        bans: &Bans<Subgoal>,
        seed: u64,
    ) -> Result<Plan<Subgoal, Scene>, BoxError> {
        self.rest.explore(scene, bans, seed)
    }

    fn tracker(&self, steps: usize) -> Option<Box<dyn Tracker<Scene>>> {
        self.rest.tracker(steps)
    }
}
