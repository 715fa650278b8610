//! Selection: descents from the root that fill one round with distinct jobs.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::backup::{GREED, Lane, NOISE, Worth, best_of};
use crate::graph::{Graph, Kind, NodeId, Rest};
use crate::{Domain, Options};

/// The most that extra steps can take off a subgoal's score, where the best value is 1.
const STEP_WEIGHT: f64 = 0.5;

/// Where a descent ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    /// Get a node's subgoals, or more proposals for it, and evaluate them.
    Expand(NodeId),
    /// Open more of the subgoals that a node holds in reserve.
    Widen(NodeId),
    /// Draw one more outcome of a sampled choice.
    Draw(NodeId, usize),
}

enum Move {
    Down(usize, NodeId),
    End(Job),
}

/// Selection's state. Its buffers live across rounds.
pub(crate) struct Selector {
    rng: Pcg64Mcg,
    round: u32,
    descents: u64,
    path: Vec<(NodeId, usize)>,
    worths: Vec<Worth>,
    /// This round's jobs, one for each descent.
    pub jobs: Vec<Job>,
    /// Draws for sampled choices that descents passed through. They take no slot.
    pub passing_draws: Vec<(NodeId, usize)>,
    /// The nodes that this round entered, each after the node that first led to it.
    pub touched: Vec<NodeId>,
    pub collisions: u64,
    pub depth: usize,
    /// Choices weighed since the caller last reset it.
    pub work: usize,
}

impl Selector {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Pcg64Mcg::seed_from_u64(seed),
            round: 0,
            descents: 0,
            path: Vec::new(),
            worths: Vec::new(),
            jobs: Vec::new(),
            passing_draws: Vec::new(),
            touched: Vec::new(),
            collisions: 0,
            depth: 0,
            work: 0,
        }
    }

    /// Selects up to `batch` jobs. It finds none only if nothing unexplored can change the root's bounds.
    pub fn select<D: Domain>(&mut self, graph: &mut Graph<D>, root: NodeId, options: &Options, batch: usize) {
        // All marks name their round, so a round that fails leaves nothing to undo.
        self.round = self.round.checked_add(1).unwrap_or(1);
        self.jobs.clear();
        self.passing_draws.clear();
        self.touched.clear();
        while self.jobs.len() < batch && graph[root].blocked != self.round {
            self.descents += 1;
            let job = self.descend(graph, root, options);
            self.jobs.extend(job);
        }
    }

    /// A depth-first walk, best move first. It never enters a node twice, so cycles cannot trap it.
    fn descend<D: Domain>(&mut self, graph: &mut Graph<D>, root: NodeId, options: &Options) -> Option<Job> {
        self.path.clear();
        let mut node = root;
        let job = loop {
            graph[node].blocked = self.round;
            if std::mem::replace(&mut graph[node].touched, self.round) != self.round {
                self.touched.push(node);
            }
            if graph[node].kind == Kind::Leaf {
                break Job::Expand(node);
            }
            match self.choose(graph, node, options) {
                Some(Move::Down(choice, child)) => {
                    self.path.push((node, choice));
                    node = child;
                }
                Some(Move::End(job)) => {
                    match job {
                        Job::Draw(_, choice) => count_visit(graph, node, choice),
                        _ => graph[node].claimed = self.round,
                    }
                    graph[node].blocked = 0;
                    break job;
                }
                None => {
                    (node, _) = self.path.pop()?;
                    self.collisions += 1;
                }
            }
        };
        self.depth = self.depth.max(self.path.len());
        // Visits count from now, so those still pending steer the next descent and leave values alone.
        for &(node, choice) in &self.path {
            graph[node].blocked = 0;
            count_visit(graph, node, choice);
            let choice_data = &graph.choices[choice];
            if choice_data.sampled && u64::from(choice_data.count).pow(2) <= 4 * u64::from(choice_data.visits)
            {
                self.passing_draws.push((node, choice));
            }
        }
        Some(job)
    }

    /// PUCT on value, and on steps to go, over the choices that can still beat the node's lower bound.
    fn choose<D: Domain>(&mut self, graph: &Graph<D>, id: NodeId, options: &Options) -> Option<Move> {
        let node = &graph[id];
        let unclaimed = node.claimed != self.round;
        let to_beat = node.values[Lane::Lower] + NOISE;
        self.worths.clear();
        self.work += node.open as usize + 1;
        for choice in node.open_choices() {
            let worth = graph.worth(id, choice);
            let promising = graph.basis.sampled || worth.values[Lane::Within] > to_beat;
            if graph.choices[choice].sampled || promising && self.enterable(graph, choice).next().is_some() {
                self.worths.push(worth);
            }
        }
        if unclaimed && to_beat < 1.0 {
            self.worths.extend(node.reserve().map(|choice| graph.guessed_worth(choice)));
            let due = self.worths.is_empty() || u64::from(node.visits) >= u64::from(node.stored).pow(2);
            if node.rest == Rest::Proposable && due {
                return Some(Move::End(Job::Expand(id)));
            }
        }
        let (best, top) = best_of(&self.worths, options.tolerance)?;
        let exploration = options.exploration * f64::from(node.visits).sqrt();
        let score = |worth: &Worth| {
            let choice = &graph.choices[worth.choice];
            let share = if top > 0.0 { (worth.estimate() / top + options.tolerance).min(1.0) } else { 1.0 };
            let detour = f64::from((worth.steps - best.steps).max(0.0));
            // The reserve counts as visited once for each open choice, so widening slows as it goes.
            let visits = if Some(worth.choice) == node.reserve() { node.open } else { choice.visits };
            share - STEP_WEIGHT * detour / (detour + f64::from(GREED))
                + exploration * f64::from(choice.prior) / (1.0 + f64::from(visits))
        };
        let (_, choice) = first_max(self.worths.iter().map(|worth| (score(worth), worth.choice)))?;
        if Some(choice) == node.reserve() {
            return Some(Move::End(Job::Widen(id)));
        }
        Some(match self.choose_outcome(graph, choice) {
            Some(child) => Move::Down(choice, child),
            None => Move::End(Job::Draw(id, choice)),
        })
    }

    /// Descents take turns. One follows the outcome with the most unknown probability, which reaches
    /// deep goals; the next draws in proportion to it, which leaves no outcome unvisited.
    fn choose_outcome<D: Domain>(&mut self, graph: &Graph<D>, choice: usize) -> Option<NodeId> {
        let heaviest = first_max(self.enterable(graph, choice))?.1;
        if self.descents % 2 == 1 || graph.choices[choice].count == 1 {
            return Some(heaviest);
        }
        let total: f64 = self.enterable(graph, choice).map(|(weight, _)| weight).sum();
        let mut ticket = self.rng.random::<f64>() * total;
        let drawn = self.enterable(graph, choice).find(|&(weight, _)| {
            ticket -= weight;
            ticket < 0.0
        });
        Some(drawn.map_or(heaviest, |(_, child)| child))
    }

    /// The outcomes that a descent may enter, each with its probability times what is unknown about it.
    fn enterable<'a, D: Domain>(
        &self,
        graph: &'a Graph<D>,
        choice: usize,
    ) -> impl Iterator<Item = (f64, NodeId)> + use<'a, D> {
        let round = self.round;
        graph.outcomes(choice).iter().filter_map(move |outcome| {
            let child = &graph[outcome.target()];
            let gap = child.values.gap();
            (child.blocked != round && gap > NOISE).then(|| (outcome.weight * gap, outcome.target()))
        })
    }
}

fn count_visit<D: Domain>(graph: &mut Graph<D>, node: NodeId, choice: usize) {
    graph[node].visits = graph[node].visits.saturating_add(1);
    graph.choices[choice].visits = graph.choices[choice].visits.saturating_add(1);
}

/// The entry with the highest score. The first wins a tie, since choices are stored best ranked first.
pub(crate) fn first_max<T>(scored: impl Iterator<Item = (f64, T)>) -> Option<(f64, T)> {
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best })
}
