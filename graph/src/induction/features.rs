//! The conditions that a learned skill may test.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::log::Log;
use super::tries::{Rows, Tries, Try, count, facts_about, liftings, sample, slots};
use crate::Place;
use crate::expression::{Comparison, Expression, Relation};
use crate::pddl::{Atom, Formula, TALLIES, Term, Variable};

/// The tries that suggest the features which are not plain.
const SUGGESTING: usize = 200;

/// The most features of each kind that is not plain.
const MOST_OF_A_KIND: usize = 600;

/// A fact picks an object out if it holds of no more than this many, on average.
const FEW_OBJECTS: f64 = 2.0;

/// The most numbers that are compared with each other, and the most thresholds on one.
const MOST_NUMBERS: usize = 16;

/// What the whole log shows of the names in it.
pub(super) struct Scope {
    /// For each function, whether learned effects explain all its changes. Only then can a search foresee it.
    pub is_foreseen: Vec<bool>,
    /// For each predicate, whether any step changes it.
    pub is_fluent: Vec<bool>,
}

impl Scope {
    pub fn of(log: &Log, is_foreseen: Vec<bool>) -> Self {
        let mut is_fluent = vec![false; log.parts.vocabulary.predicates.len()];
        for pair in log.traces.iter().flat_map(|it| it.scenes.windows(2)) {
            for (symbol, flag) in (0..).zip(&mut is_fluent) {
                *flag = *flag || pair[0].starting_with(&[symbol]) != pair[1].starting_with(&[symbol]);
            }
        }
        Self { is_foreseen, is_fluent }
    }
}

pub(super) fn nowhere() -> Place {
    Place::new("the learned skills", 0)
}

pub(super) fn literal(atom: Atom, positive: bool) -> Formula {
    Formula::Atom { atom, positive }
}

pub(super) fn compare(left: Expression<Atom>, relation: Relation, right: Expression<Atom>) -> Formula {
    Formula::Comparison { comparison: Box::new(Comparison { relation, left, right }), place: nowhere() }
}

/// That `number` is at least or at most `end`. So that it can be read, that is rounded outwards, by under a thousandth
/// of it.
pub(super) fn bound(number: Expression<Atom>, relation: Relation, end: f64) -> Formula {
    let slack = 10f64.powi((end.abs().log10().floor() as i32).clamp(-9, 0) - 3);
    let end = if relation == Relation::AtMost {
        -shortest_between(-end - slack, -end) + 0.0
    } else {
        shortest_between(end - slack, end)
    };
    compare(number, relation, Expression::constant(end))
}

/// The condition that the variable at `slot`, of `variables` in all, is of one of `types`.
pub(super) fn is_a(slot: usize, variables: usize, types: Variable) -> Formula {
    let same = Formula::Equal { terms: [Term::Variable(variables), Term::Variable(slot)], positive: true };
    Formula::Quantified { all: false, variables: vec![types], body: Box::new(same) }
}

/// A name such as `cup1` may recur in a log and mean nothing, so a rule that has one is the last resort.
pub(super) fn has_constant(formula: &Formula) -> bool {
    formula.terms().iter().any(|it| matches!(it, Term::Object(_)))
}

pub(super) struct Feature {
    pub formula: Formula,
    /// The evidence that it takes to use it: the log of how many features are as simple.
    pub price: f64,
    /// Whether it is a fact about the variables alone, or that two are one.
    pub is_plain: bool,
}

/// A feature, with the rows before which it holds.
pub(super) struct Column {
    pub feature: Feature,
    pub rows: Rows,
}

impl<'a> Tries<'a> {
    /// The facts about the variables alone that hold before some of `rows`, each with how often.
    pub fn plain_atoms(&self, rows: &Rows) -> BTreeMap<Atom, usize> {
        let mut counts = BTreeMap::new();
        for atom in self.among(rows).flat_map(|it| facts_about(self.log, it.before(), &it.binding)) {
            *counts.entry(atom).or_default() += 1;
        }
        counts
    }

    /// The plain facts, and then the other features that `rows` suggest.
    pub fn features(&self, rows: &Rows, scope: &Scope) -> Vec<Feature> {
        let plain: Vec<_> = self.plain_atoms(rows).into_keys().map(|it| literal(it, true)).collect();
        let plain = [plain, self.equalities().collect()].concat();
        let others = [self.further_features(rows, scope), self.thresholds(rows, scope)].concat();
        let prices = [plain.len(), 4 * (plain.len() + others.len())].map(|it| (it as f64 + 1.0).ln());
        let feature = |formula: Formula, is_plain: bool| {
            let price =
                if is_plain { prices[0] } else { prices[1] * if has_constant(&formula) { 2.0 } else { 1.0 } };
            Feature { formula, price, is_plain }
        };
        plain
            .into_iter()
            .map(|it| feature(it, true))
            .chain(others.into_iter().map(|it| feature(it, false)))
            .collect()
    }

    /// That two variables are one object.
    pub fn equalities(&self) -> impl Iterator<Item = Formula> + use<> {
        let pairs =
            (0..self.variables).flat_map(|one| (0..one).map(move |other| [other, one].map(Term::Variable)));
        pairs.map(|terms| Formula::Equal { terms, positive: true })
    }

    /// Those of `features` that tell some of `rows` from others, each in a way of its own.
    pub fn columns(&self, features: Vec<Feature>, rows: &Rows) -> Vec<Column> {
        let column = |feature: Feature| Column { rows: self.satisfying(&feature.formula, rows), feature };
        let mut columns: Vec<Column> = features.into_par_iter().map(column).collect();
        let mut seen = rustc_hash::FxHashSet::from_iter([self.none(), rows.clone()]);
        columns.retain(|it| seen.insert(it.rows.clone()) && seen.insert(super::tries::less(rows, &it.rows)));
        columns
    }

    /// The same for the plain features alone, which mean the same within a quantifier.
    pub fn plain_columns(&self, rows: &Rows) -> Vec<Column> {
        let plain = self
            .plain_atoms(rows)
            .into_keys()
            .map(|it| literal(it, true))
            .chain(self.equalities())
            .collect::<Vec<_>>();
        let price = (plain.len() as f64 + 1.0).ln();
        self.columns(
            plain.into_iter().map(|formula| Feature { formula, price, is_plain: true }).collect(),
            rows,
        )
    }

    /// The features about types, other objects, constants, and two numbers.
    pub fn further_features(&self, rows: &Rows, scope: &Scope) -> Vec<Formula> {
        let (some, mut features) = (sample(self.among(rows), SUGGESTING), Vec::new());
        for slot in 0..self.variables {
            let kinds = BTreeSet::from_iter(self.among(rows).map(|it| it.trace.kinds[&it.binding[slot]]));
            features.extend(
                kinds.iter().filter(|_| kinds.len() > 1).map(|&it| is_a(slot, self.variables, vec![it])),
            );
        }
        features.extend(self.about_others(&some));
        features.extend(self.about_constants(&some, scope));
        let numbers = self.numbers(rows, scope);
        for (place, one) in numbers.iter().enumerate().take(MOST_NUMBERS) {
            for relation in [Relation::AtMost, Relation::AtLeast] {
                features.extend(
                    numbers[..place].iter().map(|other| compare(other.clone(), relation, one.clone())),
                );
            }
        }
        features
    }

    /// That some object has a fact or lacks one, or that one which a fact picks out has or lacks another.
    fn about_others(&self, some: &[&Try]) -> Vec<Formula> {
        // For each atom: the types of its object, its objects in all, and the tries in which it has any.
        let mut atoms: BTreeMap<Atom, (BTreeSet<u32>, usize, usize)> = BTreeMap::new();
        let (other, mut together) = (Term::Variable(self.variables), BTreeMap::new());
        for one in some {
            let mut by_object: BTreeMap<u32, BTreeSet<Atom>> = BTreeMap::new();
            for fact in &one.before().facts {
                let strangers =
                    fact[1..].iter().filter(|it| !one.binding.contains(it)).collect::<BTreeSet<_>>();
                for &own in fact[1..].iter().filter(|it| strangers.iter().all(|stranger| stranger == it)) {
                    let names =
                        |object| if object == own { vec![other] } else { slots(&one.binding, object) };
                    by_object.entry(own).or_default().extend(liftings(fact, names));
                }
            }
            let mut seen = BTreeSet::new();
            for (object, own) in &by_object {
                for atom in own {
                    let entry = atoms.entry(atom.clone()).or_default();
                    entry.0.insert(one.trace.kinds[object]);
                    entry.1 += 1;
                    entry.2 += usize::from(seen.insert(atom));
                }
            }
            by_object.into_values().for_each(|own| *together.entry(own).or_insert(0) += 1);
        }
        let picks_out = |atom: &&Atom| atoms[*atom].1 as f64 <= FEW_OBJECTS * atoms[*atom].2 as f64;
        let mut pairs: BTreeMap<(&Atom, &Atom), usize> = BTreeMap::new();
        for (own, times) in &together {
            for first in own.iter().filter(picks_out) {
                let seconds = own.iter().filter(|it| *it != first);
                seconds.for_each(|second| *pairs.entry((first, second)).or_default() += times);
            }
        }
        let exists = |first: &Atom, body: Formula| Formula::Quantified {
            all: false,
            variables: vec![self.log.variable(atoms[first].0.iter().copied())],
            body: Box::new(body),
        };
        let singles = atoms.iter().flat_map(|(atom, (kinds, ..))| {
            let lacks = |&kind: &u32| Formula::Quantified {
                all: false,
                variables: vec![vec![kind]],
                body: Box::new(literal(atom.clone(), false)),
            };
            [exists(atom, literal(atom.clone(), true))].into_iter().chain(kinds.iter().map(lacks))
        });
        let both = commonest(pairs).into_iter().flat_map(|(first, second)| {
            [true, false].map(|it| {
                exists(first, Formula::all(vec![literal(first.clone(), true), literal(second.clone(), it)]))
            })
        });
        singles.take(MOST_OF_A_KIND).chain(both.take(MOST_OF_A_KIND)).collect()
    }

    fn about_constants(&self, some: &[&Try], scope: &Scope) -> Vec<Formula> {
        let (mut atoms, mut named) = (BTreeMap::new(), BTreeMap::new());
        for one in some.iter().filter(|_| !self.log.constants.is_empty()) {
            let constant = |object| self.log.constants.contains(&object).then_some(Term::Object(object));
            let names = |object| slots(&one.binding, object).into_iter().chain(constant(object)).collect();
            for atom in one.before().facts.iter().flat_map(|fact| liftings(fact, names)) {
                let constants = atom.terms.iter().filter(|it| matches!(it, Term::Object(_))).count();
                if constants > 0 && (constants < atom.terms.len() || scope.is_fluent[atom.symbol as usize]) {
                    *atoms.entry(atom).or_default() += 1;
                }
            }
            for (slot, &object) in one.binding.iter().enumerate() {
                constant(object)
                    .into_iter()
                    .for_each(|it| *named.entry([Term::Variable(slot), it]).or_default() += 1);
            }
        }
        let equal = commonest(named).into_iter().map(|terms| Formula::Equal { terms, positive: true });
        commonest(atoms).into_iter().map(|it| literal(it, true)).chain(equal).collect()
    }

    /// The ways to write a number in a try: by its variables, or by the name of a constant if that alone has such a number.
    pub fn number_names(&self, one: &Try, term: &[u32]) -> Vec<Atom> {
        let is_sole = || one.before().numbers.iter().filter(|it| it.0[0] == term[0]).nth(1).is_none();
        liftings(term, |object| match slots(&one.binding, object) {
            none if none.is_empty() && self.log.constants.contains(&object) && is_sole() => {
                vec![Term::Object(object)]
            }
            slots => slots,
        })
    }

    /// The numbers that can be written in a try.
    pub fn numbers_about(&self, one: &Try) -> Vec<Atom> {
        one.before().numbers.iter().flat_map(|it| self.number_names(one, &it.0)).collect()
    }

    /// The controls, and the numbers that all of `rows` have and a search can foresee.
    pub fn numbers(&self, rows: &Rows, scope: &Scope) -> Vec<Expression<Atom>> {
        let Some(first) = self.among(rows).next() else { return Vec::new() };
        let is_usable = |atom: &Atom| {
            scope.is_foreseen[atom.symbol as usize]
                && !TALLIES.contains(&self.log.parts.vocabulary.functions.name(atom.symbol))
                && self.among(rows).all(|it| !it.before().number(&atom.bound(&it.binding)).is_nan())
        };
        let numbers = self.numbers_about(first).into_iter().filter(is_usable).map(Expression::Number);
        (0..first.controls().len()).map(Expression::Control).chain(numbers).collect()
    }

    /// The values of `number` before `rows`, in rising order.
    pub fn values(&self, number: &Expression<Atom>, rows: &Rows) -> Vec<f64> {
        let mut values: Vec<f64> =
            self.among(rows).map(|it| self.view(it).value(number, &it.binding)).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    /// That each number is at least the least that it is before `rows`, and at most the most.
    pub fn ranges(&self, rows: &Rows, scope: &Scope) -> Vec<Formula> {
        let range = |number: Expression<Atom>| {
            let values = self.values(&number, rows);
            let ends = [(Relation::AtLeast, values[0]), (Relation::AtMost, values[count(rows) - 1])];
            ends.map(|(relation, end)| bound(number.clone(), relation, end))
        };
        self.numbers(rows, scope).into_iter().flat_map(range).collect()
    }

    fn thresholds(&self, rows: &Rows, scope: &Scope) -> Vec<Formula> {
        let cuts = |number: Expression<Atom>| {
            let mut values = self.values(&number, rows);
            values.dedup();
            let cuts = sample(values.windows(2).map(|it| shortest_between(it[0], it[1])), 4 * MOST_NUMBERS);
            cuts.into_iter()
                .map(move |cut| compare(number.clone(), Relation::Less, Expression::constant(cut)))
        };
        self.numbers(rows, scope).into_iter().flat_map(cuts).take(2 * MOST_OF_A_KIND).collect()
    }
}

/// The number with the fewest decimals that is above `low` and at most `high`.
pub(super) fn shortest_between(low: f64, high: f64) -> f64 {
    let rounded = |digits| format!("{:.digits$}", (low + high) / 2.0).parse().ok();
    let is_whole = high.fract() == 0.0 && high - low <= 1.0;
    (0..12).filter(|_| !is_whole).filter_map(rounded).find(|&it| low < it && it <= high).unwrap_or(high)
}

fn commonest<T>(counts: BTreeMap<T, usize>) -> Vec<T> {
    let mut all = Vec::from_iter(counts);
    all.sort_by_key(|it| std::cmp::Reverse(it.1));
    all.into_iter().take(MOST_OF_A_KIND).map(|it| it.0).collect()
}
