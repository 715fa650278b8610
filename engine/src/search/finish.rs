//! The end of a run: settling the graph, and reading the answer off it.

use std::time::Instant;

use super::{Phase, Run, SMALL, Search, WarmStart};
use crate::backup::{ActionValue, Lane};
use crate::decide::{Doubt, PROOF};
use crate::graph::{Kind, NodeId};
use crate::{Answer, Domain, Error, Evaluation, Simulated, Stats, Status, Stop, Strategy, Width};

impl<D: Domain> Search<D> {
    /// Ends the run and returns the best answer so far.
    pub fn finish(&mut self) -> Result<Answer<D::Subgoal>, Error> {
        let mut run = self.run.take().ok_or(Error::OutOfTurn("`finish` needs a `begin` first"))?;
        let is_unevaluated = self.graph[run.root].kind == Kind::Leaf;
        if is_unevaluated {
            self.expand_unevaluated(&mut run)?;
        }
        self.round.abandon();
        self.end_refinement(&mut run);
        let is_stale = self.selector.work > 0 && run.clock.interruption().is_none();
        if is_stale && (self.graph.size() <= SMALL || 8 * self.selector.work >= self.solve_work) {
            self.solve(&mut run, 0);
        }

        let started = Instant::now();
        self.open_favourite(&mut run)?;
        self.route(&run, started);
        let mut answer = self.answer(&run);
        answer.strategy = self.graph.basis.strategy(&self.options);
        // The best of many guesses is too high, and only a plan shows by how much.
        answer.calibrated &= answer.plan_complete || answer.upper == 0.0 || run.stats.expansions <= 1;
        answer.reached = run.limits.at_least.map(|_| self.has_enough(&run));
        run.stats.phases.backup += started.elapsed().as_secs_f64();

        answer.stats = self.final_stats(&run);
        if is_unevaluated {
            self.clear();
        }
        answer.stats.seconds = run.clock.started.elapsed().as_secs_f64();
        Ok(answer)
    }

    /// No limit left room for the evaluator, yet the caller still needs an applicable subgoal. It comes from a graph
    /// of its own, so that the stand-in evaluation taints nothing.
    fn expand_unevaluated(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        run.root = self.graph.keep_reachable(&self.domain, run.root);
        run.carried = WarmStart::new([]);
        run.phase = Phase::Search;
        let stats = run.stats.clone();
        self.select(run, 1)?;
        self.round.share = false;
        self.complete(run, &vec![Evaluation::score(0.5); self.round.misses().len()])?;
        run.stats = stats;
        run.opened = 0;
        run.stored = 0;
        Ok(())
    }

    /// The share of the best estimate within which others are tied.
    #[inline]
    pub(super) fn tolerance(&self) -> f64 {
        self.options.ties()
    }

    /// Widens the root while an unopened subgoal looks best, since an open one is returned if there is any. Once the
    /// time is up, it goes on only until it has one that is not proved hopeless.
    fn open_favourite(&mut self, run: &mut Run<D>) -> Result<(), Error> {
        let (root, tolerance) = (run.root, self.tolerance());
        let opened = run.opened;
        while self.graph.favours_reserve(root, tolerance) && !self.has_spent_simulations(run) {
            let has_hope = |best: ActionValue| best.values[Lane::Upper] > 0.0;
            let is_simulated = self.domain.simulated() != Simulated::No;
            if run.clock.interruption().is_some()
                && (is_simulated || self.graph.favourite(root, tolerance).is_some_and(has_hope))
            {
                break;
            }
            let count = if is_simulated { 1 } else { self.widening(root, root) };
            self.open(run, &[(root, count)])?;
            self.graph.back_up(root, tolerance, &mut self.actions);
            self.graph.version += 1;
        }
        run.opened = opened;
        Ok(())
    }

    /// Finds the explored policy. An unproved answer may take the favourite first, and that policy only after it.
    fn route(&mut self, run: &Run<D>, started: Instant) {
        let mut starts = Vec::new();
        if self.graph[run.root].values.gap() > PROOF
            && let Some(favourite) = self.graph.favourite(run.root, self.tolerance())
        {
            starts.extend(self.graph.outcomes(favourite.choice).iter().map(|outcome| outcome.target()));
        }
        starts.push(run.root);
        if self.graph.route(&self.domain, starts, &run.clock) > 0 {
            self.route_rate.record(started.elapsed().as_secs_f64(), self.graph.size().max(SMALL));
        }
    }

    fn answer(&mut self, run: &Run<D>) -> Answer<D::Subgoal> {
        self.way.nodes.push(run.root);
        if self.graph[run.root].kind != Kind::Expanded {
            return ended(self.domain.status(self.graph.state(run.root)));
        }
        if self.has_enough(run) {
            return self.cheapest_answer(run);
        }
        let stop = self.verdict(run).or(run.stop).unwrap_or(Stop::Cancelled);
        let shrinkage = match self.graph.basis.strategy(&self.options) {
            Strategy::Layers => run.layers.shrinkage(stop == Stop::Exhausted),
            // On a plateau there is always a guess that looks safer than the plan, and following those would never end.
            Strategy::Greedy if self.graph[run.root].values[Lane::Lower] > 0.0 => 0.0,
            Strategy::Greedy | Strategy::Puct => 1.0,
        };
        let choice_of = |(node, subgoal): &(NodeId, D::Subgoal)| {
            let mut open = self.graph[*node].open_choices();
            Some((*node, open.find(|&choice| self.graph.choices[choice].subgoal == *subgoal)?))
        };
        let planned = run.carried.binding_steps().filter_map(choice_of).collect();
        let doubt = Doubt { guesses: run.carried.guesses, shrinkage, planned };
        let mut answer = self.graph.decide(run.root, stop, self.tolerance(), &doubt, &mut self.way);
        answer.cost = self.graph.is_priced(&self.domain, run.root).then(|| self.cost_of_way(run.root));
        run.limits.at_least.into_iter().for_each(|asked| self.promise_safest(asked));
        answer
    }

    /// The explored policy's cost if the answer follows that, and otherwise the plan's.
    fn cost_of_way(&self, root: NodeId) -> f64 {
        let (graph, domain, way) = (&self.graph, &self.domain, &self.way);
        if graph.policy(root) == way.choices.first().copied()
            && let Some(&cost) = graph.policy_costs(domain, &[root]).get(&root)
        {
            return cost;
        }
        way.nodes.iter().zip(&way.choices).map(|(&node, &choice)| graph.cost(domain, node, choice)).sum()
    }

    fn final_stats(&self, run: &Run<D>) -> Stats {
        let (expansions, rounds) = (run.stats.expansions - run.suggested, run.stats.rounds);
        let kept = if self.options.width == Width::Auto { run.opened } else { run.stored };
        Stats {
            batch_fill: expansions as f64 / (rounds as f64 * self.options.batch as f64).max(1.0),
            kept: kept as f64 / expansions.max(1) as f64,
            collisions: self.selector.collisions,
            depth: self.selector.depth,
            nodes: self.graph.len(),
            bytes: self.graph.bytes(),
            ..run.stats.clone()
        }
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
