//! Written formulas, held against a state or against what may come of it.

use std::cell::Cell;
use std::time::Instant;

use crate::condition::Literal;
use crate::expression::{Comparison, Input, Relation, Trend};
use crate::ground::Tuple;
use crate::interval::Interval;
use crate::pddl::{Atom, Formula, Term, Variable};
use crate::state::Bits;
use crate::{State, Task};

/// The bindings that the explanations of one answer may try. That takes about a tenth of a second.
const MOST_BINDINGS: usize = 2_000_000;

/// A part of a condition that does not hold, and is no conjunction.
#[derive(Clone)]
pub(super) struct Fault<'a> {
    pub formula: &'a Formula,
    pub binding: Vec<u32>,
}

impl Fault<'_> {
    /// What `term` stands for, unless a quantifier within the part binds it.
    pub fn object(&self, term: Term) -> Option<u32> {
        match term {
            Term::Variable(slot) => self.binding.get(slot).copied(),
            Term::Object(object) => Some(object),
        }
    }
}

pub(super) struct Effort {
    bindings: Cell<usize>,
    deadline: Option<Instant>,
}

impl Effort {
    pub fn new(deadline: Option<Instant>) -> Self {
        Self { bindings: Cell::new(0), deadline }
    }

    pub fn is_late(&self) -> bool {
        self.deadline.is_some_and(|it| it < Instant::now())
    }

    /// Counts `bindings`, and says whether it has run out. It looks at the clock only once in a few thousand.
    pub fn spend(&self, bindings: usize) -> bool {
        let (before, after) = (self.bindings.get(), self.bindings.get() + bindings);
        self.bindings.set(if before / 4096 < after / 4096 && self.is_late() { MOST_BINDINGS } else { after });
        self.bindings.get() >= MOST_BINDINGS
    }
}

pub(super) struct Judge<'a> {
    task: &'a Task,
    state: &'a State,
    /// Those that count as holding.
    literals: Bits,
    /// The values that each of the state's numbers may take. A comparison holds if it does for any.
    ranges: Vec<Interval>,
    effort: &'a Effort,
}

impl<'a> Judge<'a> {
    /// What holds in `state`, or may in its belief.
    pub fn new(task: &'a Task, state: &'a State, effort: &'a Effort) -> Self {
        effort.spend(task.ground.bit_count() / 16);
        let mut literals = Bits::new(2 * task.ground.bit_count());
        for fact in 0..task.ground.bit_count() as u32 {
            literals.set(Literal::new(fact, state.bits().get(fact)).0, true);
        }
        let ranges = state.numbers().iter().map(|it| Interval::point(it.get())).collect();
        Self { task, state, literals, ranges, effort }.with_doubts(true)
    }

    fn with_doubts(mut self, hold: bool) -> Self {
        for fact in self.state.doubts().into_iter().flat_map(|it| it.unsure.ones()) {
            [true, false].into_iter().for_each(|sign| self.literals.set(Literal::new(fact, sign).0, hold));
        }
        self
    }

    /// What is sure to hold.
    pub fn fearful(self) -> Self {
        self.with_doubts(false)
    }

    /// The same once `literals` have been set.
    pub fn after(mut self, literals: &[Literal]) -> Self {
        for literal in literals {
            self.literals.set(literal.0, true);
            self.literals.set(literal.negated().0, false);
        }
        self
    }

    /// What may come to hold, if nothing is ever undone and each number goes as far as it likes in the ways that it can move.
    pub fn hopeful(mut self) -> Self {
        self.literals = self.task.relaxation.reachable(self.literals.ones());
        let ground = &self.task.ground;
        let is_reached = |it: Literal| it.as_drawn().is_some() || self.literals.get(it.0);
        let mut trends =
            vec![if ground.is_simulated { Trend::EITHER } else { Trend::STEADY }; self.ranges.len()];
        let movers = if trends.is_empty() { &[] } else { &ground.subgoals[..] };
        self.effort.spend(self.task.relaxation.size() / 4);
        for subgoal in movers.iter().filter(|it| it.precondition.holds_by(&is_reached)) {
            subgoal.effect.visit(&mut |part| {
                for update in &part.updates {
                    trends[update.target as usize] = trends[update.target as usize].or(update.trend());
                }
            });
        }
        for (range, trend) in self.ranges.iter_mut().zip(trends) {
            range.low = if trend.falls { f64::NEG_INFINITY } else { range.low };
            range.high = if trend.rises { f64::INFINITY } else { range.high };
        }
        self
    }

    pub fn number(&self, term: &Tuple) -> f64 {
        let own = self.task.ground.numeric.numbers.get(term).map(|it| self.state.numbers()[it as usize]);
        own.or(self.task.frame.fixed_number(term)).map_or(f64::NAN, |it| it.get())
    }

    pub fn is_fixed(&self, formula: &Formula) -> bool {
        let frame = &self.task.frame;
        let is_fixed = |(atom, is_number): (&Atom, bool)| match is_number {
            true => !frame.is_tracked(atom.symbol),
            false => !frame.is_fluent(atom.symbol),
        };
        formula.atoms().into_iter().all(is_fixed)
    }

    fn compare(&self, comparison: &Comparison<Atom>, binding: &[u32]) -> bool {
        let input = |input: Input<Atom>| {
            let Input::Number(atom) = input else { return Interval::ALL };
            let term = atom.bound(binding);
            let own = self.task.ground.numeric.numbers.get(&term).map(|it| self.ranges[it as usize]);
            // A number that no state has is read by no subgoal within reach, so nothing is known of it.
            let is_unknown = self.task.frame.is_tracked(atom.symbol);
            own.unwrap_or_else(
                || if is_unknown { Interval::ALL } else { Interval::point(self.number(&term)) },
            )
        };
        let [left, right] = [&comparison.left, &comparison.right].map(|side| side.evaluate(&input));
        let [at_least, at_most] = [(left.high, right.low), (left.low, right.high)];
        let holds = |relation: Relation, (left, right)| relation.holds(left, right);
        match comparison.relation {
            relation @ (Relation::Less | Relation::AtMost) => holds(relation, at_most),
            relation @ (Relation::Greater | Relation::AtLeast) => holds(relation, at_least),
            Relation::Equal => holds(Relation::AtMost, at_most) && holds(Relation::AtLeast, at_least),
            Relation::Unequal => holds(Relation::Less, at_most) || holds(Relation::Greater, at_least),
        }
    }

    /// Once the effort is spent, every quantified formula holds, so that none is blamed unseen.
    pub fn holds(&self, formula: &Formula, binding: &[u32]) -> bool {
        let Task { frame, ground, .. } = self.task;
        match formula {
            Formula::Atom { atom, positive } => {
                let fact = atom.bound(binding);
                if frame.is_fixed(fact[0], fact[1..].iter().copied()) {
                    return frame.fixed.get(&fact).is_some() == *positive;
                }
                ground
                    .facts
                    .get(&fact)
                    .map_or(!positive, |it| self.literals.get(Literal::new(it, *positive).0))
            }
            Formula::Equal { terms: [one, other], positive } => {
                (one.bound(binding) == other.bound(binding)) == *positive
            }
            Formula::Comparison { comparison, .. } => self.compare(comparison, binding),
            Formula::Join { all, parts } => parts.iter().any(|it| self.holds(it, binding) != *all) != *all,
            Formula::Quantified { all, variables, body } => {
                let decided =
                    self.any(variables, &mut binding.to_vec(), &mut |it| self.holds(body, it) != *all);
                decided != *all || self.effort.spend(0)
            }
        }
    }

    /// Whether `test` holds of some binding of `variables`, which follow those of `binding`.
    pub fn any(
        &self,
        variables: &[Variable],
        binding: &mut Vec<u32>,
        test: &mut dyn FnMut(&[u32]) -> bool,
    ) -> bool {
        let Some((first, rest)) = variables.split_first() else { return test(binding) };
        self.task.frame.range(first).take_while(|_| !self.effort.spend(1)).any(|object| {
            binding.push(object);
            let is_found = self.any(rest, binding, test);
            binding.pop();
            is_found
        })
    }

    /// Up to `most` parts of `formula` that do not hold.
    pub fn faults<'f>(&self, formula: &'f Formula, binding: &[u32], most: usize) -> Vec<Fault<'f>> {
        let mut all = Vec::new();
        let mut add = |part, binding: &[u32]| {
            all.extend(self.faults(part, binding, most - all.len()));
            all.len() == most
        };
        match formula {
            Formula::Join { all: true, parts } => drop(parts.iter().any(|part| add(part, binding))),
            Formula::Quantified { all: true, variables, body } => {
                self.any(variables, &mut binding.to_vec(), &mut |inner| add(body, inner));
            }
            _ if self.holds(formula, binding) => {}
            _ => all.push(Fault { formula, binding: binding.to_vec() }),
        }
        all
    }
}
