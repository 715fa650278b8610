//! Reuse after a step: copies what is worth keeping into a fresh graph.

use crate::Domain;
use crate::backup::Lane;
use crate::graph::{Graph, Kind, NONE, Node, NodeId, Standing};

impl<D: Domain> Graph<D> {
    /// Keeps only what `root` reaches, and returns its new index.
    pub fn keep_reachable(&mut self, domain: &D, root: NodeId) -> NodeId {
        self.rebuild(domain, root, |_| true)
    }

    /// Keeps only the policy that achieves the root's lower bound, which must be up to date. All else
    /// goes back to being unexplored.
    pub fn keep_policy(&mut self, domain: &D, root: NodeId) -> NodeId {
        let mut on_policy = vec![false; self.len()];
        let mut stack = vec![root];
        while let Some(node) = stack.pop() {
            if let Some(choice) = self.policy(node)
                && !std::mem::replace(&mut on_policy[node.index()], true)
            {
                stack.extend(self.outcomes(choice).iter().map(|outcome| outcome.target()));
            }
        }
        self.rebuild(domain, root, |node| on_policy[node.index()])
    }

    fn rebuild(&mut self, domain: &D, root: NodeId, stays_expanded: impl Fn(NodeId) -> bool) -> NodeId {
        let mut old = std::mem::replace(self, Self::new(domain));
        (self.basis, self.version) = (old.basis, old.version);
        let mut moved = vec![NONE; old.len()];
        let mut queue = Vec::new();
        let mut carry = |new: &mut Self, old: &mut Self, queue: &mut Vec<(NodeId, NodeId)>, id: NodeId| {
            if moved[id.index()] == NONE {
                let mut node = old[id].clone();
                if node.kind == Kind::Expanded && !stays_expanded(id) {
                    let mut leaf = Node::new(Standing::of(domain, old.state(id)), node.left);
                    leaf.values[Lane::Estimate] = node.values[Lane::Estimate];
                    node = Node { steps: node.steps, ..leaf };
                }
                let copy = match old.take_state(id) {
                    Some(state) => new.insert(domain, new.key(&state, node.left), state, node),
                    None => new.failure(),
                };
                moved[id.index()] = copy.index() as u32;
                queue.push((id, copy));
            }
            NodeId::new(moved[id.index()] as usize)
        };
        let new_root = carry(self, &mut old, &mut queue, root);
        let mut outcomes = Vec::new();
        while let Some((id, copy)) = queue.pop() {
            if self[copy].kind != Kind::Expanded {
                continue;
            }
            self[copy].first = self.choices.len() as u32;
            self.choices.extend_from_slice(&old.choices[old[id].stored_choices()]);
            for (from, to) in old[id].open_choices().zip(self[copy].open_choices()) {
                outcomes.clear();
                outcomes.extend(old.outcomes(from).iter().map(|outcome| (outcome.target(), outcome.weight)));
                for outcome in &mut outcomes {
                    outcome.0 = carry(self, &mut old, &mut queue, outcome.0);
                }
                self.set_outcomes(copy, to, &outcomes);
            }
        }
        new_root
    }
}
