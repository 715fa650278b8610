//! Numeric effects: a number is set to a constant, a control or another number, or moves by one.

use std::collections::BTreeMap;

use super::changes::{Accounted, Change};
use super::features::{nowhere, shortest_between};
use super::log::Log;
use super::tries::{Rows, Tries, count, less, sample};
use crate::expression::{Expression, Operation, Relation, Update};
use crate::pddl::{Atom, Effect};

/// A measured number fits a rule that misses it by no more than this share of its move.
const SLACK: f64 = 0.25;

/// A measured number may also miss by so many times its median miss, however short its move.
const JITTER: f64 = 10.0;

/// For each function, how far its numbers may be off.
pub(super) type Jitters = BTreeMap<u32, f64>;

/// Of the moves of a measured number, the one rule must fit this share.
const MOSTLY: f64 = 0.9;

/// The most rules for one number in one skill, and the most other numbers that they may read.
const MOST_RULES: usize = 4;
const MOST_SOURCES: usize = 32;

pub(super) struct Numeric {
    pub change: Change,
    pub function: u32,
    pub is_by_control: bool,
    target: Atom,
}

/// Whether `predicted` is as near to `after` as a measurement that has moved from `before` can be expected to be.
pub(super) fn is_near(predicted: f64, before: f64, after: f64) -> bool {
    Relation::Equal.holds(predicted, after) || (predicted - after).abs() <= SLACK * (predicted - before).abs()
}

impl Tries<'_> {
    fn ends(&self, target: &Atom, row: usize) -> [f64; 2] {
        let (one, term) = (&self.all[row], target.bound(&self.all[row].binding));
        [one.before(), one.after().unwrap_or(one.before())].map(|it| it.number(&term))
    }

    /// How exactly `effect` sets its numbers in `rows`. A rule that is simply wrong gets no more than the slack of its median move.
    pub(super) fn jitters(&self, effect: &Effect, rows: &Rows) -> Jitters {
        let mut readings: BTreeMap<u32, [Vec<f64>; 2]> = BTreeMap::new();
        let sets_numbers = effect.atoms().iter().any(|it| it.1);
        for one in sample(rows.ones().filter(|_| sets_numbers), 100).into_iter().map(|row| &self.all[row]) {
            let (before, after) = (one.before(), one.after().unwrap_or(one.before()));
            let outcomes = self.view(one).outcomes(effect, &one.binding, after).0;
            for (term, _) in &after.numbers {
                let stated = outcomes.iter().filter(|it| it.updates.iter().any(|update| update.0 == *term));
                let gaps = stated.map(|it| {
                    [after, before].map(|side| (it.number(term, before) - side.number(term)).abs())
                });
                if let Some([miss, moved]) =
                    gaps.filter(|it| it[1] > 0.0).min_by(|a, b| a[0].total_cmp(&b[0]))
                {
                    let [misses, moves] = readings.entry(term[0]).or_default();
                    misses.push(miss);
                    moves.push(moved);
                }
            }
        }
        let median = |mut all: Vec<f64>| {
            all.sort_by(f64::total_cmp);
            all[all.len() / 2]
        };
        let jitter = |[misses, moves]: [Vec<f64>; 2]| (JITTER * median(misses)).min(SLACK * median(moves));
        readings.into_iter().map(|(function, all)| (function, jitter(all))).collect()
    }

    /// The rules for the functions that are `wanted`.
    pub(super) fn updates(
        &self,
        rows: &Rows,
        accounted: &Accounted,
        wanted: &(dyn Fn(u32) -> bool + Sync),
    ) -> Vec<Numeric> {
        let mut targets: BTreeMap<Atom, Rows> = BTreeMap::new();
        for row in rows.ones() {
            let one = &self.all[row];
            for (term, after) in one.after().iter().flat_map(|it| &it.numbers) {
                if wanted(term[0])
                    && Relation::Unequal.holds(one.before().number(term), *after)
                    && !accounted.numbers[row].contains(term)
                {
                    let first = self.number_names(one, term).into_iter().take(1);
                    first.for_each(|atom| targets.entry(atom).or_insert_with(|| self.none()).insert(row));
                }
            }
        }
        targets.into_iter().flat_map(|(target, moved)| self.rules(&target, rows, &moved)).collect()
    }

    /// Enough of `rows` to choose a rule by.
    fn some(&self, rows: &Rows) -> Rows {
        let mut some = self.none();
        some.extend(sample(rows.ones(), 100));
        some
    }

    /// Exact rules if a few explain the moves of `target`, and otherwise any one that nearly does.
    fn rules(&self, target: &Atom, rows: &Rows, moved: &Rows) -> Vec<Numeric> {
        let fitting = |update: &Update<Atom>, rows: &Rows, fits: &dyn Fn(f64, f64, f64) -> bool| {
            let (result, mut found) = (update.result(Expression::Number(target.clone())), self.none());
            found.extend(rows.ones().filter(|&row| {
                let [before, after] = self.ends(target, row);
                fits(self.view(&self.all[row]).value(&result, &self.all[row].binding), before, after)
            }));
            found
        };
        let exactly = |predicted, _, after| Relation::Equal.holds(predicted, after);
        let (mut left, mut rules) = (moved.clone(), Vec::new());
        while !left.is_clear() && rules.len() < MOST_RULES {
            let some = self.some(&left);
            let all = self.candidates(target, &left).into_iter().rev();
            let Some(update) = all.max_by_key(|it| count(&fitting(it, &some, &exactly))) else { break };
            // One move fits any constant, so it makes a rule only if there is no other.
            let yes = fitting(&update, &left, &exactly);
            if count(&yes) < count(moved).min(2) {
                break;
            }
            left = less(&left, &yes);
            rules.push((yes, update));
        }
        if count(&left) as f64 > (1.0 - MOSTLY) * count(moved) as f64 {
            // Jitter is no move.
            let sizes: Vec<f64> =
                moved.ones().map(|row| self.ends(target, row)).map(|it| (it[1] - it[0]).abs()).collect();
            let (usual, mut far) =
                (sizes.iter().map(|it| it * it).sum::<f64>() / sizes.iter().sum::<f64>(), self.none());
            far.extend(moved.ones().zip(sizes).filter(|it| it.1 > SLACK * usual).map(|it| it.0));
            let some = self.some(&far);
            let error = |update: &Update<Atom>| {
                let result = update.result(Expression::Number(target.clone()));
                let gap = |row: usize| {
                    self.view(&self.all[row]).value(&result, &self.all[row].binding)
                        - self.ends(target, row)[1]
                };
                some.ones().map(|row| gap(row).abs().min(usual)).sum::<f64>()
            };
            let best = self
                .candidates(target, &far)
                .into_iter()
                .map(|it| (error(&it), it))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            let best = best
                .map(|it| it.1)
                .filter(|it| count(&fitting(it, &far, &is_near)) as f64 >= MOSTLY * count(&far) as f64);
            let is_nearer =
                |predicted: f64, before: f64, after: f64| (predicted - after).abs() < (before - after).abs();
            rules = Vec::from_iter(best.map(|it| (fitting(&it, moved, &is_nearer), it)));
        }
        let numeric = |(yes, update): (Rows, Update<Atom>)| {
            let shows = |predicted: f64, before: f64, after: f64| {
                Relation::Unequal.holds(predicted, before) && Relation::Unequal.holds(predicted, after)
            };
            let (no, is_by_control) =
                (less(&fitting(&update, rows, &shows), &yes), update.amount.has_control());
            let change =
                Change { effect: Effect::Update(Box::new(update), nowhere()), yes, no, chance_of_each: None };
            Numeric { change, function: target.symbol, is_by_control, target: target.clone() }
        };
        rules.into_iter().map(numeric).collect()
    }

    /// The rules that may explain how `target` moved in `rows`, with the simplest first.
    fn candidates(&self, target: &Atom, rows: &Rows) -> Vec<Update<Atom>> {
        let Some(first) = self.among(rows).next() else { return Vec::new() };
        let update = |operation, amount| Update { target: target.clone(), operation, amount };
        let typical = |read: fn([f64; 2]) -> f64| {
            let mut values = sample(rows.ones().map(|row| read(self.ends(target, row))), 1000);
            values.sort_by(f64::total_cmp);
            let tidy = |value: f64, slack: f64| shortest_between(value - slack, value + slack);
            let longest = values.chunk_by(|a, b| Relation::Equal.holds(*a, *b)).max_by_key(|it| it.len());
            let spread =
                (values[values.len() * 3 / 4] - values[values.len() / 4]) / (values.len() as f64).sqrt();
            [tidy(longest.map_or(0.0, |it| it[0]), 1e-13), tidy(values[values.len() / 2], spread.max(1e-13))]
        };
        let step = |it: f64| {
            update(
                Some(if it < 0.0 { Operation::Subtract } else { Operation::Add }),
                Expression::constant(it.abs()),
            )
        };
        let mut all = Vec::from(typical(|it| it[1] - it[0]).map(step));
        all.extend(typical(|it| it[1]).map(|it| update(None, Expression::constant(it))));
        let controls = || (0..first.controls().len()).map(Expression::Control);
        let numbers = self.numbers_about(first).into_iter().filter(|it| it != target).take(MOST_SOURCES);
        let numbers: Vec<_> = numbers.map(Expression::Number).collect();
        for source in controls().chain(numbers.clone()) {
            all.extend(
                [None, Some(Operation::Add), Some(Operation::Subtract)].map(|it| update(it, source.clone())),
            );
        }
        // A way costs as much as its two ends lie apart.
        for (one, other) in numbers.iter().flat_map(|one| numbers.iter().map(move |other| (one, other))) {
            if matches!((one, other), (Expression::Number(a), Expression::Number(b)) if a.symbol == b.symbol && a != b)
            {
                let gap = Expression::apply(Operation::Subtract, vec![one.clone(), other.clone()]);
                all.push(update(Some(Operation::Subtract), gap));
            }
        }
        for control in controls() {
            let sum = |number: &Expression<Atom>| {
                Expression::apply(Operation::Add, vec![control.clone(), number.clone()])
            };
            all.extend(numbers.iter().map(|it| update(None, sum(it))));
        }
        all
    }
}

/// For each function, whether rules explain nearly all its moves in the `rows` of the `tries` of every skill.
///
/// An object's measured numbers, such as its place, fit rules by chance. They count only where a goal or a failure set reads them.
pub(super) fn foreseen(log: &Log, skills: &[(&Tries, Rows)]) -> Vec<bool> {
    let vocabulary = &log.parts.vocabulary;
    let (mut explained, mut stray) =
        (vec![Vec::new(); vocabulary.functions.len()], vec![Vec::new(); vocabulary.functions.len()]);
    for (tries, rows) in skills {
        let rules = tries.updates(rows, &Accounted::nothing(tries), &|_| true);
        for row in rows.ones() {
            let one = &tries.all[row];
            for (term, after) in one.after().iter().flat_map(|it| &it.numbers) {
                if Relation::Unequal.holds(one.before().number(term), *after) {
                    let fits = |it: &Numeric| it.change.yes[row] && it.target.bound(&one.binding) == *term;
                    let moves = if rules.iter().any(fits) { &mut explained } else { &mut stray };
                    moves[term[0] as usize].push((after - one.before().number(term)).abs());
                }
            }
        }
    }
    let mut is_read = Vec::from_iter(vocabulary.function_arities.iter().map(|&arity| arity == 0));
    for formula in log.traces.iter().flat_map(|it| [&it.goal, &it.always]) {
        formula.atoms().into_iter().filter(|it| it.1).for_each(|it| is_read[it.0.symbol as usize] = true);
    }
    let verdict = |((explained, stray), is_read): ((Vec<f64>, Vec<f64>), bool)| {
        let jitter =
            if is_read { SLACK * explained.iter().sum::<f64>() / explained.len().max(1) as f64 } else { 0.0 };
        stray.iter().filter(|it| **it > jitter).count() as f64 <= (1.0 - MOSTLY) * explained.len() as f64
    };
    explained.into_iter().zip(stray).zip(is_read).map(verdict).collect()
}
