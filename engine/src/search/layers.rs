//! Selection by layers, for proposed subgoals with learned risk: cyclic best-first search.
//!
//! There a guess grows more hopeful the further it is from the goal, because it counts on the best of many proposals at
//! every step. Descents would stay near the root and finish few plans. A pass instead gives each depth one round, from the
//! root down, so a guess is only ever compared with others as deep. Descents get rounds of their own between passes.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Run, Search};
use crate::backup::Lane;
use crate::graph::{Graph, Kind, NodeId};
use crate::select::{Job, first_max};
use crate::{Domain, Error};

/// A node's subgoal of rank `r`, counted from 1, scores `r` to this power of its guess. Siblings are alike and share
/// their errors, so a round spreads over many parents.
const RANK_POWER: f64 = -0.3;

/// The most leaves in a round of the first pass. It doubles with each one, so a plan comes early whatever the batch.
const FIRST_BATCH: usize = 4;

/// The depth at which a pass ends. It doubles whenever a pass gets there and no plan is known.
const FIRST_DEPTH_LIMIT: usize = 16;

/// After a pass, descents get one round, and another for every so many nodes that it read. That keeps the time for an
/// expansion constant.
const NODES_PER_ROUND: usize = 2048;

/// Finding nothing left within the width weighs as much as this many passes. It is no proof, as a later search draws anew.
const EXHAUSTION_IN_PASSES: u32 = 2;

/// An expanded node, and the way that the pass came to it.
struct Reached {
    node: NodeId,
    /// The place of its parent among those reached, and the choice taken there.
    from: Option<(usize, usize)>,
    /// The probability of not being lost on the way.
    survival: f64,
}

/// A choice of the present layer that leads to no expanded node yet.
struct Pick<Subgoal> {
    parent: usize,
    subgoal: Subgoal,
    score: f64,
}

/// The state of a run's passes.
pub(super) struct Layers {
    /// The nodes of the present pass, layer by layer. It is empty between passes.
    reached: Vec<Reached>,
    seen: FxHashSet<NodeId>,
    layer: Range<usize>,
    depth: usize,
    depth_limit: usize,
    /// The rounds that descents get before the next pass.
    pause: usize,
    /// The passes that went as deep as any plan that they could have found.
    finished: u32,
}

impl Layers {
    pub fn new() -> Self {
        Self {
            reached: Vec::new(),
            seen: FxHashSet::default(),
            layer: 0..0,
            depth: 0,
            depth_limit: FIRST_DEPTH_LIMIT,
            pause: 0,
            finished: 0,
        }
    }

    /// The share that still counts of what the guesses promise beyond the explored plan. Each pass that did not make
    /// them good is evidence against them.
    pub fn shrinkage(&self, is_exhausted: bool) -> f64 {
        let passes = self.finished + if is_exhausted { EXHAUSTION_IN_PASSES } else { 0 };
        (1.0 + f64::from(passes)).powi(-2)
    }

    /// Moves to the next layer. Returns false if the pass has ended instead.
    fn go_down<D: Domain>(&mut self, graph: &Graph<D>, root: NodeId) -> bool {
        let (start, to_beat) = (self.reached.len(), graph[root].values[Lane::Lower]);
        if start == 0 {
            self.reached.push(Reached { node: root, from: None, survival: 1.0 });
            self.seen.insert(root);
        }
        for parent in self.layer.clone() {
            let Reached { node, survival, .. } = self.reached[parent];
            for choice in graph[node].open_choices() {
                let Some((child, not_lost)) = graph.onward(node, choice) else { continue };
                let survival = survival * not_lost;
                if graph[child].kind == Kind::Expanded && survival > to_beat && self.seen.insert(child) {
                    self.reached.push(Reached { node: child, from: Some((parent, choice)), survival });
                }
            }
        }
        self.layer = start..self.reached.len();
        self.depth += 1;
        if !self.layer.is_empty() && self.depth <= self.depth_limit {
            return true;
        }

        if self.layer.is_empty() || to_beat > 0.0 {
            self.finished += 1;
        } else {
            self.depth_limit *= 2;
        }
        self.pause = self.reached.len() / NODES_PER_ROUND;
        self.reached.clear();
        self.seen.clear();
        self.layer = 0..0;
        self.depth = 0;
        false
    }

    /// The `batch` best of the layer's choices that may still lead to a safer plan than the explored one.
    fn best<D: Domain>(
        &self,
        domain: &D,
        graph: &Graph<D>,
        root: NodeId,
        batch: usize,
    ) -> Vec<Pick<D::Subgoal>> {
        let (to_beat, mut picks) = (graph[root].values[Lane::Lower], Vec::new());
        for parent in self.layer.clone() {
            let Reached { node, survival, .. } = self.reached[parent];
            let is_new = |choice: usize| {
                let risk = graph.choices[choice].survival().map_or(0.0, |it| f64::from(it.failed));
                let leads_to_leaf =
                    || graph.onward(node, choice).is_some_and(|to| graph[to.0].kind == Kind::Leaf);
                survival * (1.0 - risk) > to_beat
                    && (!graph[node].open_choices().contains(&choice) || leads_to_leaf())
            };
            let ranked = graph.varied_guesses(domain, node).into_iter().zip(1_u32..);
            for ((choice, guess), rank) in ranked.filter(|&((choice, _), _)| is_new(choice)).take(batch) {
                let score = survival * guess * f64::from(rank).powf(RANK_POWER);
                picks.push(Pick { parent, subgoal: graph.choices[choice].subgoal.clone(), score });
            }
        }
        picks.sort_by(|a, b| b.score.total_cmp(&a.score));
        picks.truncate(batch);
        picks
    }

    /// The nodes and choices from the root to a choice of `parent`.
    fn way_to(&self, parent: usize, choice: usize) -> Vec<(NodeId, usize)> {
        let steps = std::iter::successors(Some((parent, choice)), |step| self.reached[step.0].from);
        let mut way: Vec<_> = steps.map(|(place, choice)| (self.reached[place].node, choice)).collect();
        way.reverse();
        way
    }
}

impl<D: Domain> Graph<D> {
    /// A node's choices, best first, with the guess at the `n`th of a family divided by `n`. The wider a search, the more
    /// of its best guesses are all but the same subgoal.
    fn varied_guesses(&self, domain: &D, node: NodeId) -> Vec<(usize, f64)> {
        let (mut members, mut guesses) = (FxHashMap::<u64, u32>::default(), Vec::new());
        for choice in self[node].stored_choices() {
            let mut guess = f64::from(self.choices[choice].value);
            if let Some(family) = domain.family(&self.choices[choice].subgoal) {
                let members = members.entry(family).or_default();
                *members += 1;
                guess /= f64::from(*members);
            }
            guesses.push((choice, guess));
        }
        guesses.sort_by(|a, b| b.1.total_cmp(&a.1));
        guesses
    }

    /// The likeliest outcome of an open choice that moves on, and the probability that the choice is not lost.
    fn onward(&self, node: NodeId, choice: usize) -> Option<(NodeId, f64)> {
        let moves = || self.outcomes(choice).iter().filter(|outcome| outcome.target() != node);
        let not_lost = || moves().filter(|outcome| self[outcome.target()].kind != Kind::Lost);
        let (_, likeliest) = first_max(not_lost().map(|outcome| (outcome.weight, outcome.target())))?;
        let share = not_lost().map(|it| it.weight).sum::<f64>() / moves().map(|it| it.weight).sum::<f64>();
        Some((likeliest, share))
    }
}

impl<D: Domain> Search<D> {
    /// Selects the best leaves below the next layer that has any. Returns false if the round is for descents.
    pub(super) fn select_layer(&mut self, run: &mut Run<D>, batch: usize) -> Result<bool, Error> {
        if self.graph.basis.sampled {
            return Err(Error::Unsuited(
                "the strategy `layers` needs listed outcomes, and these are sampled",
            ));
        }
        if self.graph[run.root].kind != Kind::Expanded {
            return Ok(false);
        }
        if run.layers.pause > 0 {
            run.layers.pause -= 1;
            return Ok(false);
        }
        let batch = batch.min(FIRST_BATCH << run.layers.finished.min(16));
        let mut picks = Vec::new();
        while picks.is_empty() {
            if !run.layers.go_down(&self.graph, run.root) {
                return Ok(false);
            }
            picks = run.layers.best(&self.domain, &self.graph, run.root, batch);
        }
        self.selector.depth = self.selector.depth.max(run.layers.depth);

        let mut counts = Vec::new();
        picks.sort_by_key(|pick| pick.parent);
        for siblings in picks.chunk_by(|a, b| a.parent == b.parent) {
            let (node, mut count) = (run.layers.reached[siblings[0].parent].node, 0);
            for pick in siblings.iter().rev() {
                count += usize::from(self.graph.put_next_in_reserve(node, &pick.subgoal));
            }
            if count > 0 {
                counts.push((node, count));
            }
        }
        self.open(run, &counts)?;
        for pick in picks {
            let mut open = self.graph[run.layers.reached[pick.parent].node].open_choices();
            if let Some(choice) = open.find(|&choice| self.graph.choices[choice].subgoal == pick.subgoal) {
                self.enter_way(&run.layers.way_to(pick.parent, choice));
            }
        }
        Ok(true)
    }

    /// Has the round back up the nodes of `way`, and expand the leaf that it leads to.
    fn enter_way(&mut self, way: &[(NodeId, usize)]) {
        let Self { graph, selector, .. } = self;
        for &(node, choice) in way {
            selector.enter(graph, node);
            graph.count_visit(node, choice);
        }
        if let Some((leaf, _)) = way.last().and_then(|&(node, choice)| graph.onward(node, choice))
            && graph[leaf].kind == Kind::Leaf
            && !selector.has_entered(graph, leaf)
        {
            selector.enter(graph, leaf);
            selector.jobs.push(Job::Expand(leaf));
        }
    }
}
