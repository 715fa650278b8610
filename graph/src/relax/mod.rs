//! The relaxation: every outcome happens, and what has once held holds for ever.
//!
//! It proves dead ends, finds the facts that can no longer matter, and gives relaxed plans. A comparison holds in it
//! once one of its numbers can move the right way, by however little.

mod balance;
mod build;
mod costs;
mod distance;
mod doubts;
mod order;
mod packed;
mod plan;
mod reach;
mod repair;

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

pub(crate) use order::Intent;
pub use plan::RelaxedPlan;

use crate::condition::{Literal, Setting};
use crate::ground::Ground;
use crate::state::Bits;
use crate::{Error, Loading};
use build::Builder;
use distance::Motion;
use packed::Packed;
use reach::Reachability;

/// The subgoal of an operator that only defines a proposition.
const NO_SUBGOAL: u32 = u32::MAX;

/// Costs are whole numbers, this many to a step.
const STEP: f64 = 16.0;

/// Literals are the first propositions. Then come two for each number, that it has risen and that it has fallen.
/// The rest stand for compound conditions.
type Propositions = SmallVec<[u32; 4]>;

struct Operator {
    needs: Propositions,
    gives: Propositions,
    subgoal: u32,
    /// The expected tries for this outcome.
    tries: f32,
    cost: u32,
    /// Minus the logarithm of the probability of getting through, if it stands for taking a risk.
    hazard: f32,
    reach: Reach,
    /// Whether it gives one proposition, which nothing else does and no state has.
    is_definition: bool,
}

/// How an operator bears on comparisons: the place of its motion, or one of two marks.
#[derive(Clone, Copy, PartialEq)]
struct Reach(u32);

impl Reach {
    const PLAIN: Self = Self(u32::MAX);
    /// It gives a comparison for a number's having moved.
    const VAGUE: Self = Self(u32::MAX - 1);
}

pub(crate) struct Relaxation {
    ground: Arc<Ground>,
    motions: Vec<Motion>,
    /// For each number, the operators that change it.
    movers: Vec<Vec<u32>>,
    reachability: Reachability,
    /// The operators that can be on a way to the goal. A relaxed plan reads no others.
    operators: Vec<Operator>,
    /// For each of them: how many propositions it needs, its cost, and what it gives that something reads.
    counts: Vec<u32>,
    costs: Vec<u32>,
    gives: Packed,
    /// Those that need nothing.
    free: Vec<u32>,
    /// For each proposition, those that need it.
    readers: Packed,
    /// And those that give it, once something has asked.
    givers: OnceLock<Packed>,
    goal: u32,
    /// The facts whose negation some condition reads.
    negated: Bits,
    /// The facts that cannot matter once no reachable operator reads them.
    expendable: Bits,
    /// Those, or none in a task that keeps all facts.
    droppable: Bits,
    /// The facts that a belief may drop, whichever way operators read them.
    forgettable: Bits,
    /// The literals that at once fail the task, or put a part of the goal out of reach for good.
    pub fatal: Bits,
}

impl Relaxation {
    pub fn new(ground: &Arc<Ground>, start: &Setting, loading: &Loading) -> Result<Self, Error> {
        Self::built(Builder::new(ground, false), ground, start, loading)
    }

    /// The relaxation in which each risk must be either taken, at a cost, or averted. There is none if no risk is stated.
    pub fn careful(&self, start: &Setting, loading: &Loading) -> Result<Option<Self>, Error> {
        let (ground, mut is_risky) = (&self.ground, false);
        for subgoal in &ground.subgoals {
            subgoal.effect.visit(&mut |part| is_risky |= part.literals.iter().any(|it| self.fatal.get(it.0)));
        }
        is_risky.then(|| Self::built(Builder::new(ground, true), ground, start, loading)).transpose()
    }

    fn built(
        mut builder: Builder,
        ground: &Arc<Ground>,
        start: &Setting,
        loading: &Loading,
    ) -> Result<Self, Error> {
        let (facts, fatal) = (ground.bit_count(), fatal_literals(ground));
        let goal = builder.build(start, &fatal, loading)?;

        // An operator that gives nothing ever needed, and reads no fact itself, changes no exploration.
        let mut operators = builder.operators;
        let mut needed = Bits::new(builder.propositions as usize);
        operators
            .iter()
            .flat_map(|operator| &operator.needs)
            .chain([&goal])
            .for_each(|&need| needed.set(need, true));
        operators.retain(|operator| {
            operator.gives.iter().any(|&given| needed.get(given))
                || operator.needs.iter().any(|&need| need < 2 * facts as u32)
        });
        let propositions = builder.propositions as usize;
        let reachability = Reachability::new(&operators, propositions, goal);
        // Balancing a number may call for an operator that the goal does not need.
        if builder.motions.is_empty() {
            keep_useful(&mut operators, propositions, goal);
        }
        let needs: Packed = operators.iter().map(|operator| operator.needs.iter().copied()).collect();
        let readers = needs.transposed(propositions);
        let mut movers = vec![Vec::new(); ground.numeric.readers.len()];
        for (operator, number) in operators.iter().zip(0..) {
            let updates = builder.motions.get(operator.reach.0 as usize).map_or(&[][..], |it| &it.updates);
            updates.iter().for_each(|update| movers[update.target as usize].push(number));
        }
        let is_read = |&given: &u32| given == goal || !readers[given as usize].is_empty();
        let gives = operators.iter().map(|operator| operator.gives.iter().copied().filter(is_read)).collect();
        // Dropping a fact makes its negation true, so only facts that are read positively alone may go.
        let (mut negated, mut expendable) = (Bits::new(facts), Bits::new(facts));
        for fact in 0..facts as u32 {
            negated.set(fact, needed.get(Literal::new(fact, false).0));
            expendable.set(fact, !negated.get(fact) && ground.is_basic(fact) && !ground.is_simulated);
        }
        let mut forgettable = Bits::new(if ground.senses.is_some() { facts } else { 0 });
        let may_forget = ground.senses.is_some() && !loading.keep_all_facts;
        (0..facts as u32)
            .filter(|_| may_forget)
            .for_each(|fact| forgettable.set(fact, ground.is_basic(fact)));
        let bodies = ground.rules.list.iter().map(|rule| &rule.body);
        let priced = ground.costs.values().flat_map(|cost| cost.conditions());
        for condition in [&ground.goal, &ground.always].into_iter().chain(bodies).chain(priced) {
            condition.visit(&mut |literal| expendable.set(literal.fact(), false));
            if may_forget {
                condition.visit(&mut |it| forgettable.set(it.fact(), false));
            }
        }
        let droppable = if loading.keep_all_facts { Bits::new(facts) } else { expendable.clone() };
        let counts: Vec<u32> = operators.iter().map(|operator| operator.needs.len() as u32).collect();
        let free = (0..counts.len() as u32).filter(|&operator| counts[operator as usize] == 0).collect();
        let costs = operators.iter().map(|operator| operator.cost).collect();
        Ok(Self {
            reachability,
            ground: Arc::clone(ground),
            motions: builder.motions,
            movers,
            operators,
            counts,
            costs,
            gives,
            free,
            readers,
            givers: OnceLock::new(),
            goal,
            negated,
            expendable,
            droppable,
            forgettable,
            fatal,
        })
    }

    /// The number of operators that the time of a relaxed plan follows.
    pub fn size(&self) -> usize {
        self.operators.len()
    }

    /// The propositions that hold in `bits`.
    fn holding<'a>(&'a self, bits: &'a Bits) -> impl Iterator<Item = u32> + 'a {
        let absent = bits.ones_where(&self.negated, |present, negated| !present & negated);
        bits.ones()
            .map(|fact| Literal::new(fact, true).0)
            .chain(absent.map(|fact| Literal::new(fact, false).0))
    }
}

/// Keeps the operators that can be on a way to `goal`.
fn keep_useful(operators: &mut Vec<Operator>, propositions: usize, goal: u32) {
    let mut givers = vec![Vec::new(); propositions];
    for (number, operator) in operators.iter().enumerate() {
        operator.gives.iter().for_each(|&given| givers[given as usize].push(number as u32));
    }
    let (mut is_useful, mut wanted) = (vec![false; operators.len()], vec![goal]);
    while let Some(proposition) = wanted.pop() {
        for giver in std::mem::take(&mut givers[proposition as usize]) {
            if !std::mem::replace(&mut is_useful[giver as usize], true) {
                wanted.extend(&operators[giver as usize].needs);
            }
        }
    }
    let mut is_useful = is_useful.into_iter();
    operators.retain(|_| is_useful.next() == Some(true));
}

fn fatal_literals(ground: &Ground) -> Bits {
    let size = 2 * ground.bit_count();
    let (mut achievable, mut fatal) = (Bits::new(size), Bits::new(size));
    for subgoal in &ground.subgoals {
        subgoal
            .effect
            .visit(&mut |effect| effect.literals.iter().for_each(|literal| achievable.set(literal.0, true)));
    }
    let is_declared = |literal: &&Literal| ground.is_basic(literal.fact()) && !ground.is_simulated;
    let for_good =
        ground.goal.literals.iter().filter(is_declared).filter(|literal| !achievable.get(literal.0));
    ground.always.literals.iter().chain(for_good).for_each(|literal| fatal.set(literal.negated().0, true));
    fatal
}
