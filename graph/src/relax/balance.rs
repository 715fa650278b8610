//! Makes a relaxed plan produce what it consumes.
//!
//! To the relaxation, one litre in the can waters any number of plants, so filling it further looks like no progress.
//! Here the plan's changes to each number are summed. Where the sum breaks the precondition of a subgoal that draws on the
//! number, or a part of the goal, the cheapest subgoal that moves it back joins the plan.

use smallvec::SmallVec;

use super::plan::Extraction;
use super::{Operator, STEP};
use crate::State;
use crate::condition::Literal;
use crate::expression::{Real, Trend};

/// The most numbers that one plan makes up for. Each is made up for once, so a chain of supplies cannot loop.
const MOST_SHORTAGES: usize = 24;

const MOST_REPEATS: f64 = 1e4;

/// What one go of an operator adds to each number.
type Flows = SmallVec<[(u32, f64); 4]>;

struct Entry {
    operator: u32,
    repeats: f32,
    flows: Flows,
}

/// A number, and what must be added to it.
struct Shortage {
    number: u32,
    amount: f64,
}

impl Extraction<'_> {
    pub fn balance(&mut self, state: &State) {
        let (mut ledger, mut entered, mut made_up) = (Vec::<Entry>::new(), 0, Vec::new());
        while made_up.len() < MOST_SHORTAGES {
            for &(operator, repeats) in &self.used[entered..] {
                match ledger.iter_mut().find(|entry| entry.operator == operator) {
                    Some(entry) => entry.repeats = entry.repeats.max(repeats),
                    None => ledger.push(Entry { operator, repeats, flows: self.flows(operator, state) }),
                }
            }
            entered = self.used.len();
            let Some(shortage) = self.shortage(&ledger, &made_up, state) else { return };
            made_up.push(shortage.number);
            while self.costs.advance(self.relaxation, state).is_some() {}
            if let Some((operator, more)) = self.supplier(&shortage, &made_up, state) {
                let before =
                    ledger.iter().find(|entry| entry.operator == operator).map_or(0.0, |it| it.repeats);
                self.used.push((operator, (before + more).max(1.0)));
                self.follow(self.operator(operator).needs.to_vec());
            }
        }
    }

    fn operator(&self, number: u32) -> &Operator {
        &self.relaxation.operators[number as usize]
    }

    /// Amounts that depend on a control are left out.
    fn flows(&self, operator: u32, state: &State) -> Flows {
        let Some(motion) = self.relaxation.motions.get(self.operator(operator).reach.0 as usize) else {
            return Flows::new();
        };
        let ground = &self.relaxation.ground;
        let moved = motion.moved(ground, &ground.setting(state.bits(), state.numbers(), &[]));
        let exact = moved.into_iter().filter(|(_, after)| after.width() == 0.0);
        let flows = exact.map(|(number, after)| (number, after.low - state.numbers()[number as usize].get()));
        flows.filter(|(_, flow)| flow.is_normal()).collect()
    }

    /// The first number, of those not yet `made_up`, that runs out before an operator has had its last go, or that ends
    /// up short of the goal.
    fn shortage(&self, ledger: &[Entry], made_up: &[u32], state: &State) -> Option<Shortage> {
        let mut totals = state.numbers().to_vec();
        for entry in ledger {
            for &(number, flow) in &entry.flows {
                add(&mut totals, number, flow * f64::from(entry.repeats));
            }
        }
        let mut numbers = state.numbers().to_vec();
        for entry in ledger {
            for &(number, flow) in entry.flows.iter().filter(|(number, _)| !made_up.contains(number)) {
                numbers[number as usize] = Real::new(totals[number as usize].get() - flow);
                let mut needs = self.operator(entry.operator).needs.iter();
                let shortage = needs.find_map(|&need| self.lack(Literal(need), &mut numbers, number, -flow));
                if shortage.is_some() {
                    return shortage;
                }
                numbers[number as usize] = state.numbers()[number as usize];
            }
        }
        let ground = &self.relaxation.ground;
        ground.goal.literals.iter().find_map(|&part| {
            let read = ground.numeric.comparison(part.fact())?.numbers();
            let mut open = read.into_iter().filter(|number| !made_up.contains(number));
            open.find_map(|number| self.lack(part, &mut totals, number, 1.0))
        })
    }

    /// What `number` lacks for `literal` to hold of `numbers`, if that is an inequality that adding `step` to it helps.
    fn lack(&self, literal: Literal, numbers: &mut [Real], number: u32, step: f64) -> Option<Shortage> {
        let comparison = self.relaxation.ground.numeric.comparison(literal.fact())?;
        let (relation, difference) =
            (comparison.wanted(literal.is_positive()), comparison.difference(numbers));
        if relation.holds(difference, 0.0) || relation.helped_by() == Trend::EITHER {
            return None;
        }
        let before = numbers[number as usize];
        add(numbers, number, step);
        let slope = comparison.difference(numbers) - difference;
        numbers[number as usize] = before;
        let gain = if relation.helped_by().rises { slope } else { -slope };
        let steps = difference.abs() / gain + f64::from(u8::from(relation.is_strict()));
        (gain > 0.0).then_some(Shortage { number, amount: step * steps })
    }

    /// The operator that makes up for `shortage` at least cost, and its repeats. It may not draw on a number that has
    /// been `made_up`, or the two would only pass the shortage back and forth.
    fn supplier(&self, shortage: &Shortage, made_up: &[u32], state: &State) -> Option<(u32, f32)> {
        let offer = |&operator: &u32| {
            let (0, needs_cost) = self.costs.operators[operator as usize] else { return None };
            let flows = self.flows(operator, state);
            let &(_, flow) =
                flows.iter().find(|it| it.0 == shortage.number && it.1 * shortage.amount > 0.0)?;
            if flows.iter().any(|it| it.0 != shortage.number && it.1 < 0.0 && made_up.contains(&it.0)) {
                return None;
            }
            let repeats = (shortage.amount / flow).min(MOST_REPEATS);
            let cost =
                f64::from(needs_cost) + f64::from(self.operator(operator).cost).max(STEP) * repeats.ceil();
            Some((cost, operator, repeats as f32))
        };
        let offers = self.relaxation.movers[shortage.number as usize].iter().filter_map(offer);
        offers.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, operator, repeats)| (operator, repeats))
    }
}

fn add(numbers: &mut [Real], number: u32, amount: f64) {
    numbers[number as usize] = Real::new(numbers[number as usize].get() + amount);
}
