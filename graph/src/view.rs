use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use subgoal_engine::{Answer, Explored, ExploredNode};

use crate::{Call, Cause, Change, Fact, Numbers, Scene, State, StepRisk, SubgoalId, Task, TreeStep};

/// The graph behind one answer, with everything by name. It serializes as `--export-json` writes it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SearchView {
    /// The answer, less its candidates. The root has its values, and theirs.
    pub answer: Answer<Call>,
    /// What each step of its plan risks.
    pub steps: Vec<StepRisk>,
    /// Why it has no subgoal.
    pub cause: Option<Cause>,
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
    /// Names the states and subgoals of a search on `task`, which gave `answer`. `whole` is its root with no fact dropped.
    pub(crate) fn new(
        task: &Task,
        mut explored: Explored<State, SubgoalId>,
        whole: &State,
        answer: &Answer<SubgoalId>,
    ) -> Self {
        if let Some(root) = explored.nodes.first_mut() {
            restate(root, answer);
            put_facts_back(task, &mut explored.nodes, whole);
        }
        let next = |place: usize| explored.nodes.get(place + 1).filter(|it| it.on_plan)?.state.as_ref();
        let mut answer = answer.clone();
        answer.candidates.clear();
        let states = explored.nodes.iter().map(|node| node.state.as_ref());
        Self {
            answer: answer.map(|it| task.named(it)),
            steps: Vec::new(),
            cause: None,
            scene: task.start_scene().with_facts(task.skills(), []),
            confidences: states
                .clone()
                .map(|it| it.map_or(BTreeMap::new(), |it| task.confidences(it)))
                .collect(),
            tree: Vec::new(),
            numbers: states.map(|state| state.map_or(Numbers::new(), |state| task.numbers(state))).collect(),
            changes: explored
                .nodes
                .iter()
                .enumerate()
                .map(|(place, node)| changes(task, node, next(place)))
                .collect(),
            graph: explored
                .map(|state| [task.facts(&state), task.derived_facts(&state)].concat(), |it| task.name(it)),
        }
    }
}

type Node = ExploredNode<State, SubgoalId>;

/// The graph has the best that can be done. An answer may settle for less, or allow for what the graph takes for granted.
fn restate(root: &mut Node, answer: &Answer<SubgoalId>) {
    (root.value, root.lower, root.upper) = (answer.value, answer.lower, answer.upper);
    let candidates: BTreeMap<_, _> = answer.candidates.iter().map(|it| (it.subgoal, it)).collect();
    for own in &mut root.subgoals {
        own.candidate =
            candidates.get(&own.candidate.subgoal).map_or(own.candidate.clone(), |&it| it.clone());
    }
}

/// A search drops the facts that nothing reads. Each state gets those of the plan's way to it, or else of the first way.
fn put_facts_back(task: &Task, nodes: &mut [Node], root: &State) {
    let mut wholes = vec![None; nodes.len()];
    wholes[0] = Some(root.clone());
    for (place, node) in nodes.iter().enumerate() {
        let Some((before, whole)) = node.state.as_ref().zip(wholes[place].clone()) else { continue };
        for own in &node.subgoals {
            let is_way = |&to: &usize| !nodes[to].on_plan || own.chosen && to == place + 1;
            for to in own.outcomes.iter().filter_map(|it| it.node).filter(is_way) {
                if let Some(after) = nodes[to].state.as_ref().filter(|_| wholes[to].is_none()) {
                    wholes[to] = task.whole_after([before, &whole], own.candidate.subgoal, after).ok();
                }
            }
        }
    }
    nodes.iter_mut().zip(wholes).for_each(|(node, whole)| node.state = whole.or(node.state.take()));
}

fn changes(task: &Task, node: &Node, next: Option<&State>) -> BTreeMap<usize, Change> {
    let Some(state) = node.state.as_ref().filter(|_| node.on_plan) else { return BTreeMap::new() };
    let subgoals = node.subgoals.iter().enumerate();
    subgoals
        .filter(|(_, it)| it.chosen || !task.control(it.candidate.subgoal).is_empty())
        .filter_map(|(place, it)| {
            Some((place, task.change_to(state, it.candidate.subgoal, next.filter(|_| it.chosen)).ok()?))
        })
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
            answer: &'a Answer<Call>,
            steps: &'a [StepRisk],
            #[serde(flatten)]
            cause: &'a Option<Cause>,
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
        let Self { scene, answer, steps, cause, tree, .. } = self;
        Whole { scene, nodes: nodes.collect(), omitted: self.graph.omitted, answer, steps, cause, tree }
            .serialize(serializer)
    }
}
