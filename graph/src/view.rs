use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use subgoal_engine::{Explored, ExploredNode};

use crate::{Change, Fact, Numbers, Scene, State, SubgoalId, Task, TreeStep};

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
    /// For each node, the facts out of sight that may hold, with their probabilities.
    pub confidences: Vec<BTreeMap<Fact, f64>>,
    /// Where facts are hidden, the plan as a tree.
    pub tree: Vec<TreeStep>,
    /// For each node, what some of its subgoals are meant to do, by their places: along the plan, the chosen ones and
    /// those with control values.
    pub changes: Vec<BTreeMap<usize, Change>>,
}

impl SearchView {
    /// Names the states and subgoals of a search on `task`.
    pub fn new(task: &Task, explored: Explored<State, SubgoalId>) -> Self {
        let states = explored.nodes.iter().map(|node| node.state.as_ref());
        Self {
            scene: task.start_scene().with_facts(task.skills(), []),
            confidences: states
                .clone()
                .map(|it| it.map_or(BTreeMap::new(), |it| task.confidences(it)))
                .collect(),
            tree: Vec::new(),
            numbers: states.map(|state| state.map_or(Numbers::new(), |state| task.numbers(state))).collect(),
            changes: explored.nodes.iter().map(|node| changes(task, node)).collect(),
            graph: explored
                .map(|state| [task.facts(&state), task.derived_facts(&state)].concat(), |it| task.name(it)),
        }
    }
}

fn changes(task: &Task, node: &ExploredNode<State, SubgoalId>) -> BTreeMap<usize, Change> {
    let Some(state) = node.state.as_ref().filter(|_| node.on_plan) else { return BTreeMap::new() };
    let subgoals = node.subgoals.iter().enumerate();
    subgoals
        .filter(|(_, it)| it.chosen || !task.control(it.candidate.subgoal).is_empty())
        .filter_map(|(place, it)| Some((place, task.change(state, it.candidate.subgoal).ok()?)))
        .collect()
}

impl Serialize for SearchView {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Node<'a> {
            #[serde(flatten)]
            node: &'a ExploredNode<Vec<Fact>, String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            numbers: Option<&'a Numbers>,
            #[serde(skip_serializing_if = "Option::is_none")]
            confidences: Option<&'a BTreeMap<Fact, f64>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            changes: Option<&'a BTreeMap<usize, Change>>,
        }

        #[derive(Serialize)]
        struct Whole<'a> {
            scene: &'a Scene,
            nodes: Vec<Node<'a>>,
            omitted: usize,
            #[serde(skip_serializing_if = "<[TreeStep]>::is_empty")]
            tree: &'a [TreeStep],
        }

        let numbers = |place: usize| self.numbers.get(place).filter(|numbers| !numbers.is_empty());
        let changes = |place: usize| self.changes.get(place).filter(|changes| !changes.is_empty());
        let confidences = |place: usize| self.confidences.get(place).filter(|own| !own.is_empty());
        let nodes = self.graph.nodes.iter().enumerate();
        let nodes = nodes.map(|(place, node)| Node {
            node,
            numbers: numbers(place),
            confidences: confidences(place),
            changes: changes(place),
        });
        Whole { scene: &self.scene, nodes: nodes.collect(), omitted: self.graph.omitted, tree: &self.tree }
            .serialize(serializer)
    }
}
