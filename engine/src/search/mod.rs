//! The search loop and its stopping rules.

mod round;

use std::sync::Arc;
use std::time::Instant;

use crate::backup::{Lane, Worth};
use crate::decide::{PROOF, Way};
use crate::expand::{Expander, LeafOf};
use crate::graph::{ENDLESS, Graph, Kind, Node, NodeId};
use crate::pace::{Clock, Rate};
use crate::select::Selector;
use crate::{
    Answer, Cache, Domain, Error, Evaluation, Evaluator, Explored, Limits, Options, Stats, Status, Stop,
    Width,
};
use round::Round;

/// Descents do as much work as solving cycles does, or this many times as much after a solve that changed little.
const WORK_PER_IDLE_SOLVE: usize = 32;

/// What an expansion counts as, in nodes and edges read.
const WORK_PER_EXPANSION: usize = 64;

/// A graph smaller than this is always solved before an answer, and not worth compacting.
const SMALL: usize = 4096;

/// The effort at which the solver gives up on a cycle.
const MOST_EFFORT: u32 = 8;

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
    run: Option<Run>,
    round: Round<D>,
    worths: Vec<Worth>,
    /// The last answer's plan.
    way: Way,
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
struct Run {
    root: NodeId,
    limits: Limits,
    clock: Clock,
    stats: Stats,
    stop: Option<Stop>,
    /// The subgoals that got outcomes, and those that expansions stored.
    opened: u64,
    stored: u64,
    /// Solves since the last round that found a job.
    stalls: u32,
}

impl Run {
    /// What expands nodes under this run's root and clock.
    fn expander<'a, D: Domain>(
        &'a self,
        domain: &'a D,
        graph: &'a Graph<D>,
        options: &'a Options,
    ) -> Expander<'a, D> {
        Expander { domain, graph, options, clock: &self.clock, root: self.root }
    }
}

impl<D: Domain> Search<D> {
    /// A search with an empty graph. It fails if an option is out of range.
    pub fn new(domain: D, options: Options) -> Result<Self, Error> {
        options.check()?;
        Ok(Self {
            domain,
            selector: Selector::new(options.seed),
            options,
            graph: Graph::new(),
            cache: None,
            run: None,
            round: Round::new(),
            worths: Vec::new(),
            way: Way::default(),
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
        self.graph = Graph::new();
        self.way = Way::default();
        self.selector = Selector::new(self.options.seed);
        (self.run, self.compacted, self.solve_work) = (None, 0, 0);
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
        while let Some(leaves) = self.next_batch()? {
            let evaluations = evaluator.evaluate(leaves).map_err(Error::Evaluator)?;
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
        let key = Graph::<D>::key(state, left);
        let kept = match self.graph.find(key, state, left) {
            Some(root) => self.reuse(root, limits, &clock),
            None => None,
        };
        if kept.is_none() && (!self.options.keep_unreachable || self.is_crowded(limits)) {
            self.clear();
        }
        let stats = Stats { reused: self.graph.len(), ..Stats::default() };
        let root = kept.unwrap_or_else(|| {
            self.graph.insert(&self.domain, key, state.clone(), Node::new(self.domain.status(state), left))
        });
        // The new root may have missed changes that reached its children by other ways.
        self.graph.back_up(root, self.options.tolerance, &mut self.worths);
        (self.selector.collisions, self.selector.depth) = (0, 0);
        self.round.abandon();
        self.run = Some(Run {
            root,
            limits: limits.clone(),
            clock,
            stats,
            stop: None,
            opened: 0,
            stored: 0,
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
            self.graph.route(vec![root], clock);
            root = self.graph.keep_policy(&self.domain, root);
        }
        self.compacted = self.graph.size();
        self.solve_work = self.solve_work.min(self.compacted);
        (!self.is_crowded(limits)).then_some(root)
    }

    /// The leaves to evaluate next, or `None` once the run has stopped. Asking again without a
    /// [`submit`](Self::submit) selects anew.
    pub fn next_batch(&mut self) -> Result<Option<&[LeafOf<D>]>, Error> {
        let mut run = self.run.take().ok_or(Error::OutOfTurn("`next_batch` needs a `begin` first"))?;
        let found = self.advance(&mut run);
        self.run = Some(run);
        Ok(found?.then(|| self.round.misses()))
    }

    /// Runs rounds until one needs the evaluator, which returns true, or the run stops.
    fn advance(&mut self, run: &mut Run) -> Result<bool, Error> {
        self.round.abandon();
        while run.stop.is_none() {
            if self.selector.work >= self.solve_work.max(16) {
                self.solve(run, 0);
            }
            let batch = match self.next_batch_size(run) {
                Ok(batch) => batch,
                Err(stop) => {
                    run.stop = Some(stop);
                    break;
                }
            };
            if !self.select(run, batch)? {
                // Nothing is left to explore, so what gap remains is a cycle's doing.
                let converged = self.solve(run, run.stalls);
                run.stalls += 1;
                if converged && run.stalls > 1 || run.stalls > MOST_EFFORT {
                    run.stop = Some(Stop::Exhausted);
                }
            } else if self.round.misses().is_empty() {
                self.complete(run, Vec::new())?;
            } else {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Hands back one evaluation for each leaf of the last batch, in order.
    pub fn submit(&mut self, evaluations: Vec<Evaluation>) -> Result<(), Error> {
        let waiting = !self.round.misses().is_empty();
        let mut run =
            self.run.take_if(|_| waiting).ok_or(Error::OutOfTurn("`submit` needs a batch first"))?;
        let result = self.complete(&mut run, evaluations);
        self.round.abandon();
        self.run = Some(run);
        result
    }

    /// How the root's bounds end the run, if they do.
    fn verdict(&self, root: NodeId) -> Option<Stop> {
        let (node, basis) = (&self.graph[root], self.graph.basis);
        let stated = node.kind != Kind::Expanded || !basis.sampled && !basis.learned;
        if stated && node.values[Lane::Upper] - node.values[Lane::Lower] <= PROOF {
            Some(Stop::Proved)
        } else {
            // Under a fixed width the last bit of the gap may still decide whether there is a proof.
            let least = if stated && node.values[Lane::Upper] - node.values[Lane::Within] <= PROOF {
                0.0
            } else {
                PROOF
            };
            (node.values.gap() <= least).then_some(Stop::Exhausted)
        }
    }

    /// How many jobs the limits allow the next round, or why they allow none.
    fn next_batch_size(&self, run: &Run) -> Result<usize, Stop> {
        if let Some(stop) = self.verdict(run.root).or_else(|| run.clock.interruption()) {
            return Err(stop);
        }
        let budget = usize::try_from(run.limits.budget - run.stats.expansions).unwrap_or(usize::MAX);
        if budget == 0 {
            return Err(Stop::Budget);
        }
        if self.graph[run.root].kind == Kind::Leaf {
            return Ok(1);
        }
        let room = run.limits.memory.saturating_sub(self.graph.bytes()) / self.round.bytes_per_job.max(1);
        if room == 0 || self.graph.is_full() {
            return Err(Stop::Memory);
        }
        let reserved = self.closing_seconds();
        match self.job_rate.units_in(run.clock.seconds_left() - reserved) {
            // One slow round must not starve every later run, so each run gets at least one.
            0 if run.stats.rounds > 0 => Err(Stop::Deadline),
            time => Ok(self.options.batch.min(budget).min(room).min(time.max(1))),
        }
    }

    /// The time to set aside for reading off the answer.
    fn closing_seconds(&self) -> f64 {
        self.route_rate
            .seconds_for(self.graph.size())
            .max(self.solve_rate.seconds_for(self.graph.size()) / 4.0)
    }

    /// Solves the cycles if there can be any and the deadline allows. Returns whether they converged.
    fn solve(&mut self, run: &mut Run, effort: u32) -> bool {
        let size = self.graph.size();
        if !self.graph.basis.merged || self.graph[run.root].kind != Kind::Expanded {
            return true;
        }
        if self.solve_rate.seconds_for(size) > run.clock.seconds_left() && run.stalls == 0 {
            return false;
        }
        let started = Instant::now();
        let (solved, was_idle) = self.graph.solve(run.root, self.options.tolerance, effort, &run.clock);
        let seconds = started.elapsed().as_secs_f64();
        self.solve_rate.record(seconds, size.max(SMALL));
        run.stats.phases.backup += seconds;
        self.solve_work = solved.work * if was_idle { WORK_PER_IDLE_SOLVE } else { 1 };
        self.selector.work = 0;
        solved.converged
    }

    /// Ends the run and returns the best answer so far.
    pub fn finish(&mut self) -> Result<Answer<D::Subgoal>, Error> {
        let mut run = self.run.take().ok_or(Error::OutOfTurn("`finish` needs a `begin` first"))?;
        let unevaluated = self.graph[run.root].kind == Kind::Leaf;
        if unevaluated {
            // No limit left room for the evaluator, yet the caller still needs an applicable subgoal. It comes
            // from a graph of its own, so that the stand-in evaluation taints nothing.
            run.root = self.graph.keep_reachable(&self.domain, run.root);
            let stats = run.stats.clone();
            self.select(&mut run, 1)?;
            self.round.share = false;
            self.complete(&mut run, vec![Evaluation::score(0.5); self.round.misses().len()])?;
            (run.stats, run.opened, run.stored) = (stats, 0, 0);
        }
        self.round.abandon();
        let (root, tolerance) = (run.root, self.options.tolerance);
        let stale = self.selector.work > 0 && run.clock.interruption().is_none();
        if stale && (self.graph.size() <= SMALL || 8 * self.selector.work >= self.solve_work) {
            self.solve(&mut run, 0);
        }
        let started = Instant::now();
        self.open_favourite(root, &run.clock)?;
        // An unproved answer may take the favourite first, and the explored policy only after it.
        let favourite =
            self.graph.favourite(root, tolerance).filter(|_| self.graph[root].values.gap() > PROOF);
        let outcomes = favourite.iter().flat_map(|favourite| self.graph.outcomes(favourite.choice));
        let starts = outcomes.map(|outcome| outcome.target()).chain([root]).collect();
        if self.graph.route(starts, &run.clock) > 0 {
            self.route_rate.record(started.elapsed().as_secs_f64(), self.graph.size().max(SMALL));
        }
        let stop = self.verdict(root).or(run.stop).unwrap_or(Stop::Cancelled);
        self.way.nodes.push(root);
        let mut answer = match self.graph[root].kind {
            Kind::Expanded => self.graph.decide(root, stop, tolerance, &mut self.way),
            _ => ended(self.domain.status(self.graph.state(root))),
        };
        let mut stats = run.stats;
        stats.phases.backup += started.elapsed().as_secs_f64();
        stats.batch_fill =
            stats.expansions as f64 / (stats.rounds as f64 * self.options.batch as f64).max(1.0);
        let kept = if self.options.width == Width::Auto { run.opened } else { run.stored };
        stats.kept = kept as f64 / stats.expansions.max(1) as f64;
        (stats.collisions, stats.depth) = (self.selector.collisions, self.selector.depth);
        (stats.nodes, stats.bytes) = (self.graph.len(), self.graph.bytes());
        if unevaluated {
            self.clear();
        }
        stats.seconds = run.clock.started.elapsed().as_secs_f64();
        answer.stats = stats;
        Ok(answer)
    }

    /// Widens the root while an unopened subgoal looks best, since only an open one is returned. Once the time is
    /// up, it goes on only until it has one that is not proved hopeless.
    fn open_favourite(&mut self, root: NodeId, clock: &Clock) -> Result<(), Error> {
        let (tolerance, endless) = (self.options.tolerance, Clock::new(&Limits::unlimited()));
        while self.graph.favours_reserve(root, tolerance) {
            let has_hope = |best: Worth| best.values[Lane::Upper] > 0.0;
            let clock = match clock.interruption() {
                Some(_) if self.graph.favourite(root, tolerance).is_some_and(has_hope) => break,
                Some(_) => &endless,
                None => clock,
            };
            let growth =
                Expander { domain: &self.domain, graph: &self.graph, options: &self.options, clock, root }
                    .widen(root)?;
            self.graph.grow(&self.domain, root, growth, &mut Vec::new());
            self.graph.back_up(root, self.options.tolerance, &mut self.worths);
            self.graph.version += 1;
        }
        Ok(())
    }

    /// The state after each subgoal of the last answer's plan, as far as they are known.
    pub fn predicted(&self) -> impl Iterator<Item = &D::State> {
        self.way.nodes.iter().skip(1).map_while(|&node| self.graph.stored_state(node))
    }

    /// The graph behind the last answer: the whole plan, and the most visited other nodes up to `most` in all.
    /// It is empty if the limits left no room to evaluate the root.
    pub fn explored(&self, most: usize) -> Explored<D::State, D::Subgoal> {
        self.graph.explored(&self.domain, &self.way, most)
    }

    /// The subgoal that the last answer's explored policy takes in `state`, with `left` steps left if there
    /// is a horizon. Following it achieves the answer's `lower`. It is `None` where that policy has not
    /// found a way to the goal.
    pub fn policy(&self, state: &D::State, left: Option<u32>) -> Option<&D::Subgoal> {
        let left = left.unwrap_or(ENDLESS);
        let node = self.graph.find(Graph::<D>::key(state, left), state, left)?;
        self.graph.policy(node).map(|choice| &self.graph.choices[choice].subgoal)
    }
}

/// The answer at a root that ends the episode. An open one has run out of steps.
fn ended<Subgoal>(status: Status) -> Answer<Subgoal> {
    let won = status == Status::Goal;
    let value = f64::from(u8::from(won));
    Answer {
        status: if status == Status::Open { Status::DeadEnd } else { status },
        value,
        lower: value,
        upper: value,
        calibrated: true,
        plan_complete: won,
        ..Answer::unknown(Stop::Proved)
    }
}
