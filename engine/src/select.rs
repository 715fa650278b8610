//! Selection: descents from the root that fill one round with distinct jobs.
//!
//! Values stand still during a round, so a node's choices are weighed once, when a descent first enters it.
//! A descent that picks a subgoal with no outcomes yet waits there until the caller has widened the node.

use std::ops::Range;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::backup::{ActionValue, HEURISTIC_WEIGHT, Lane, NOISE, best_of};
use crate::graph::{Graph, Kind, NONE, Node, NodeId, Rest};
use crate::{Domain, Options};

/// The most that extra steps can take off a subgoal's score, where the best value is 1.
const STEP_WEIGHT: f32 = 0.5;

/// A node is asked for more proposals once the square root of its visits has grown by this much.
const VISITS_PER_ASK: u64 = 4;

/// Where a descent ends.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Job {
    /// Get a node's subgoals, or more proposals for it, and evaluate them.
    Expand(NodeId),
    /// Draw one more outcome of a sampled choice.
    Draw(NodeId, usize),
}

/// A descent that waits at `node` for more of its subgoals to be opened.
pub(crate) struct Waiting {
    pub node: NodeId,
    /// The entries on its way there, in [`Selector::trails`].
    trail: Range<usize>,
}

/// What a round knows of a node that it has entered.
struct Entry {
    node: NodeId,
    /// The last descent that had it on its path.
    descent: u32,
    /// Nothing is left below it for this round.
    spent: bool,
    /// A descent already waits here, or has asked for proposals.
    claimed: bool,
    /// The domain may be asked for more proposals.
    may_propose: bool,
    /// Its offers, once its choices are weighed.
    offers: Option<Range<u32>>,
    /// The weight of exploration among them, which grows with the node's visits.
    weight: f32,
}

impl Entry {
    #[inline]
    fn new(node: NodeId) -> Self {
        Self { node, descent: 0, spent: false, claimed: false, may_propose: false, offers: None, weight: 0.0 }
    }

    #[inline]
    fn admits(&self, descent: u32) -> bool {
        !self.spent && self.descent != descent
    }
}

/// A choice's PUCT score is `exploitation`, plus `exploration` times its entry's weight.
struct Offer {
    choice: u32,
    /// Minus infinity once it has nothing left for this round.
    exploitation: f32,
    /// See [`exploration`].
    exploration: f32,
    prior: f32,
    /// The entry of its only outcome, once a descent has gone there. Later ones then need not read the graph.
    below: u32,
}

enum Move {
    Down { offer: usize, entry: usize },
    Draw { offer: usize },
    Propose,
    Wait,
}

/// Selection's state. Its buffers live across rounds.
pub(crate) struct Selector {
    rng: Pcg64Mcg,
    descent: u32,
    /// In the order entered, so each node comes after the one that first led to it.
    entries: Vec<Entry>,
    offers: Vec<Offer>,
    /// The entries of the present descent, and the offers that it has taken since it started or resumed.
    path: Vec<u32>,
    taken: Vec<usize>,
    trails: Vec<u32>,
    actions: Vec<ActionValue>,
    pub jobs: Vec<Job>,
    pub waiting: Vec<Waiting>,
    /// Draws for sampled choices that descents passed through. They take no slot.
    pub passing_draws: Vec<(NodeId, usize)>,
    pub collisions: u64,
    pub depth: usize,
    /// Choices weighed since the caller last reset it.
    pub work: usize,
}

impl Selector {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Pcg64Mcg::seed_from_u64(seed),
            descent: 0,
            entries: Vec::new(),
            offers: Vec::new(),
            path: Vec::new(),
            taken: Vec::new(),
            trails: Vec::new(),
            actions: Vec::new(),
            jobs: Vec::new(),
            waiting: Vec::new(),
            passing_draws: Vec::new(),
            collisions: 0,
            depth: 0,
            work: 0,
        }
    }

    /// Forgets the last round. All its marks were here and not in the graph, so a failed one needs no undoing.
    pub fn start_round(&mut self) {
        self.entries.clear();
        self.offers.clear();
        self.trails.clear();
        self.jobs.clear();
        self.waiting.clear();
        self.passing_draws.clear();
    }

    /// The nodes that this round entered, children before the parents that led to them.
    pub fn entered(&self) -> impl Iterator<Item = NodeId> {
        self.entries.iter().rev().map(|entry| entry.node)
    }

    /// Descends until `batch` descents have a job or wait. If no descent finds work, the root's bounds are
    /// final.
    pub fn fill<D: Domain>(&mut self, graph: &mut Graph<D>, root: NodeId, options: &Options, batch: usize) {
        while self.jobs.len() + self.waiting.len() < batch
            && self.entries.first().is_none_or(|root| !root.spent)
        {
            self.path.clear();
            self.descend(graph, root, options);
        }
    }

    /// Takes up the waiting descents, whose nodes have been widened.
    pub fn resume<D: Domain>(&mut self, graph: &mut Graph<D>, options: &Options) {
        let count = self.waiting.len();
        for index in 0..count {
            let (node, trail) = (self.waiting[index].node, self.waiting[index].trail.clone());
            self.entries[graph[node].entry as usize] = Entry::new(node);
            self.path.clear();
            self.path.extend_from_slice(&self.trails[trail]);
            self.descend(graph, node, options);
        }
        self.waiting.drain(..count);
    }

    /// A node's `entry` may be left from an earlier round, so it counts only if the entry names the node.
    #[inline]
    fn entry_of<D: Domain>(&self, graph: &Graph<D>, node: NodeId) -> Option<&Entry> {
        self.entries.get(graph[node].entry as usize).filter(|entry| entry.node == node)
    }

    pub fn has_entered<D: Domain>(&self, graph: &Graph<D>, node: NodeId) -> bool {
        self.entry_of(graph, node).is_some()
    }

    /// Puts `node` among those that this round backs up, and returns the place of its entry.
    #[inline]
    pub fn enter<D: Domain>(&mut self, graph: &mut Graph<D>, node: NodeId) -> usize {
        if !self.has_entered(graph, node) {
            graph[node].entry = self.entries.len() as u32;
            self.entries.push(Entry::new(node));
        }
        graph[node].entry as usize
    }

    /// A depth-first walk on from the path, best move first. It never enters a node twice, so cycles cannot trap it.
    fn descend<D: Domain>(&mut self, graph: &mut Graph<D>, start: NodeId, options: &Options) {
        self.descent = self.descent.wrapping_add(1);
        self.path.iter().for_each(|&entry| self.entries[entry as usize].descent = self.descent);
        self.taken.clear();
        let mut at = self.enter(graph, start);
        loop {
            let entry = &mut self.entries[at];
            let node = entry.node;
            entry.descent = self.descent;
            if entry.offers.is_none() {
                if graph[node].kind == Kind::Leaf {
                    entry.spent = true;
                    self.jobs.push(Job::Expand(node));
                    if let Some(&offer) = self.taken.last().filter(|&&offer| self.offers[offer].below != NONE)
                    {
                        self.offers[offer].exploitation = f32::NEG_INFINITY;
                    }
                    break;
                }
                self.weigh(graph, at, options);
            }
            match self.choose(graph, at) {
                Some(Move::Down { offer, entry }) => {
                    self.path.push(at as u32);
                    self.taken.push(offer);
                    at = entry;
                    continue;
                }
                Some(Move::Draw { offer }) => {
                    self.count_visit(graph, at, offer, options);
                    self.jobs.push(Job::Draw(node, self.offers[offer].choice as usize));
                }
                Some(Move::Propose) => self.jobs.push(Job::Expand(node)),
                Some(Move::Wait) => {
                    let start = self.trails.len();
                    self.trails.extend_from_slice(&self.path);
                    self.waiting.push(Waiting { node, trail: start..self.trails.len() });
                }
                None => {
                    self.entries[at].spent = true;
                    let Some(parent) = self.taken.pop().and_then(|_| self.path.pop()) else { return };
                    at = parent as usize;
                    self.collisions += 1;
                    continue;
                }
            }
            break;
        }
        self.depth = self.depth.max(self.path.len());
        self.work += self.taken.len();
        // These are virtual visits until the round ends: they steer the next descent, and leave values alone.
        while let Some((offer, entry)) = self.taken.pop().zip(self.path.pop()) {
            self.count_visit(graph, entry as usize, offer, options);
            let choice = self.offers[offer].choice as usize;
            let taken = &graph.choices[choice];
            if taken.is_sampled() && u64::from(taken.count()).pow(2) <= 4 * u64::from(taken.visits) {
                self.passing_draws.push((self.entries[entry as usize].node, choice));
            }
        }
    }

    #[inline(always)]
    fn count_visit<D: Domain>(&mut self, graph: &mut Graph<D>, at: usize, offer: usize, options: &Options) {
        let (entry, offer) = (&mut self.entries[at], &mut self.offers[offer]);
        let visits = graph.count_visit(entry.node, offer.choice as usize);
        offer.exploration =
            exploration(offer.prior, visits, graph.choices[offer.choice as usize].is_sampled());
        entry.weight = exploration_weight(graph[entry.node].visits, options);
    }

    /// Offers the choices that can still beat the node's lower bound, by their value and then their steps to go.
    #[inline(never)]
    fn weigh<D: Domain>(&mut self, graph: &Graph<D>, at: usize, options: &Options) {
        let id = self.entries[at].node;
        let node = &graph[id];
        let to_beat = node.values[Lane::Lower] + NOISE;
        self.actions.clear();
        self.work += node.open as usize + 1;
        for choice in node.open_choices() {
            let action = graph.action_value(id, choice);
            let promising = graph.basis.sampled || action.values[Lane::UpperWithinWidth] > to_beat;
            if graph.choices[choice].is_sampled() || promising && self.is_enterable(graph, choice) {
                self.actions.push(action);
            }
        }
        if to_beat < 1.0 {
            self.actions.extend(node.reserve().map(|choice| graph.guessed_action_value(choice)));
        }
        let start = self.offers.len() as u32;
        let tolerance = options.ties();
        if let Some((best, top)) = best_of(&self.actions, tolerance) {
            self.offers.extend(self.actions.iter().map(|action| {
                let choice = &graph.choices[action.choice];
                let share = if top > 0.0 { (action.estimate() / top + tolerance).min(1.0) } else { 1.0 };
                let detour = (action.steps - best.steps).max(0.0);
                // The reserve counts as visited once for each open choice, so widening slows as it goes.
                let visits = if Some(action.choice) == node.reserve() {
                    node.open.saturating_sub(1)
                } else {
                    choice.visits
                };
                // Between equal values the steps already make a best-first search, which exploring only slows.
                let prior = choice.prior / if share < 1.0 { 1.0 } else { 1.0 + detour };
                Offer {
                    prior,
                    choice: action.choice as u32,
                    exploitation: share as f32 - STEP_WEIGHT * detour / (detour + HEURISTIC_WEIGHT),
                    exploration: exploration(prior, visits, choice.is_sampled()),
                    below: NONE,
                }
            }));
        }
        let entry = &mut self.entries[at];
        entry.offers = Some(start..self.offers.len() as u32);
        entry.weight = exploration_weight(node.visits, options);
        entry.may_propose = node.rest == Rest::Proposable && to_beat < 1.0;
    }

    /// The best offer of a weighed entry that still has something to give.
    #[inline(always)]
    fn choose<D: Domain>(&mut self, graph: &mut Graph<D>, at: usize) -> Option<Move> {
        let Entry { node, may_propose, .. } = self.entries[at];
        let is_due = |node: &Node| match node.asks {
            0 => node.reserve().is_none(),
            asks => u64::from(node.visits) >= (VISITS_PER_ASK * u64::from(asks)).pow(2),
        };
        if may_propose && is_due(&graph[node]) && self.claim(at) {
            return Some(Move::Propose);
        }
        while let Some(offer) = self.best_offer(at) {
            let (choice, below) = (self.offers[offer].choice as usize, self.offers[offer].below as usize);
            if let Some(entry) = self.entries.get(below) {
                if entry.admits(self.descent) {
                    return Some(Move::Down { offer, entry: below });
                }
            } else if Some(choice) == graph[node].reserve() {
                if self.claim(at) {
                    return Some(Move::Wait);
                }
            } else if let Some(child) = self.choose_outcome(graph, choice) {
                let entry = self.enter(graph, child);
                if graph.choices[choice].count() == 1 && !graph.choices[choice].is_sampled() {
                    self.offers[offer].below = entry as u32;
                }
                return Some(Move::Down { offer, entry });
            } else if graph.choices[choice].is_sampled() {
                return Some(Move::Draw { offer });
            }
            self.offers[offer].exploitation = f32::NEG_INFINITY;
        }
        (may_propose && self.claim(at)).then_some(Move::Propose)
    }

    #[inline(always)]
    fn best_offer(&self, at: usize) -> Option<usize> {
        let entry = &self.entries[at];
        let Range { start, end } = entry.offers.clone()?;
        let (mut top, mut best) = (f32::NEG_INFINITY, 0);
        for (place, offer) in self.offers[start as usize..end as usize].iter().enumerate() {
            let score = offer.exploitation + entry.weight * offer.exploration;
            best = std::hint::select_unpredictable(score > top, place, best);
            top = if score > top { score } else { top };
        }
        (top > f32::NEG_INFINITY).then_some(start as usize + best)
    }

    /// Returns whether the node was still unclaimed.
    fn claim(&mut self, at: usize) -> bool {
        !std::mem::replace(&mut self.entries[at].claimed, true)
    }

    /// Descents take turns. One follows the outcome with the most unknown probability, which reaches
    /// deep goals; the next draws in proportion to it, which leaves no outcome unvisited.
    #[inline]
    fn choose_outcome<D: Domain>(&mut self, graph: &Graph<D>, choice: usize) -> Option<NodeId> {
        if let [only] = graph.outcomes(choice) {
            return self.may_enter(graph, only.target()).then_some(only.target());
        }
        let heaviest = first_max(self.enterable(graph, choice))?.1;
        if self.descent % 2 == 1 {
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
    #[inline]
    fn enterable<D: Domain>(&self, graph: &Graph<D>, choice: usize) -> impl Iterator<Item = (f64, NodeId)> {
        let outcomes =
            graph.outcomes(choice).iter().filter(|outcome| self.may_enter(graph, outcome.target()));
        outcomes.map(|outcome| (outcome.weight * graph[outcome.target()].values.gap(), outcome.target()))
    }

    #[inline(always)]
    fn is_enterable<D: Domain>(&self, graph: &Graph<D>, choice: usize) -> bool {
        graph.outcomes(choice).iter().any(|outcome| self.may_enter(graph, outcome.target()))
    }

    #[inline(always)]
    fn may_enter<D: Domain>(&self, graph: &Graph<D>, node: NodeId) -> bool {
        graph[node].values.gap() > NOISE
            && self.entry_of(graph, node).is_none_or(|entry| entry.admits(self.descent))
    }
}

/// PUCT's term for one choice. That of a sampled one falls only as its standard error does, or a few unlucky draws would
/// keep it from ever being drawn enough to correct them.
#[inline(always)]
fn exploration(prior: f32, visits: u32, is_sampled: bool) -> f32 {
    let tries = 1.0 + visits as f32;
    prior / if is_sampled { tries.sqrt() } else { tries }
}

#[inline]
fn exploration_weight(visits: u32, options: &Options) -> f32 {
    options.exploration as f32 * (visits as f32).sqrt()
}

/// The entry with the highest score. The first wins a tie, since choices are stored best ranked first.
#[inline]
pub(crate) fn first_max<T>(scored: impl Iterator<Item = (f64, T)>) -> Option<(f64, T)> {
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best })
}
