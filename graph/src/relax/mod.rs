//! The relaxation: every outcome happens, and what has once held holds for ever.
//!
//! It proves dead ends, finds the facts that can no longer matter, and gives relaxed plans.

mod packed;
mod plan;
mod reach;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use plan::RelaxedPlan;

use crate::condition::{Condition, Literal};
use crate::effect::Effect;
use crate::ground::Ground;
use crate::state::Bits;
use crate::{Error, Loading};
use packed::Packed;

/// The subgoal of an operator that only defines a proposition.
const NO_SUBGOAL: u32 = u32::MAX;

/// Costs are whole numbers, this many to a step.
const STEP: f64 = 16.0;

/// A relaxed plan takes this many more steps to avoid losing a share 1 - 1/e of its chance.
const STEPS_PER_HAZARD: f64 = 30.0;

/// And this many more to avoid undoing a part of the goal.
const STEPS_PER_UNDOING: f64 = 100.0;

/// Literals are the first propositions. Those after them stand for compound conditions.
type Propositions = SmallVec<[u32; 4]>;

struct Operator {
    needs: Propositions,
    gives: Propositions,
    subgoal: u32,
    /// The expected tries for this outcome.
    tries: f32,
    cost: u32,
}

pub(crate) struct Relaxation {
    operators: Vec<Operator>,
    /// For each operator: how many propositions it needs, its cost, and what it gives that something reads.
    counts: Vec<u32>,
    costs: Vec<u32>,
    gives: Packed,
    /// The operators that need nothing.
    free: Vec<u32>,
    /// For each proposition, the operators that need it.
    readers: Packed,
    goal: u32,
    /// The facts whose negation some condition reads.
    negated: Bits,
    /// The facts that cannot matter once no reachable operator reads them.
    expendable: Bits,
    /// Those, or none in a task that keeps all facts.
    droppable: Bits,
    /// The literals that at once fail the task, or put a part of the goal out of reach for good.
    pub fatal: Bits,
}

struct Builder<'a> {
    operators: Vec<Operator>,
    propositions: u32,
    groups: FxHashMap<&'a [Condition], u32>,
}

/// The subgoal whose effect is being relaxed, and what its risk adds to each cost.
#[derive(Clone, Copy)]
struct Owner {
    subgoal: u32,
    surcharge: f64,
}

impl<'a> Builder<'a> {
    fn add(&mut self, mut needs: Propositions, gives: Propositions, owner: Option<(Owner, f64)>) {
        needs.sort_unstable();
        needs.dedup();
        let (subgoal, tries, cost) = owner.map_or((NO_SUBGOAL, 0.0, 0.0), |(owner, probability)| {
            let tries = (1.0 / probability).min(1e4);
            (owner.subgoal, tries, STEP * tries * (1.0 + owner.surcharge))
        });
        self.operators.push(Operator { needs, gives, subgoal, tries: tries as f32, cost: cost as u32 });
    }

    /// A new proposition that holds once any of `ways` does.
    fn define(&mut self, ways: Vec<Propositions>) -> u32 {
        let proposition = self.propositions;
        self.propositions += 1;
        ways.into_iter().for_each(|needs| self.add(needs, SmallVec::from_slice(&[proposition]), None));
        proposition
    }

    fn needs(&mut self, condition: &'a Condition) -> Propositions {
        let mut needs: Propositions = condition.literals.iter().map(|literal| literal.0).collect();
        for group in &condition.alternatives {
            let proposition = self.groups.get(&group[..]).copied().unwrap_or_else(|| {
                let ways = group.iter().map(|member| self.needs(member)).collect();
                self.define(ways)
            });
            self.groups.insert(group, proposition);
            needs.push(proposition);
        }
        needs
    }

    /// `reads` asks for an operator even if it gives nothing, so that the facts it needs are not dropped.
    fn add_effect(
        &mut self,
        mut needs: Propositions,
        effect: &'a Effect,
        owner: Owner,
        probability: f64,
        reads: bool,
    ) {
        if needs.len() > 1 && effect.conditional.len() + effect.chances.len() > 1 {
            needs = SmallVec::from_slice(&[self.define(vec![needs])]);
        }
        if reads || !effect.literals.is_empty() {
            self.add(
                needs.clone(),
                effect.literals.iter().map(|literal| literal.0).collect(),
                Some((owner, probability)),
            );
        }
        for (condition, inner) in &effect.conditional {
            let both = needs.iter().copied().chain(self.needs(condition)).collect();
            self.add_effect(both, inner, owner, probability, false);
        }
        for (chance, branch) in effect.chances.iter().flatten() {
            self.add_effect(needs.clone(), branch, owner, probability * chance, false);
        }
    }
}

impl Relaxation {
    pub fn new(ground: &Ground, start: &Bits, loading: &Loading) -> Result<Self, Error> {
        let facts = ground.facts.list.len();
        let (fatal, mut wanted) = (fatal_literals(ground), Bits::new(2 * facts));
        ground.goal.literals.iter().for_each(|literal| wanted.set(literal.0, true));
        let mut builder =
            Builder { operators: Vec::new(), propositions: 2 * facts as u32, groups: FxHashMap::default() };
        for (subgoal, number) in ground.subgoals.iter().zip(0..) {
            loading.poll(number as usize)?;
            let undoes = subgoal.effect.literals.iter().any(|literal| wanted.get(literal.negated().0));
            let surcharge = f64::from(undoes) * STEPS_PER_UNDOING
                - STEPS_PER_HAZARD * subgoal.effect.safety(start, &fatal).max(1e-3).ln();
            let needs = builder.needs(&subgoal.precondition);
            // Under a horizon, or with learned risk, even a subgoal that does nothing must stay as it is.
            builder.add_effect(
                needs,
                &subgoal.effect,
                Owner { subgoal: number, surcharge },
                1.0,
                subgoal.effect.is_empty(),
            );
        }
        let needs = builder.needs(&ground.goal).into_iter().chain(builder.needs(&ground.always)).collect();
        let goal = builder.define(vec![needs]);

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
        let mut readers = vec![Vec::new(); builder.propositions as usize];
        for (operator, number) in operators.iter().zip(0..) {
            operator.needs.iter().for_each(|&need| readers[need as usize].push(number));
        }
        let is_read = |&given: &u32| given == goal || !readers[given as usize].is_empty();
        let gives = operators.iter().map(|operator| operator.gives.iter().copied().filter(is_read)).collect();
        // Dropping a fact makes its negation true, so only facts that are read positively alone may go.
        let (mut negated, mut expendable) = (Bits::new(facts), Bits::new(facts));
        for fact in 0..facts as u32 {
            negated.set(fact, !readers[Literal::new(fact, false).0 as usize].is_empty());
            expendable.set(fact, !negated.get(fact));
        }
        for condition in [&ground.goal, &ground.always] {
            condition.visit(&mut |literal| expendable.set(literal.fact(), false));
        }
        let droppable = if loading.keep_all_facts { Bits::new(facts) } else { expendable.clone() };
        let counts: Vec<u32> = operators.iter().map(|operator| operator.needs.len() as u32).collect();
        let free = (0..counts.len() as u32).filter(|&operator| counts[operator as usize] == 0).collect();
        let (costs, readers) =
            (operators.iter().map(|operator| operator.cost).collect(), readers.into_iter().collect());
        Ok(Self {
            operators,
            counts,
            costs,
            gives,
            free,
            readers,
            goal,
            negated,
            expendable,
            droppable,
            fatal,
        })
    }

    /// The number of operators, which the time of one exploration follows.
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

fn fatal_literals(ground: &Ground) -> Bits {
    let size = 2 * ground.facts.list.len();
    let (mut achievable, mut fatal) = (Bits::new(size), Bits::new(size));
    for subgoal in &ground.subgoals {
        subgoal
            .effect
            .visit(&mut |effect| effect.literals.iter().for_each(|literal| achievable.set(literal.0, true)));
    }
    let for_good = ground.goal.literals.iter().filter(|literal| !achievable.get(literal.0));
    ground.always.literals.iter().chain(for_good).for_each(|literal| fatal.set(literal.negated().0, true));
    fatal
}
