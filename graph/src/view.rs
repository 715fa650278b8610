use serde::Serialize;
use subgoal_engine::Explored;

use crate::{Fact, Scene, State, SubgoalId, Task};

/// The graph behind one answer, with everything by name. It serializes as `--export-json` writes it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SearchView {
    /// What all nodes share: the objects, the facts that no skill changes, the goal and the failure set.
    pub scene: Scene,
    /// The nodes. A node's state is its changeable facts.
    #[serde(flatten)]
    pub graph: Explored<Vec<Fact>, String>,
}

impl SearchView {
    /// Names the states and subgoals of a search on `task`.
    pub fn new(task: &Task, explored: Explored<State, SubgoalId>) -> Self {
        Self {
            scene: task.start_scene().with_facts(task.skills(), []),
            graph: explored.map(|state| task.facts(&state), |subgoal| task.name(subgoal)),
        }
    }
}
