//! Scenes to and from petgraph.

use std::borrow::Borrow;

use petgraph::Directed;
use petgraph::graph::DiGraph;
use petgraph::visit::{EdgeRef, GraphProp, IntoEdgeReferences, IntoNodeReferences, NodeIndexable, NodeRef};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Fact, Object, Scene};
use crate::Error;
use crate::node_link::checked;

impl Scene {
    /// The scene of a directed graph, with `goal` as a PDDL formula. Each node is an [`Object`]. Each edge is a
    /// relation's name, so an edge `on` from `can` to `table` is the fact `(on can table)`.
    pub fn from_graph<G>(graph: G, goal: &str) -> Result<Self, Error>
    where
        G: IntoNodeReferences + IntoEdgeReferences + NodeIndexable + GraphProp<EdgeType = Directed>,
        G::NodeWeight: Borrow<Object>,
        G::EdgeWeight: AsRef<str>,
    {
        let (mut scene, mut taken) = (Self::default(), FxHashSet::default());
        let mut names = vec![String::new(); graph.node_bound()];
        for node in graph.node_references() {
            let object: &Object = node.weight().borrow();
            let name = checked(&object.name, &scene.place)?;
            if !taken.insert(name.clone()) {
                return Err(scene
                    .place
                    .error(format!("a second node is named `{name}` (names ignore case)")));
            }
            names[graph.to_index(node.id())] = name;
            scene.add_object(object.clone());
        }
        for edge in graph.edge_references() {
            let ends = [edge.source(), edge.target()].map(|node| &*names[graph.to_index(node)]);
            scene.add_fact(Fact::new(edge.weight().as_ref(), ends));
        }
        scene.set_goal(goal)?;
        Ok(scene)
    }

    /// A petgraph view: a node for each object, a loop for each unary fact and an edge for each binary one.
    /// Other facts, and those about a domain's constants, are only in [`facts`](Self::facts).
    pub fn graph(&self) -> DiGraph<&Object, &Fact> {
        let mut graph = DiGraph::new();
        let mut nodes = FxHashMap::default();
        for object in &self.objects {
            nodes.entry(&object.name).or_insert_with(|| graph.add_node(object));
        }
        for fact in self.facts() {
            if let [from @ to] | [from, to] = &fact.arguments[..]
                && let (Some(&from), Some(&to)) = (nodes.get(from), nodes.get(to))
            {
                graph.add_edge(from, to, fact);
            }
        }
        graph
    }
}
