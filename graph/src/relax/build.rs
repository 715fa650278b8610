//! From a ground task to the operators of its relaxation.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::distance::Motion;
use super::{NO_SUBGOAL, Operator, Propositions, Reach, STEP};
use crate::condition::{Condition, Literal, Setting};
use crate::effect::Effect;
use crate::expression::Trend;
use crate::ground::{Ground, Subgoal};
use crate::state::Bits;
use crate::{Error, Loading};

/// A relaxed plan takes this many more steps to avoid losing a share 1 - 1/e of its chance.
const STEPS_PER_HAZARD: f64 = 30.0;

/// A careful one takes this many, so that it goes ten steps out of its way for one part in a thousand.
pub(super) const CAREFUL_STEPS_PER_HAZARD: f64 = 1e4;

/// The relaxation cannot tell when a step that is fatal for certain really is, so it leaves this much of the chance.
const LEAST_SAFETY: f64 = 1e-3;

/// And this many more to avoid undoing a part of the goal.
const STEPS_PER_UNDOING: f64 = 100.0;

/// The share of a step that follows its subgoal's cost, over the mean one.
const COST_SHARE: f64 = 0.75;

/// The steps for a fact that only a simulator may bring about.
const UNDECLARED_STEPS: f32 = 20.0;

pub(super) struct Builder<'a> {
    ground: &'a Ground,
    is_careful: bool,
    groups: FxHashMap<&'a [Condition], u32>,
    /// The literals that some operator needs.
    read: Bits,
    pub operators: Vec<Operator>,
    pub motions: Vec<Motion>,
    pub propositions: u32,
}

/// The subgoal whose effect is being relaxed, and what its risk and price add to each cost.
#[derive(Clone, Copy)]
struct Owner {
    subgoal: u32,
    surcharge: f64,
}

impl<'a> Builder<'a> {
    pub fn new(ground: &'a Ground, is_careful: bool) -> Self {
        let literals = 2 * ground.bit_count();
        Self {
            ground,
            is_careful,
            groups: FxHashMap::default(),
            read: Bits::new(literals),
            operators: Vec::new(),
            motions: Vec::new(),
            propositions: (literals + 2 * ground.numeric.readers.len()) as u32,
        }
    }

    /// Adds all operators, and returns the proposition that stands for the goal.
    pub fn build(&mut self, start: &Setting, fatal: &Bits, loading: &Loading) -> Result<u32, Error> {
        let ground = self.ground;
        let mut wanted = Bits::new(2 * ground.bit_count());
        ground.goal.literals.iter().for_each(|literal| wanted.set(literal.0, true));
        let cost =
            |subgoal: &Subgoal| ground.costs.get(&subgoal.call).map_or(1.0, |cost| cost.in_setting(start));
        let mean_cost = ground.subgoals.iter().map(cost).sum::<f64>() / ground.subgoals.len() as f64;
        for (subgoal, number) in ground.subgoals.iter().zip(0..) {
            loading.poll(number as usize)?;
            let undoes = subgoal.effect.literals.iter().any(|literal| wanted.get(literal.negated().0));
            let dearness = if mean_cost > 0.0 { (cost(subgoal) / mean_cost).min(100.0) } else { 1.0 };
            let mut surcharge = f64::from(undoes) * STEPS_PER_UNDOING + COST_SHARE * (dearness - 1.0);
            let mut needs = self.needs(&subgoal.precondition);
            if self.is_careful {
                self.add_risks(&subgoal.effect, fatal, 1.0, &mut Vec::new(), &mut needs);
            } else {
                surcharge -= STEPS_PER_HAZARD * subgoal.effect.safety(start, fatal).max(LEAST_SAFETY).ln();
            }
            if let Some(constraint) = &subgoal.constraint {
                needs.extend(self.needs(&constraint.condition));
            }
            if ground.senses.is_some() {
                self.add_signs(&needs, &subgoal.effect);
            }
            // Under a horizon, or with learned risk, even a subgoal that does nothing must stay as it is.
            let owner = Owner { subgoal: number, surcharge };
            self.add_effect(needs, &subgoal.effect, owner, 1.0, subgoal.effect.is_empty());
        }
        let needs = self.needs(&ground.goal).into_iter().chain(self.needs(&ground.always)).collect();
        let goal = self.define(vec![needs]);
        self.add_rules(loading)?;
        self.add_comparisons();
        if ground.is_simulated {
            self.add_simulator();
        }
        Ok(goal)
    }

    fn add(&mut self, mut needs: Propositions, gives: Propositions) -> &mut Operator {
        needs.sort_unstable();
        needs.dedup();
        let number = self.operators.len();
        self.operators.push(Operator {
            needs,
            gives,
            subgoal: NO_SUBGOAL,
            tries: 0.0,
            cost: 0,
            hazard: 0.0,
            reach: Reach::PLAIN,
            is_definition: false,
        });
        &mut self.operators[number]
    }

    /// A new proposition that holds once any of `ways` does.
    fn define(&mut self, ways: Vec<Propositions>) -> u32 {
        let proposition = self.propositions;
        self.propositions += 1;
        let is_only_way = ways.len() == 1;
        for needs in ways {
            self.add(needs, one(proposition)).is_definition = is_only_way;
        }
        proposition
    }

    fn need(&mut self, literal: Literal) -> u32 {
        self.read.set(literal.0, true);
        literal.0
    }

    /// A comparison that reads a control is taken to hold.
    fn needs(&mut self, condition: &'a Condition) -> Propositions {
        let literals = condition.literals.iter().filter(|literal| literal.as_drawn().is_none());
        let mut needs: Propositions = literals.map(|&literal| self.need(literal)).collect();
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

    /// The propositions that `number` has moved as `trend` allows.
    fn moves(&self, number: u32, trend: Trend) -> impl Iterator<Item = u32> + use<> {
        let rose = 2 * (self.ground.bit_count() as u32 + number);
        [trend.rises.then_some(rose), trend.falls.then_some(rose + 1)].into_iter().flatten()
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
        if reads || !effect.literals.is_empty() || !effect.updates.is_empty() {
            let mut gives: Propositions = effect.literals.iter().map(|literal| literal.0).collect();
            let mut reach = Reach::PLAIN;
            if !effect.updates.is_empty() {
                gives.extend(
                    effect.updates.iter().flat_map(|update| self.moves(update.target, update.trend())),
                );
                reach = Reach(self.motions.len() as u32);
                self.motions.push(Motion::new(owner.subgoal, &effect.updates));
            }
            let tries = (1.0 / probability).min(1e4);
            let operator = self.add(needs.clone(), gives);
            operator.subgoal = owner.subgoal;
            operator.tries = tries as f32;
            operator.cost = (STEP * tries * (1.0 + owner.surcharge)) as u32;
            operator.reach = reach;
        }
        if needs.len() > 1 && effect.conditional.len() + effect.chances.len() > 1 {
            needs = one(self.define(vec![needs]));
        }
        for (condition, inner) in &effect.conditional {
            let both = needs.iter().copied().chain(self.needs(condition)).collect();
            self.add_effect(both, inner, owner, probability, false);
        }
        for (chance, branch) in effect.chances.iter().flatten() {
            self.add_effect(needs.clone(), branch, owner, probability * chance, false);
        }
    }

    /// Reads each fact that `effect` changes only in some worlds. Whether that change shows depends on what the fact was.
    fn add_signs(&mut self, needs: &Propositions, effect: &Effect) {
        effect.visit(&mut |part| {
            for literal in part.literals.iter().filter(|_| !std::ptr::eq(part, effect)) {
                let needs = needs.iter().copied().chain([Literal::new(literal.fact(), true).0]);
                self.add(needs.collect(), Propositions::new());
            }
        });
    }

    /// Adds to `needs` a proposition for each fatal part of `effect`. It holds once that risk is taken, or once one of the
    /// `conditions` around it fails: that is a precaution.
    fn add_risks(
        &mut self,
        effect: &'a Effect,
        fatal: &Bits,
        probability: f64,
        conditions: &mut Vec<&'a Condition>,
        needs: &mut Propositions,
    ) {
        if effect.literals.iter().any(|literal| fatal.get(literal.0)) {
            let averted = conditions.iter().map(|condition| one(self.denial(condition, None))).collect();
            let (faced, hazard) = (self.define(averted), -(1.0 - probability).max(LEAST_SAFETY).ln());
            let taken = self.add(Propositions::new(), one(faced));
            (taken.hazard, taken.cost) = (hazard as f32, (STEP * CAREFUL_STEPS_PER_HAZARD * hazard) as u32);
            return needs.push(faced);
        }
        for (condition, inner) in &effect.conditional {
            conditions.push(condition);
            self.add_risks(inner, fatal, probability, conditions, needs);
            conditions.pop();
        }
        for (chance, branch) in effect.chances.iter().flatten() {
            self.add_risks(branch, fatal, probability * chance, conditions, needs);
        }
    }

    /// A derived fact holds once a body of its rules does, and fails once all of them do.
    fn add_rules(&mut self, loading: &Loading) -> Result<(), Error> {
        let rules = &self.ground.rules;
        for (number, rule) in rules.list.iter().enumerate() {
            loading.poll(number)?;
            let needs = self.needs(&rule.body);
            self.add(needs, one(Literal::new(rule.head, true).0));
        }
        // The denial of a body needs only facts of lower strata, so going down finds all that are needed.
        for (number, own) in rules.list.chunk_by(|a, b| a.head == b.head).rev().enumerate() {
            loading.poll(number)?;
            let negation = Literal::new(own[0].head, false);
            if self.read.get(negation.0) {
                let needs = own.iter().map(|rule| self.denial(&rule.body, Some(rule.stratum))).collect();
                self.add(needs, one(negation.0));
            }
        }
        Ok(())
    }

    /// A proposition that holds once `condition` fails. Facts that derive each other can all fail together, so in a
    /// rule's body those of its own `stratum` fail for free. So does a comparison that reads a control.
    fn denial(&mut self, condition: &Condition, stratum: Option<u32>) -> u32 {
        let mut ways = Vec::new();
        for &literal in &condition.literals {
            let is_recursive = stratum.is_some() && self.ground.rules.stratum(literal.fact()) == stratum;
            ways.push(if is_recursive || literal.as_drawn().is_some() {
                Propositions::new()
            } else {
                one(self.need(literal.negated()))
            });
        }
        for group in &condition.alternatives {
            ways.push(group.iter().map(|member| self.denial(member, stratum)).collect());
        }
        self.define(ways)
    }

    /// A comparison holds, or fails, once one of its numbers has moved in a way that can bring that about.
    fn add_comparisons(&mut self) {
        let numeric = &self.ground.numeric;
        let mut literals_of = vec![Vec::new(); numeric.readers.len()];
        for (comparison, fact) in numeric.comparisons.iter().zip(numeric.first_bit..) {
            for literal in [true, false].map(|positive| Literal::new(fact, positive)) {
                if !self.read.get(literal.0) {
                    continue;
                }
                for number in comparison.numbers() {
                    let helpful = comparison.helpful_moves(number, literal.is_positive());
                    for moved in self.moves(number, helpful) {
                        self.add(one(moved), one(literal.0)).reach = Reach::VAGUE;
                    }
                    literals_of[number as usize].push((literal, helpful));
                }
            }
        }
        Motion::find_targets(&mut self.motions, &literals_of);
    }

    /// A simulator may do anything, so nothing is out of reach.
    fn add_simulator(&mut self) {
        let numbers = 0..self.ground.numeric.readers.len() as u32;
        let moves = numbers.flat_map(|number| self.moves(number, Trend::EITHER)).collect();
        self.add(Propositions::new(), moves);
        let read: Vec<u32> = self.read.ones().collect();
        for literal in read {
            if self.ground.is_basic(Literal(literal).fact()) {
                let operator = self.add(Propositions::new(), one(literal));
                operator.tries = UNDECLARED_STEPS;
                // A declared effect is preferred, however long the way to it is.
                operator.cost = 1 << 20;
            }
        }
    }
}

fn one(proposition: u32) -> Propositions {
    SmallVec::from_slice(&[proposition])
}
