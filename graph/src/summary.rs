//! What a task was understood to be, and what looks like a slip in it.

use std::collections::BTreeMap;

use serde::Serialize;
use subgoal_engine::{Domain, Status};

use crate::explain::Explainer;
use crate::{SubgoalId, Task, Warning};

/// A task in outline. It serializes as `subgoal check --json` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The name of the skills' domain.
    pub domain: String,
    /// The scene's objects, by type.
    pub objects: BTreeMap<String, Vec<String>>,
    /// In a [focused](Task::is_focused) task, how many objects are in focus. All counts are then of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_focus: Option<usize>,
    /// Each skill, with the subgoals that it gives.
    pub skills: Vec<(String, usize)>,
    /// The subgoals in all.
    pub subgoals: usize,
    /// Those that are applicable at the start. One with controls counts once, whatever values they can take.
    pub applicable: usize,
    /// The goal, as a PDDL formula.
    pub goal: String,
    /// The formulas that must always hold. A scene that breaks one has failed.
    pub always: Vec<String>,
    /// The numbers that a state holds: those that a skill changes and something reads.
    pub numbers: usize,
    /// The facts that rules can derive.
    pub derived: usize,
    /// The facts that are hidden.
    pub hidden: usize,
    /// Each skill that has controls, with their names.
    pub controls: BTreeMap<String, Vec<String>>,
    /// What is known of the start with no search.
    pub status: Status,
    /// The task's own warnings, and those that only grounding shows.
    pub warnings: Vec<Warning>,
}

impl Summary {
    /// The outline of `task`.
    pub fn of(task: &Task) -> Self {
        let (parts, scene) = (&task.skills().parts, task.start_scene());
        let mut objects: BTreeMap<_, Vec<_>> = BTreeMap::new();
        scene
            .objects()
            .iter()
            .for_each(|object| objects.entry(object.kind.clone()).or_default().push(object.name.clone()));
        let mut skills: Vec<_> = parts.skills.iter().map(|skill| (skill.name.clone(), 0)).collect();
        task.ground.subgoals.iter().for_each(|subgoal| skills[subgoal.call[0] as usize].1 += 1);
        let controlled = parts.skills.iter().filter(|skill| !skill.controls.is_empty());
        let mut summary = Self {
            domain: parts.name.clone(),
            objects,
            in_focus: task.is_focused().then(|| task.object_count()),
            skills,
            subgoals: task.ground.subgoals.len(),
            applicable: task.enabled(task.start()).len(),
            goal: scene.goal().unwrap_or_default(),
            always: parts
                .constraints
                .iter()
                .chain(&scene.constraints)
                .map(|it| it.expr.to_string())
                .collect(),
            numbers: task.start().numbers().len(),
            hidden: task.frame.hidden.len(),
            derived: task.ground.rules.heads().len(),
            controls: controlled.map(|skill| (skill.name.clone(), skill.controls.clone())).collect(),
            status: task.status(task.start()),
            warnings: task.warnings().to_vec(),
        };
        summary.warnings.extend(summary.slips(task));
        summary
    }

    fn slips(&self, task: &Task) -> Vec<Warning> {
        let scene = task.start_scene();
        let whole = task.with_dropped(task.start(), scene.facts());
        let obstacle = (!task.is_focused()).then(|| Explainer::new(task, None).out_of_reach(&whole, true));
        let mut messages = Vec::from_iter(obstacle.flatten().map(|cause| cause.words));
        messages.extend(
            match self.status {
                Status::Goal => Some("the goal already holds at the start"),
                Status::Failed => Some("the start is already in the failure set"),
                _ if self.applicable == 0 => {
                    Some("no subgoal is applicable at the start; a fact may be missing from it")
                }
                Status::DeadEnd if messages.is_empty() => {
                    Some("no way leads to the goal, even if every outcome goes well")
                }
                _ => None,
            }
            .map(str::to_owned),
        );
        let mut can_fail = self.status == Status::Failed;
        task.ground.always.visit(&mut |_| can_fail = true);
        if !self.always.is_empty() && !can_fail && !task.is_focused() {
            messages.push("no skill can bring about the failure set".to_owned());
        }
        let goal = scene.goal.as_ref().map_or(scene.place.clone(), |goal| goal.place.at(goal.expr.line));
        let idle = task
            .skills()
            .parts
            .skills
            .iter()
            .zip(&self.skills)
            .filter(|(_, counted)| counted.1 == 0 && !task.is_focused());
        let idle = idle.map(|(skill, _)| {
            skill.place.warning(format!("the skill `{}` can never be used in this scene", skill.name))
        });
        messages
            .into_iter()
            .map(|message| goal.warning(message))
            .chain(idle)
            .chain(unbounded_controls(task))
            .chain(unset_numbers(task))
            .collect()
    }
}

/// A warning for each skill with a control that the built-in sampler finds no bounds for at the start.
fn unbounded_controls(task: &Task) -> Vec<Warning> {
    let mut firsts: Vec<u32> = (0..task.ground.subgoals.len() as u32).collect();
    firsts.dedup_by_key(|&mut subgoal| task.ground.subgoals[subgoal as usize].call[0]);
    let warning = |subgoal: SubgoalId| {
        let control = task.built_in_sampler(task.start(), subgoal)?.unbounded()?;
        Some(task.skill_place(subgoal).warning(task.lacks_bounds(subgoal, control)))
    };
    firsts.into_iter().filter(|_| !task.skills().has_sampler()).map(SubgoalId).filter_map(warning).collect()
}

/// Such a number may be meant to get its first value from a skill, so only a check speaks of it.
fn unset_numbers(task: &Task) -> impl Iterator<Item = Warning> {
    task.ground.numeric.unset.iter().map(|(term, place)| {
        let term = task.frame.describe_number(term);
        place.warning(format!("{term} has no value at the start, so until one is assigned a subgoal that needs it is inapplicable"))
    })
}
