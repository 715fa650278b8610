use serde::{Serialize, Serializer};
use subgoal_engine::{Explored, ExploredNode};

use crate::{Fact, Numbers, Scene, State, SubgoalId, Task};

/// The graph behind one answer, with everything by name. It serializes as `--export-json` writes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SearchView {
    /// What all nodes share: the objects, the facts that no skill changes, the goal and the failure set.
    pub scene: Scene,
    /// The nodes. A node's state is its changeable facts, and then its derived ones.
    pub graph: Explored<Vec<Fact>, String>,
    /// The numbers of each node.
    pub numbers: Vec<Numbers>,
}

impl SearchView {
    /// Names the states and subgoals of a search on `task`.
    pub fn new(task: &Task, explored: Explored<State, SubgoalId>) -> Self {
        let states = explored.nodes.iter().map(|node| node.state.as_ref());
        Self {
            scene: task.start_scene().with_facts(task.skills(), []),
            numbers: states.map(|state| state.map_or(Numbers::new(), |state| task.numbers(state))).collect(),
            graph: explored
                .map(|state| [task.facts(&state), task.derived_facts(&state)].concat(), |it| task.name(it)),
        }
    }
}

impl Serialize for SearchView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Node<'a> {
            #[serde(flatten)]
            node: &'a ExploredNode<Vec<Fact>, String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            numbers: Option<&'a Numbers>,
        }

        #[derive(Serialize)]
        struct Whole<'a> {
            scene: &'a Scene,
            nodes: Vec<Node<'a>>,
            omitted: usize,
        }

        let numbers = |place: usize| self.numbers.get(place).filter(|numbers| !numbers.is_empty());
        let nodes =
            self.graph.nodes.iter().enumerate().map(|(place, node)| Node { node, numbers: numbers(place) });
        Whole { scene: &self.scene, nodes: nodes.collect(), omitted: self.graph.omitted }
            .serialize(serializer)
    }
}
