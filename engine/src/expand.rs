//! Expansion. All that can fail or run in parallel reads the graph and returns a [`Growth`]; applying
//! those in the order selected cannot fail, and gives the same graph at any thread count.

use smallvec::SmallVec;

use crate::backup::{Lane, steps_after};
use crate::choice::Choice;
use crate::error::{ROUNDING, require, require_probability, require_size};
use crate::graph::{Graph, Kind, Node, NodeId, Rest, Standing, digest};
use crate::pace::Clock;
use crate::rank::rank;
use crate::{Ask, Domain, Error, Evaluation, Leaf, Options, Outcomes, Simulated, Strategy, Subgoals, Width};

/// How many outcomes a sampled subgoal draws when it opens.
pub(crate) const FIRST_DRAWS: usize = 4;

/// What `auto` asks for at a time in a search by layers, where few nodes are visited often enough to ask again.
const PROPOSALS_IN_LAYERS: usize = 16;

/// Under `auto`, a node below the root that has over twice as many subgoals stores this many of the best at first. Few nodes
/// ever open more, and to sort and store all would take longer than to evaluate those few again.
const FIRST_STORED: usize = 32;

pub(crate) type LeafOf<D> = Leaf<<D as Domain>::State, <D as Domain>::Subgoal>;

/// Which kind of [`Subgoals`] a leaf has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    All,
    Proposed,
    Partial,
}

/// An outcome's state, looked up ahead of the serial part.
pub(crate) enum Successor<State> {
    Known(NodeId),
    New { key: u32, state: State, standing: Standing },
    Failure,
}

pub(crate) struct Opened<State> {
    outcomes: Successors<State>,
    sampled: bool,
}

impl<State> Opened<State> {
    pub fn new(sampled: bool) -> Self {
        Self { outcomes: SmallVec::new(), sampled }
    }
}

/// Most subgoals have one outcome and most growths open one subgoal, and those need no allocation.
type Successors<State> = SmallVec<[(Successor<State>, f64); 1]>;
type AllOpened<State> = SmallVec<[Opened<State>; 1]>;

/// A change to one node.
pub(crate) enum Growth<D: Domain> {
    /// With `is_partial`, the domain's list has yet to be taken in.
    Choices {
        choices: Vec<Choice<D::Subgoal>>,
        opened: AllOpened<D::State>,
        rest: Rest,
        spread: f32,
        is_partial: bool,
    },
    Wider(AllOpened<D::State>),
    Drawn(usize, Opened<D::State>),
}

/// The read-only view that worker threads share.
pub(crate) struct Expander<'a, D: Domain> {
    pub domain: &'a D,
    pub graph: &'a Graph<D>,
    pub options: &'a Options,
    pub clock: &'a Clock,
    pub root: NodeId,
    /// The subgoal that a carried plan takes at each of its nodes.
    pub carried: &'a [(NodeId, D::Subgoal)],
}

impl<D: Domain> Expander<'_, D> {
    /// A seed that depends on the node and not on the thread or the order of work.
    fn seed(&self, node: NodeId, purpose: impl std::hash::Hash) -> u64 {
        digest((self.options.seed, self.graph.state(node), self.graph[node].left, purpose))
    }

    /// The subgoals of a node get the same seeds in the same order, so that luck favours none of them.
    pub fn draw_seed(&self, node: NodeId, serial: u64) -> u64 {
        self.seed(node, ("draw", serial))
    }

    fn carried_at(&self, node: NodeId) -> Option<&D::Subgoal> {
        self.carried.iter().find(|step| step.0 == node).map(|step| &step.1)
    }

    /// The subgoals to evaluate at `node`.
    pub fn list(&self, node: NodeId) -> Result<(LeafOf<D>, Listing), Error> {
        let state = self.graph.state(node);
        let stored = &self.graph.choices[self.graph[node].stored_choices()];
        let known: Vec<_> = stored.iter().map(|choice| choice.subgoal.clone()).collect();
        let count = match self.options.width {
            Width::Auto if self.graph.basis.strategy(self.options) == Strategy::Layers => PROPOSALS_IN_LAYERS,
            width => width.initial(),
        };
        let ask =
            Ask { count, known: &known, planned: self.carried_at(node), seed: self.seed(node, known.len()) };
        let (mut subgoals, listing) = match self.domain.subgoals(state, ask).map_err(Error::Domain)? {
            Subgoals::All(subgoals) => (subgoals, Listing::All),
            Subgoals::Proposed(subgoals) => (subgoals, Listing::Proposed),
            Subgoals::Partial(subgoals) => (subgoals, Listing::Partial),
        };
        if listing == Listing::Proposed || self.graph[node].asks > 0 {
            let mut seen: rustc_hash::FxHashSet<_> = known.into_iter().collect();
            subgoals.retain(|subgoal| seen.insert(subgoal.clone()));
        }
        // A node that has filled a fixed width is asked again only for a carried subgoal.
        if self.graph[node].asks > 0 && self.graph[node].rest == Rest::Cut {
            subgoals.retain(|subgoal| Some(subgoal) == self.carried_at(node));
        }
        Ok((Leaf { state: state.clone(), subgoals, width: self.options.width }, listing))
    }

    pub fn expand(
        &self,
        node: NodeId,
        subgoals: &[D::Subgoal],
        listing: Listing,
        evaluation: &Evaluation,
    ) -> Result<Growth<D>, Error> {
        let carried = self.carried_at(node).and_then(|carried| subgoals.iter().position(|it| it == carried));
        let (own, is_auto) = (&self.graph[node], self.options.width == Width::Auto);
        let is_partial = is_auto
            && listing != Listing::Proposed
            && subgoals.len() > 2 * FIRST_STORED
            && own.kind == Kind::Leaf
            && node != self.root;
        let most = if is_partial { FIRST_STORED } else { self.options.most_kept() };
        let mut choices = rank(subgoals, evaluation, self.options, most, carried, || self.seed(node, "rank"));
        let rest = match listing {
            _ if is_partial => Rest::Proposable,
            Listing::Proposed if is_auto && !choices.is_empty() => Rest::Proposable,
            Listing::All if choices.len() == subgoals.len() => Rest::Nothing,
            _ => Rest::Cut,
        };
        // A whole list is evaluated whole, so that its priors and values are as they were the first time.
        if own.asks == 0 && own.stored > 0 {
            let stored = &self.graph.choices[own.stored_choices()];
            choices.retain(|new| stored.iter().all(|old| old.subgoal != new.subgoal));
        }

        // Below the root, a subgoal gets its outcomes when a descent picks it, so a wide search costs little more than
        // a narrow one. Later proposals take their turn in the reserve, and a simulator's outcomes come in batches.
        let at_once = if node == self.root { self.options.width.initial() } else { 1 };
        let opened = if self.graph[node].stored > 0 || self.domain.simulated() != Simulated::No {
            SmallVec::new()
        } else {
            self.open_in_time(node, &choices[..at_once.min(choices.len())])?
        };
        Ok(Growth::Choices { choices, opened, rest, spread: evaluation.spread, is_partial })
    }

    /// Expands a leaf by `choice` alone, and leaves its other subgoals to be asked for.
    pub fn expand_by(&self, node: NodeId, choice: Choice<D::Subgoal>) -> Result<Growth<D>, Error> {
        let opened = [self.open(node, &choice)?].into();
        Ok(Growth::Choices {
            choices: vec![choice],
            opened,
            rest: Rest::Proposable,
            spread: 0.0,
            is_partial: true,
        })
    }

    /// Opens the first `count` choices of the node's reserve.
    pub fn widen(&self, node: NodeId, count: usize) -> Result<Growth<D>, Error> {
        let next = self.graph[node].open_choices().end;
        self.open_in_time(node, &self.graph.choices[next..next + count]).map(Growth::Wider)
    }

    /// Opens the first choice, and the others while the run lasts. The rest stay in reserve.
    fn open_in_time(
        &self,
        node: NodeId,
        choices: &[Choice<D::Subgoal>],
    ) -> Result<AllOpened<D::State>, Error> {
        let mut opened = SmallVec::new();
        for choice in choices {
            if !opened.is_empty() && self.clock.interruption().is_some() {
                break;
            }
            opened.push(self.open(node, choice)?);
        }
        Ok(opened)
    }

    /// `serial` tells apart the draws of one choice.
    pub fn draw(&self, node: NodeId, choice: usize, serial: u64) -> Result<Growth<D>, Error> {
        let mut opened = Opened::new(true);
        self.ask_outcomes(node, &self.graph.choices[choice], serial, &mut opened)?;
        Ok(Growth::Drawn(choice, opened))
    }

    fn open(&self, node: NodeId, choice: &Choice<D::Subgoal>) -> Result<Opened<D::State>, Error> {
        let mut opened = Opened::new(false);
        self.ask_outcomes(node, choice, 0, &mut opened)?;
        if opened.sampled {
            (1..FIRST_DRAWS)
                .try_for_each(|serial| self.ask_outcomes(node, choice, serial as u64, &mut opened))?;
        }
        Ok(opened)
    }

    fn ask_outcomes(
        &self,
        node: NodeId,
        choice: &Choice<D::Subgoal>,
        serial: u64,
        opened: &mut Opened<D::State>,
    ) -> Result<(), Error> {
        let seed = self.draw_seed(node, serial);
        let outcomes =
            self.domain.outcomes(self.graph.state(node), &choice.subgoal, seed).map_err(Error::Domain)?;
        self.add_outcomes(node, choice, outcomes, opened)
    }

    /// Adds a weight of 1 in all: one draw, or the whole list.
    #[inline]
    pub fn add_outcomes(
        &self,
        node: NodeId,
        choice: &Choice<D::Subgoal>,
        outcomes: Outcomes<D::State>,
        opened: &mut Opened<D::State>,
    ) -> Result<(), Error> {
        let (state, left) = (self.graph.state(node), self.graph[node].left_after_step());
        if let Some(cost) = self.domain.cost(state, &choice.subgoal) {
            require_size("a subgoal's cost", cost)?;
        }
        let [unchanged, mut failed] =
            choice.survival().map_or([0.0_f64; 2], |it| [it.unchanged.into(), it.failed.into()]);
        let achieved = (1.0 - unchanged - failed).max(0.0);
        opened.sampled |= matches!(outcomes, Outcomes::Sampled(_));
        let mut add = |state: D::State, weight: f64| {
            if weight > 0.0 {
                let key = self.graph.key(&state, left);
                let successor = match self.graph.find_outcome(node, key, &state, left) {
                    Some(known) => Successor::Known(known),
                    None => Successor::New { key, standing: Standing::of(self.domain, &state), state },
                };
                opened.outcomes.push((successor, weight));
            }
        };
        match outcomes {
            Outcomes::Certain(outcome) | Outcomes::Sampled(outcome) => add(outcome, achieved),
            Outcomes::Listed(outcomes) if outcomes.is_empty() => failed += achieved,
            Outcomes::Listed(outcomes) => {
                outcomes
                    .iter()
                    .try_for_each(|outcome| require_probability("an outcome's probability", outcome.1))?;
                let total: f64 = outcomes.iter().map(|outcome| outcome.1).sum();
                require(
                    (total - 1.0).abs() <= ROUNDING,
                    "the sum of a subgoal's outcome probabilities",
                    "1",
                    total,
                )?;
                outcomes.into_iter().for_each(|(outcome, probability)| add(outcome, probability * achieved));
            }
        }
        if unchanged > 0.0 {
            add(state.clone(), unchanged);
        }
        if failed > 0.0 {
            opened.outcomes.push((Successor::Failure, failed));
        }
        Ok(())
    }
}

impl<D: Domain> Graph<D> {
    /// Applies `growth` and returns how many choices it opened.
    pub fn grow(
        &mut self,
        domain: &D,
        options: &Options,
        node: NodeId,
        growth: Growth<D>,
        scratch: &mut Vec<(NodeId, f64)>,
    ) -> usize {
        let opened = match growth {
            Growth::Choices { choices, opened, rest, spread, is_partial } => {
                self.basis.learned |= choices.first().is_some_and(|choice| choice.survival().is_some());
                // A node's choices are one run, so further proposals move the earlier ones to the end.
                let earlier = self[node].stored_choices();
                // A subgoal that was taken on trust has had no prior so far.
                if let ([planned], Some(best), 0) =
                    (&mut self.choices[earlier.clone()], choices.first(), self.links[node].asks)
                {
                    planned.prior = best.prior;
                }
                self[node].first = self.choices.len() as u32;
                self[node].stored += choices.len() as u32;
                self[node].kind = Kind::Expanded;
                self[node].rest = rest;
                self[node].spread = spread;
                if !earlier.is_empty() {
                    self.choices.extend_from_within(earlier);
                }
                if rest != Rest::Nothing {
                    self.heap_bytes += choices.len() * options.proposal_bytes;
                }
                self.add_choices(choices);
                self[node].asks = self[node].asks.saturating_add((!is_partial).into());
                if self[node].asks > 1 {
                    self.rank_reserve(node, options);
                }
                opened
            }
            Growth::Wider(opened) => opened,
            Growth::Drawn(choice, opened) => {
                self.intern(domain, node, choice, opened.outcomes, scratch);
                scratch.iter().for_each(|&(target, weight)| self.count_draw(node, choice, target, weight));
                return 0;
            }
        };
        let count = opened.len();
        for Opened { outcomes, sampled } in opened {
            let choice = self[node].open_choices().end;
            self[node].open += 1;
            if sampled {
                self.choices[choice].mark_sampled();
                self.basis.sampled = true;
            }
            self.intern(domain, node, choice, outcomes, scratch);
            self.set_outcomes(node, choice, scratch);
        }
        count
    }

    /// Puts new proposals among the choices that are not open yet: by value, and then by steps to go.
    fn rank_reserve(&mut self, node: NodeId, options: &Options) {
        let reserve = self[node].open_choices().end..self[node].stored_choices().end;
        let reserve = &mut self.choices[reserve];
        let top = reserve.iter().map(|choice| choice.value).fold(0.0, f32::max);
        let tied = if options.is_greedy() { top * (1.0 - options.ties() as f32) } else { top };
        reserve.sort_by(|a, b| {
            b.value.min(tied).total_cmp(&a.value.min(tied)).then(a.steps.total_cmp(&b.steps))
        });
    }

    /// Fills `targets` with the distinct nodes of `outcomes`, adding the new ones to the graph.
    fn intern(
        &mut self,
        domain: &D,
        node: NodeId,
        choice: usize,
        outcomes: Successors<D::State>,
        targets: &mut Vec<(NodeId, f64)>,
    ) {
        let (left, first_new) = (self[node].left_after_step(), self.len());
        targets.clear();
        for (successor, weight) in outcomes {
            let target = match successor {
                Successor::Known(known) => known,
                Successor::Failure => self.failure(),
                Successor::New { key, state, standing } => match self.find_outcome(node, key, &state, left) {
                    Some(known) => known,
                    None => self.insert(domain, key, state, Node::new(standing, left)),
                },
            };
            targets.push((target, weight));
        }
        targets.sort_by_key(|target| target.0);
        targets.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 += if same { next.1 } else { 0.0 };
            same
        });

        // The subgoal's estimate already allows for the outcomes that end the episode. The new leaves
        // inherit what is left of it, in proportion to their bounds, or their risk would count twice.
        let (mut moved, mut won, mut open) = (0.0, 0.0, 0.0);
        for &(target, weight) in targets.iter().filter(|target| target.0 != node) {
            moved += weight;
            match self[target].kind {
                Kind::Goal => won += weight,
                Kind::Lost => {}
                Kind::Leaf | Kind::Expanded => {
                    open += weight * self[target].values[Lane::UpperWithinWidth];
                    if target.index() < first_new {
                        self.tangle_parents(target);
                        self.tangle(node);
                    }
                }
            }
        }
        let Choice { value, steps, .. } = self.choices[choice];
        let later_draw = self.choices[choice].count() > 0;
        let share = if later_draw {
            value.into()
        } else {
            (f64::from(value) * moved - won) / open.max(f64::MIN_POSITIVE)
        };
        for &(target, _) in targets.iter().filter(|target| target.0.index() >= first_new) {
            if self[target].kind == Kind::Leaf {
                let values = &mut self[target].values;
                values[Lane::Estimate] = share.clamp(0.0, 1.0) * values[Lane::UpperWithinWidth];
                self[target].steps = steps_after(steps);
            }
        }
        debug_assert!(targets.iter().all(|target| self[target.0].values[Lane::Estimate].is_finite()));
    }
}
