//! The search, from the start of a run to its answer. `round` has the four steps that it repeats.

mod carry;
mod finish;
mod layers;
mod many;
mod open;
mod phase;
mod refine;
mod risk_budget;
mod round;
mod schedule;

use std::sync::Arc;

use crate::backup::ActionValue;
use crate::decide::{PROOF, Way};
use crate::expand::{Expander, LeafOf};
use crate::graph::{ENDLESS, Graph, NodeId};
use crate::pace::{Clock, Rate};
use crate::select::Selector;
use crate::{
    Answer, Cache, Domain, Error, Evaluation, Evaluator, Explored, Limits, Odds, Options, Stats, Stop,
    Suggestion,
};
pub use carry::WarmStart;
use layers::Layers;
use phase::{Agenda, Phase, Suggest};
pub use risk_budget::RiskBudget;
use risk_budget::RiskBudgets;
use round::Round;

/// What an expansion counts as, in nodes and edges read.
const WORK_PER_EXPANSION: usize = 64;

/// A graph smaller than this is always solved before an answer, and not worth compacting.
const SMALL: usize = 4096;

/// A search that keeps its graph from one decision to the next.
///
/// [`run`](Self::run) is the usual way in. For a model that lives in another language or process, the
/// same loop is offered inside out:
///
/// ```
/// # use subgoal_engine::*;
/// # fn decide<D: Domain>(search: &mut Search<D>, state: &D::State) -> Result<Answer<D::Subgoal>, Error> {
/// search.begin(state, &Limits::default());
/// while let Some(leaves) = search.next_batch()? {
///     let evaluations = leaves.iter().map(|_| Evaluation::probability(0.5)).collect();
///     search.submit(evaluations)?;
/// }
/// search.finish()
/// # }
/// ```
///
/// Successors are built on the current rayon pool; call from `ThreadPool::install` to pick one. The same
/// seed, batch and budget give the same answer on any number of threads.
pub struct Search<D: Domain> {
    domain: D,
    options: Options,
    graph: Graph<D>,
    selector: Selector,
    cache: Option<(Arc<Cache<D::State>>, u64)>,
    run: Option<Run<D>>,
    /// What the next run starts with.
    carried: Option<WarmStart<D::State, D::Subgoal>>,
    round: Round<D>,
    actions: Vec<ActionValue>,
    /// The last answer's plan.
    way: Way,
    risk_budgets: RiskBudgets,
    /// The graph's size after it was last compacted.
    compacted: usize,
    /// The work of the last solve, which descents must match before the next.
    solve_work: usize,
    /// The seconds for a job, and for solving and routing a unit of the graph's size.
    job_rate: Rate,
    solve_rate: Rate,
    route_rate: Rate,
}

/// One run, from `begin` to `finish`.
struct Run<D: Domain> {
    root: NodeId,
    carried: WarmStart<D::State, D::Subgoal>,
    layers: Layers,
    phase: Phase,
    agenda: Agenda<D::Subgoal>,
    /// The probability that is enough, if one is.
    need: Option<f64>,
    limits: Limits,
    clock: Clock,
    stats: Stats,
    stop: Option<Stop>,
    /// The subgoals that got outcomes, and those that expansions stored.
    opened: u64,
    stored: u64,
    /// The expansions that went into suggestions, outside any round.
    suggested: u64,
    /// Solves since the last round that found a job.
    stalls: u32,
}

impl<D: Domain> Run<D> {
    /// What expands nodes under this run's root and clock.
    fn expander<'a>(&'a self, domain: &'a D, graph: &'a Graph<D>, options: &'a Options) -> Expander<'a, D> {
        Expander {
            domain,
            graph,
            options,
            clock: &self.clock,
            root: self.root,
            carried: &self.carried.placed,
        }
    }
}

impl<D: Domain> Search<D> {
    /// A search with an empty graph. It fails if an option is out of range.
    pub fn new(domain: D, options: Options) -> Result<Self, Error> {
        options.check()?;
        Ok(Self {
            selector: Selector::new(options.seed),
            options,
            graph: Graph::new(&domain),
            domain,
            cache: None,
            run: None,
            carried: None,
            round: Round::new(),
            actions: Vec::new(),
            way: Way::default(),
            risk_budgets: RiskBudgets::default(),
            compacted: 0,
            solve_work: 0,
            job_rate: Rate::default(),
            solve_rate: Rate::default(),
            route_rate: Rate::default(),
        })
    }

    /// Shares evaluations through `cache`. `model` names the evaluator: different ones need different
    /// numbers.
    pub fn with_cache(self, cache: Arc<Cache<D::State>>, model: u64) -> Self {
        Self { cache: Some((cache, model)), ..self }
    }

    /// The domain.
    pub fn domain(&self) -> &D {
        &self.domain
    }

    /// The options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Forgets the graph. Call it after changing the evaluator.
    pub fn clear(&mut self) {
        self.graph = Graph::new(&self.domain);
        self.way = Way::default();
        self.risk_budgets = RiskBudgets::default();
        self.selector = Selector::new(self.options.seed);
        self.run = None;
        self.compacted = 0;
        self.solve_work = 0;
    }

    /// Has the next run begin with the rest of an earlier plan, whether or not the graph still holds it. Its answer
    /// leaves that plan only for a better one, so a robot that keeps asking makes progress.
    ///
    /// The plan's states count against the limits, and its subgoals are kept beside those of the width.
    pub fn carry(&mut self, plan: WarmStart<D::State, D::Subgoal>) {
        self.carried = Some(plan);
    }

    /// Searches from `state` until a proof or a limit. What earlier runs found below `state` is reused;
    /// a state that they never met starts afresh.
    pub fn run<E>(
        &mut self,
        state: &D::State,
        evaluator: &mut E,
        limits: &Limits,
    ) -> Result<Answer<D::Subgoal>, Error>
    where
        E: Evaluator<D::State, D::Subgoal> + ?Sized,
    {
        self.begin(state, limits);
        let mut features = 0.0;
        while self.step(&mut |request| evaluator.suggest(request).map_err(Error::Evaluator))? {
            let evaluations = evaluator.evaluate(self.round.misses()).map_err(Error::Evaluator)?;
            features += evaluator.feature_time().as_secs_f64();
            self.submit(evaluations)?;
        }
        let mut answer = self.finish()?;
        let phases = &mut answer.stats.phases;
        phases.features = features.min(phases.evaluate);
        phases.evaluate -= phases.features;
        Ok(answer)
    }

    /// Starts a run from `state`, abandoning any that is under way.
    pub fn begin(&mut self, state: &D::State, limits: &Limits) {
        let clock = Clock::new(limits);
        self.way = Way::default();
        let left = limits.horizon.unwrap_or(ENDLESS);
        let known = self.graph.find(state, left);
        let carried = self.carried.take().unwrap_or_else(|| WarmStart::new([]));
        let promised = std::mem::take(&mut self.risk_budgets).at(known).or(carried.risk_budget);
        let need = limits.at_least.map(|asked| RiskBudget::need(promised, asked));
        let kept = match known {
            Some(root) => self.reuse(root, limits, &clock),
            None => None,
        };
        if kept.is_none() && (!self.options.keep_unreachable || self.is_crowded(limits)) {
            self.clear();
        }
        let stats = Stats { reused: self.graph.len(), ..Stats::default() };
        let root = kept.unwrap_or_else(|| self.graph.node_of(&self.domain, state, left));
        // Descents from here back up nothing above the root, where a later run may start.
        self.graph.tangle_parents(root);
        // The new root may have missed changes that reached its children by other ways.
        self.graph.back_up(root, self.tolerance(), &mut self.actions);
        self.selector.collisions = 0;
        self.selector.depth = 0;
        self.round.abandon();
        self.run = Some(Run {
            root,
            phase: Phase::WarmStart,
            agenda: Agenda::new(carried.subgoals().filter(|_| kept.is_some()).cloned().collect()),
            need,
            carried,
            layers: Layers::new(),
            limits: limits.clone(),
            clock,
            stats,
            stop: None,
            opened: 0,
            stored: 0,
            suggested: 0,
            stalls: 0,
        });
    }

    /// Whether the graph leaves too little memory for another run.
    fn is_crowded(&self, limits: &Limits) -> bool {
        self.graph.bytes() > limits.memory / 4 * 3 || self.graph.is_full()
    }

    /// Frees what a run from `root` does not need, and returns the root's index if any graph is left.
    fn reuse(&mut self, mut root: NodeId, limits: &Limits, clock: &Clock) -> Option<NodeId> {
        let needs_no_search = self.graph[root].values.gap() <= PROOF && self.graph.bytes() <= limits.memory;
        // Copying only once the graph has doubled keeps the cost per expansion constant.
        let doubled = !self.options.keep_unreachable && self.graph.size() > (2 * self.compacted).max(SMALL);
        let has_time = self.solve_rate.seconds_for(self.graph.size()) < clock.seconds_left() / 2.0;
        if needs_no_search || !(doubled && has_time || self.is_crowded(limits)) {
            return Some(root);
        }
        root = self.graph.keep_reachable(&self.domain, root);
        if self.is_crowded(limits) {
            self.graph.route(&self.domain, vec![root], clock);
            root = self.graph.keep_policy(&self.domain, root);
        }
        self.compacted = self.graph.size();
        self.solve_work = self.solve_work.min(self.compacted);
        (!self.is_crowded(limits)).then_some(root)
    }

    /// The leaves to evaluate next, or `None` once the run has stopped. Asking again without a
    /// [`submit`](Self::submit) selects anew.
    pub fn next_batch(&mut self) -> Result<Option<&[LeafOf<D>]>, Error> {
        Ok(self.step(&mut |_| Ok(Some(Suggestion::nothing())))?.then(|| self.round.misses()))
    }

    /// Returns whether there are leaves to evaluate.
    fn step(&mut self, suggest: &mut Suggest<D>) -> Result<bool, Error> {
        let mut run = self.run.take().ok_or(Error::OutOfTurn("`next_batch` needs a `begin` first"))?;
        let found = self.advance(&mut run, suggest);
        self.run = Some(run);
        found
    }

    /// Hands back one evaluation for each leaf of the last batch, in order.
    pub fn submit(&mut self, evaluations: Vec<Evaluation>) -> Result<(), Error> {
        self.take_in(&evaluations)
    }

    fn take_in(&mut self, evaluations: &[Evaluation]) -> Result<(), Error> {
        let waiting = !self.round.misses().is_empty();
        let mut run =
            self.run.take_if(|_| waiting).ok_or(Error::OutOfTurn("`submit` needs a batch first"))?;
        let result = self.complete(&mut run, evaluations);
        self.round.abandon();
        self.run = Some(run);
        result
    }

    /// The state after each subgoal of the last answer's plan, as far as they are known.
    pub fn predicted(&self) -> impl Iterator<Item = &D::State> {
        self.way.nodes.iter().skip(1).map_while(|&node| self.graph.stored_state(node))
    }

    /// For each subgoal of the last answer's plan, how likely it is to go otherwise than predicted.
    pub fn odds(&self) -> impl Iterator<Item = Odds> {
        self.graph.odds(&self.way)
    }

    /// For each of those subgoals, the outcomes from which no way leads to the goal, each with its probability once
    /// something changes. A failure that the domain does not state has no state.
    pub fn losses(&self) -> impl Iterator<Item = Vec<(Option<&D::State>, f64)>> {
        self.way.nodes.iter().zip(&self.way.choices).map(|(&node, &choice)| {
            let lost = self.graph.moves(node, choice).filter(|it| self.graph.is_hopeless(it.0));
            lost.map(|(node, probability)| (self.graph.stored_state(node), probability)).collect()
        })
    }

    /// Under [`Limits::at_least`]: the states on the last answer's plan and beside it, each with what its policy counts on from there.
    pub fn risk_budgets(&self) -> impl Iterator<Item = (&D::State, RiskBudget)> {
        self.risk_budgets.list.iter().map(|&(node, budget)| (self.graph.state(node), budget))
    }

    /// Whether the last answer passed over an explored way to the goal for a subgoal that only looks better.
    pub fn took_guess(&self) -> bool {
        self.way.is_guess
    }

    /// Whether the last answer took no guess, because it had been told not to or had needed a suggestion.
    pub fn kept_to_plan(&self) -> bool {
        self.way.is_binding
    }

    /// The graph behind the last answer: the whole plan, and the most visited other nodes up to `most` in all.
    /// It is empty if the limits left no room to evaluate the root.
    pub fn explored(&self, most: usize) -> Explored<D::State, D::Subgoal> {
        self.graph.explored(&self.domain, &self.way, self.tolerance(), most)
    }

    /// The subgoal that the last answer's explored policy takes in `state`, with `left` steps left if there
    /// is a horizon. Following it achieves the answer's `lower`. It is `None` where that policy has not
    /// found a way to the goal. Under [`Limits::at_least`] it is the safest policy; run again from each state instead.
    pub fn policy(&self, state: &D::State, left: Option<u32>) -> Option<&D::Subgoal> {
        let left = left.unwrap_or(ENDLESS);
        let node = self.graph.find(state, left)?;
        self.graph.policy(node).map(|choice| &self.graph.choices[choice].subgoal)
    }
}

/// What `evaluator` makes of `state` with no search: the answer after one expansion.
pub fn appraise<D: Domain>(
    domain: D,
    state: &D::State,
    evaluator: &mut (impl Evaluator<D::State, D::Subgoal> + ?Sized),
) -> Result<Answer<D::Subgoal>, Error> {
    Search::new(domain, Options::default())?.run(state, evaluator, &Limits::unlimited().budget(1))
}
