//! Several plans from one scene, for a judge or a verifier to choose among.

use subgoal_engine::BoxError;

use crate::planner::PlanOf;
use crate::{Bans, Error, Plan, Planner, Trace};

/// Chooses among plans. A closure is one.
pub trait PlanJudge<Subgoal, Scene> {
    /// The place of the plan to follow from `scene`. There are two or more, and the first is the search's best.
    fn choose(&mut self, scene: &Scene, plans: &[Plan<Subgoal, Scene>]) -> Result<usize, BoxError>;
}

impl<Subgoal, Scene, F> PlanJudge<Subgoal, Scene> for F
where
    F: FnMut(&Scene, &[Plan<Subgoal, Scene>]) -> Result<usize, BoxError>,
{
    fn choose(&mut self, scene: &Scene, plans: &[Plan<Subgoal, Scene>]) -> Result<usize, BoxError> {
        self(scene, plans)
    }
}

/// The best plan, which may be empty, then the best that starts otherwise, and so on up to `count`. The list ends
/// early at a plan that fails `qualifies(best, plan)`.
pub(super) fn shortlist<S: Planner<Subgoal: Clone>>(
    planner: &mut S,
    scene: &S::Scene,
    bans: &Bans<S::Subgoal>,
    count: usize,
    qualifies: impl Fn(&PlanOf<S>, &PlanOf<S>) -> bool,
    trace: &mut Trace,
) -> Result<Vec<PlanOf<S>>, Error> {
    let (mut bans, mut plans) = (bans.clone(), Vec::new());
    loop {
        let search = Some(trace.search.calls);
        let plan =
            Plan { search, ..trace.search.time(|| planner.plan(scene, &bans)).map_err(Error::Planner)? };
        trace.expansions += plan.expansions;
        if plans.first().is_some_and(|best| plan.steps.is_empty() || !qualifies(best, &plan)) {
            return Ok(plans);
        }
        let first = plan.steps.first().map(|step| step.0.clone());
        plans.push(plan);
        match first {
            Some(first) if plans.len() < count => bans.here.push(first),
            _ => return Ok(plans),
        }
    }
}
