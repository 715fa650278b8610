//! An episode under way.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Odds;

use super::patience::{Allowance, Patience};
use super::timing::Ahead;
use crate::{Plan, Planner, Source, Trace};

/// What an agent tried in an episode, and what came of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Journal<Scene, Subgoal> {
    /// The scene at the start.
    pub start: Scene,
    /// Each try that moved the robot, with the scene after it.
    pub tries: Vec<(Subgoal, Scene)>,
    /// For each of those that changed the scene, and for the last, its place and the probability that its plan gave to
    /// losing by it. A subgoal that no search chose has none.
    pub risks: Vec<(usize, f64)>,
    /// For each try, the control step at which it ended.
    pub ends: Vec<usize>,
}

impl<Scene, Subgoal> Journal<Scene, Subgoal> {
    pub(super) fn last_scene(&self) -> &Scene {
        self.tries.last().map_or(&self.start, |(_, scene)| scene)
    }

    pub(super) fn last_scene_mut(&mut self) -> &mut Scene {
        self.tries.last_mut().map_or(&mut self.start, |(_, scene)| scene)
    }

    /// The scenes before the last.
    pub(super) fn earlier_scenes(&self) -> impl Iterator<Item = &Scene> {
        let scenes = [&self.start].into_iter().chain(self.tries.iter().map(|(_, scene)| scene));
        scenes.take(self.tries.len())
    }
}

/// A subgoal to come.
pub(super) struct Step<S: Planner> {
    pub subgoal: S::Subgoal,
    /// The scene that it should bring about, if that is known.
    pub predicted: Option<S::Scene>,
    pub odds: Odds,
    /// A random subgoal has none.
    pub source: Option<Source>,
}

pub(super) type Steps<S> = VecDeque<Step<S>>;

pub(super) fn steps<S: Planner>(plan: Plan<S::Subgoal, S::Scene>) -> Steps<S> {
    let odds = plan.odds.into_iter().chain(std::iter::repeat(Odds::default()));
    plan.steps
        .into_iter()
        .zip(odds)
        .enumerate()
        .map(|(plan_step, ((subgoal, predicted), odds))| Step {
            subgoal,
            predicted,
            odds,
            source: plan.search.map(|search| Source { search, plan_step }),
        })
        .collect()
}

pub(super) struct Episode<S: Planner> {
    pub seed: u64,
    /// Decides when to explore.
    pub rng: Pcg64Mcg,
    pub trace: Trace,
    pub journal: Journal<S::Scene, S::Subgoal>,
    pub plan: Steps<S>,
    /// The subgoal of the last try, unless the robot has waited since.
    pub last_tried: Option<S::Subgoal>,
    /// Whether to stop at the plan's end, though the goal is only likely there.
    pub stops: bool,
    /// The evaluator's value of the scene after the last search or achieved subgoal.
    pub value: f32,
    pub patience: Patience<S::Subgoal>,
    pub allowance: Allowance,
    /// The control step at which the searches that the robot waits for have ended.
    pub searching_until: usize,
    pub ahead: Option<Ahead<S>>,
    /// Searches after the first.
    pub replans: usize,
    /// Whether the last try changed nothing, though it is among the journal's risks.
    pub was_idle: bool,
    /// Whether the scene has changed since the last search, and whether a random subgoal has been taken.
    pub has_moved: bool,
    pub has_explored: bool,
}

impl<S: Planner<Subgoal: Clone + PartialEq>> Episode<S> {
    pub fn new(start: S::Scene, seed: u64) -> Self {
        Self {
            seed,
            rng: Pcg64Mcg::seed_from_u64(seed),
            trace: Trace::default(),
            journal: Journal { start, tries: Vec::new(), risks: Vec::new(), ends: Vec::new() },
            plan: VecDeque::new(),
            last_tried: None,
            stops: false,
            value: 0.0,
            patience: Patience::new(),
            allowance: Allowance::default(),
            searching_until: 0,
            ahead: None,
            replans: 0,
            was_idle: false,
            has_moved: false,
            has_explored: false,
        }
    }

    /// Adds a try at the plan's first subgoal to the journal.
    pub fn note_try(&mut self, after: S::Scene, is_idle: bool) {
        let (Step { subgoal, odds, source, .. }, Journal { tries, risks, ends, .. }) =
            (&self.plan[0], &mut self.journal);
        risks.truncate(risks.len() - usize::from(self.was_idle));
        risks.extend(source.map(|_| (tries.len(), odds.lost)));
        self.was_idle = is_idle && source.is_some();
        ends.push(self.trace.steps);
        tries.push((subgoal.clone(), after));
    }

    pub fn scene(&self) -> &S::Scene {
        self.journal.last_scene()
    }
}
