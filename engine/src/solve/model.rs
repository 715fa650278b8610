//! A packed copy of the tangled part of the graph, as a Markov decision process.

use super::lists::Lists;
use crate::Domain;
use crate::backup::{Lane, NOISE, Values};
use crate::graph::{Graph, NONE, NodeId};

/// Gives the nodes of the graph dense numbers in the order that a pass meets them.
pub(super) struct Numbering {
    pub nodes: Vec<NodeId>,
    numbers: Vec<u32>,
}

impl Numbering {
    /// For a graph of `size` nodes, with `starts` numbered first.
    pub fn new(size: usize, starts: &[NodeId]) -> Self {
        // Numbers are stored plus one, so that the zeroed pages of a large graph are never touched.
        let mut numbering = Self { nodes: Vec::new(), numbers: vec![0; size] };
        for &start in starts {
            numbering.number(start);
        }
        numbering
    }

    pub fn number(&mut self, node: NodeId) -> u32 {
        if self.numbers[node.index()] == 0 {
            self.nodes.push(node);
            self.numbers[node.index()] = self.nodes.len() as u32;
        }
        self.numbers[node.index()] - 1
    }
}

/// The outcomes of a choice that leave the model, where values are fixed.
#[derive(Clone, Copy, Default)]
pub(super) struct Exit {
    pub probability: f64,
    /// The sum of probability times value.
    pub values: Values,
}

pub(super) struct Model {
    pub values: Vec<Values>,
    /// For each node, the best of its choices that leave the model at once.
    pub floors: Vec<Values>,
    /// For each node, its other choices. A choice's number is its place among all the items.
    pub choices: Lists<Exit>,
    /// For each choice, its outcomes within the model. None leads back to the choice's own node.
    pub links: Lists<(u32, f64)>,
}

impl Model {
    fn new() -> Self {
        Self { values: Vec::new(), floors: Vec::new(), choices: Lists::new(), links: Lists::new() }
    }

    /// Copies the tangled and unsettled nodes that `starts` reach by choices that may still be best.
    pub fn snapshot<D: Domain>(graph: &Graph<D>, starts: &[NodeId]) -> (Vec<NodeId>, Self) {
        let (mut model, mut numbering, mut links) =
            (Self::new(), Numbering::new(graph.len(), starts), Vec::new());
        while let Some(&id) = numbering.nodes.get(model.values.len()) {
            let node = &graph[id];
            let mut floor = graph.rest_values(id);
            if let Some(reserve) = node.reserve() {
                floor = floor.max(graph.guessed_action_value(reserve).values);
            }
            for choice in node.open_choices() {
                let action = graph.action_value(id, choice).values;
                if action[Lane::Upper] <= node.values[Lane::Lower] + NOISE {
                    floor = floor.max(action);
                    continue;
                }
                let mut exit = Exit::default();
                for outcome in graph.outcomes(choice).iter().filter(|outcome| outcome.target() != id) {
                    let child = &graph[outcome.target()];
                    if child.is_tangled && !child.values.is_settled() {
                        links.push((numbering.number(outcome.target()), outcome.weight));
                    } else {
                        exit.probability += outcome.weight;
                        exit.values = exit.values.plus(outcome.weight, child.values);
                    }
                }
                model.add_choice(exit, &mut links, &mut floor);
            }
            model.add_node(node.values, floor);
        }
        (numbering.nodes, model)
    }

    /// Merges the nodes of each class into one. Choices that stay within their class disappear, and
    /// with them every way to loop for ever.
    pub fn quotient(&self, class: &[u32], classes: usize) -> Self {
        let members = Lists::grouped(classes, class.iter().zip(0..).map(|(&class, node)| (class, node)));
        let (mut model, mut links) = (Self::new(), Vec::new());
        for own in 0..classes {
            let (mut values, mut floor) = (Values::guess(0.0), Values::default());
            for node in members[own].iter().map(|&node| node as usize) {
                // The members reach each other for certain, so a bound on one holds for all.
                values = values.tighten(self.values[node]);
                floor = floor.max(self.floors[node]);
                for choice in self.choices.span(node) {
                    let renamed = self.links[choice].iter().map(|&(to, weight)| (class[to as usize], weight));
                    links.extend(renamed.filter(|&(to, _)| to as usize != own));
                    model.add_choice(self.choices.items()[choice], &mut links, &mut floor);
                }
            }
            model.add_node(values, floor);
        }
        model
    }

    /// Scales the weights to sum to 1, which turns any dropped self-loop into a retry. Empties `links`.
    fn add_choice(&mut self, exit: Exit, links: &mut Vec<(u32, f64)>, floor: &mut Values) {
        let total = exit.probability + links.iter().map(|link| link.1).sum::<f64>();
        if !links.is_empty() {
            self.choices
                .push(Exit { probability: exit.probability / total, values: exit.values.over(total) });
            links.drain(..).for_each(|(to, weight)| self.links.push((to, weight / total)));
            self.links.close();
        } else if total > 0.0 {
            *floor = floor.max(exit.values.over(total));
        }
    }

    fn add_node(&mut self, values: Values, floor: Values) {
        self.values.push(values);
        self.floors.push(floor);
        self.choices.close();
    }

    pub fn size(&self) -> usize {
        self.values.len() + self.links.items().len()
    }

    /// The node of each choice.
    pub fn owners(&self) -> Vec<u32> {
        let mut owners = vec![NONE; self.links.len()];
        (0..self.values.len()).for_each(|node| owners[self.choices.span(node)].fill(node as u32));
        owners
    }

    pub fn action_value(&self, choice: usize) -> Values {
        let start = self.choices.items()[choice].values;
        self.links[choice].iter().fold(start, |sum, &(to, weight)| sum.plus(weight, self.values[to as usize]))
    }
}
