//! Changes to objects that are no argument, as `(forall (?other) (when CONDITION FACT))`.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::changes::{Accounted, Change, Changes};
use super::evaluate::guards;
use super::evidence::Noise;
use super::features::{Column, Feature, Scope, literal};
use super::tree::grow;
use super::tries::{Rows, Tries, Try, count, less, sample};
use crate::ground::Tuple;
use crate::pddl::{Atom, Effect, Formula, Term, Variable};

/// The most objects of a changed fact that are no argument.
const MOST_OTHERS: usize = 2;

/// The most bindings in which a fact changed, and in which it did not, that its condition is learned from.
const MOST_BINDINGS: [usize; 2] = [1000, 4000];

/// The most bindings that are taken from one try.
const MOST_OF_A_TRY: usize = 1000;

/// A change is a rule if there is a case in which so many tries show it, and this share of those that could.
const FEWEST: usize = 4;
const REGULAR: f64 = 0.25;

/// A rarer change is a rule if the failure set reads it. So is one with a simple condition, if it came this often, and at least once
/// in so many tries.
const RARE: (usize, usize) = (10, 100);

/// With an unsure detector, a condition may be false of one changed fact in so many.
const EXCEPTIONS: usize = 10;

/// A fact about a skill's arguments and so many other objects, and whether it is added.
type Pattern = (Reverse<usize>, Atom, bool);

impl Tries<'_> {
    /// It adds each fact that they explain to what is `accounted` for.
    pub(super) fn quantified_changes(
        &self,
        rows: &Rows,
        accounted: &mut Accounted,
        scope: &Scope,
    ) -> Changes {
        let mut changes = Changes { all: Vec::new(), stray: self.none() };
        let mut patterns: BTreeMap<Pattern, Vec<(usize, Tuple)>> = BTreeMap::new();
        for row in rows.ones() {
            for (fact, holds) in self.all[row].changes(self.log) {
                let mut binding = self.all[row].binding.clone();
                let term = |object: &u32| {
                    binding.extend((!binding.contains(object)).then_some(*object));
                    Term::Variable(binding.iter().position(|it| it == object).unwrap_or_default())
                };
                let atom = Atom { symbol: fact[0], terms: fact[1..].iter().map(term).collect() };
                if let others @ 1.. = binding.len() - self.variables {
                    patterns.entry((Reverse(others), atom, holds)).or_default().push((row, binding));
                }
            }
        }
        let columns = LazyCell::new(|| self.columns(self.features(rows, scope), rows));
        // A pattern with more variables may explain those with fewer.
        for ((Reverse(others), atom, positive), mut changed) in patterns {
            changed.retain(|(row, binding)| !accounted.facts[*row].contains(&atom.bound(binding)));
            let held = self.among(rows).map(|it| it.before().starting_with(&[atom.symbol]).len());
            if self.phantoms().explains(changed.len(), held.sum::<usize>().max(count(rows))) {
                continue;
            }
            let is_forbidden = self
                .log
                .traces
                .iter()
                .any(|it| it.always.atoms().iter().any(|it| (it.0.symbol, it.1) == (atom.symbol, false)));
            let is_regular = |change: &Change| {
                let is_regular = |[yes, no]: [usize; 2]| {
                    yes >= FEWEST.min(count(rows).div_ceil(2)) && yes as f64 >= REGULAR * (yes + no) as f64
                };
                match change.chance_of_each {
                    Some(chance) => chance >= REGULAR && is_regular([count(&change.yes), 0]),
                    None => {
                        is_regular([&change.yes, &change.no].map(count))
                            || count(&change.yes) > FEWEST
                                && grow(&columns, &change.yes, &change.no, self.noise())
                                    .iter()
                                    .any(|it| is_regular(it.counts()))
                    }
                }
            };
            let is_simple = |change: &Change| {
                let tests = change.effect.conditions().into_iter().flat_map(Formula::conjuncts);
                let tests =
                    Vec::from_iter(tests.filter(|it| !matches!(it, Formula::Equal { positive: false, .. })));
                others == 1
                    && tests.len() < 2
                    && tests.into_iter().all(is_plain)
                    && count(&change.yes) >= RARE.0.max(count(rows) / RARE.1)
            };
            let rule = (others <= MOST_OTHERS)
                .then(|| self.quantified(rows, (&atom, positive), &changed, accounted, scope));
            match rule.filter(|(it, _)| is_forbidden || is_simple(it) || is_regular(it)) {
                Some((change, facts)) => {
                    changes.all.push(change);
                    facts.into_iter().for_each(|(row, fact)| _ = accounted.facts[row].insert(fact));
                }
                None => changes.stray.extend(changed.iter().map(|it| it.0)),
            }
        }
        changes
    }

    /// The bindings of a try under which `atom` could be set, where all of `tests` hold.
    fn targets(
        &self,
        row: usize,
        others: &[Variable],
        (atom, positive): (&Atom, bool),
        tests: &Formula,
    ) -> Vec<Tuple> {
        let (one, mut found) = (&self.all[row], Vec::new());
        let view = self.view(one);
        let guards = [guards(tests, true), Vec::from_iter((!positive).then_some(atom))].concat();
        view.any(others, &guards, &one.binding, &mut |binding| {
            if one.before().has(&atom.bound(binding)) != positive && view.holds(tests, binding) {
                found.push(Tuple::from_slice(binding));
            }
            found.len() >= MOST_OF_A_TRY
        });
        found
    }

    /// The rule for the bindings that `changed`, and each fact that it explains, with its row.
    fn quantified(
        &self,
        rows: &Rows,
        set @ (atom, positive): (&Atom, bool),
        changed: &[(usize, Tuple)],
        accounted: &Accounted,
        scope: &Scope,
    ) -> (Change, Vec<(usize, Tuple)>) {
        let variables = changed[0].1.len();
        let kinds = |slot: usize| {
            changed.iter().map(move |(row, binding)| self.all[*row].trace.kinds[&binding[slot]])
        };
        let others: Vec<Variable> =
            (self.variables..variables).map(|slot| self.log.variable(kinds(slot))).collect();
        let is_set = |row: usize, binding: &Tuple| {
            self.all[row].after().is_some_and(|it| it.has(&atom.bound(binding)) == positive)
        };
        let mut active = self.none();
        active.extend(changed.iter().map(|it| it.0));

        // The tries in which nothing of the kind changed may have been idle, so they get no more room than the others.
        let unchanged = |rows: &Rows| {
            let bindings = sample(rows.ones(), MOST_BINDINGS[0]).into_iter().flat_map(|row| {
                self.targets(row, &others, set, &Formula::all(Vec::new()))
                    .into_iter()
                    .map(move |it| (row, it))
            });
            let is_open = |(row, binding): &(usize, Tuple)| {
                !is_set(*row, binding) && !accounted.facts[*row].contains(&atom.bound(binding))
            };
            sample(bindings.filter(is_open), MOST_BINDINGS[1] / 2)
        };
        let parts = [
            sample(changed.iter().cloned(), MOST_BINDINGS[0]),
            unchanged(&active),
            unchanged(&less(rows, &active)),
        ];
        let bound =
            |(row, binding): &(usize, Tuple)| Try { binding: binding.clone(), ..self.all[*row].clone() };
        let table = Tries { log: self.log, all: parts.iter().flatten().map(bound).collect(), variables };
        let [mut yes, mut beside, mut elsewhere] = [(); 3].map(|()| table.none());
        yes.insert_range(..parts[0].len());
        beside.insert_range(parts[0].len()..parts[0].len() + parts[1].len());
        elsewhere.insert_range(parts[0].len() + parts[1].len()..);
        let tests = table.picking_out(&yes, [beside, elsewhere], self.variables, scope);

        let (mut change, condition) = (
            Change { effect: Effect::NOTHING, yes: self.none(), no: self.none(), chance_of_each: None },
            Formula::all(tests),
        );
        let (mut in_active, mut in_all, mut explained, mut undone) = ([0, 0], [0, 0], Vec::new(), 0);
        for row in rows.ones() {
            let mut targets = self.targets(row, &others, set, &condition);
            targets.retain(|it| !accounted.facts[row].contains(&atom.bound(it)));
            explained.extend(targets.iter().filter(|it| is_set(row, it)).map(|it| (row, atom.bound(it))));
            let held =
                if positive { self.targets(row, &others, (atom, false), &condition) } else { Vec::new() };
            let is_other =
                |it: &Tuple| it[self.variables..].iter().any(|other| !self.all[row].binding.contains(other));
            undone += held.iter().filter(|it| is_other(it) && self.all[row].removes(&atom.bound(it))).count();
            // A fact about arguments alone may have been changed as such, and so shows neither rule.
            targets.retain(is_other);
            let done = targets.iter().filter(|it| is_set(row, it)).count();
            change.yes.set(row, done > 0);
            change.no.set(row, done == 0 && !targets.is_empty());
            for counts in [&mut in_all].into_iter().chain((done > 0).then_some(&mut in_active)) {
                *counts = [counts[0] + done, counts[1] + targets.len() - done];
            }
        }
        let mut effect = Effect::Set { atom: atom.clone(), positive };
        // Where some change in a try and others do not, each has a chance of its own.
        if Noise(2.0 * self.log.noise).rate(in_active[0], in_active[1]) < 1.0 {
            let chance = Noise(0.0).rate(in_all[0], in_all[1]);
            (effect, change.chance_of_each) = (Effect::maybe(chance, effect), Some(chance));
        }
        // A fact that is both added and removed stays, so a skill that toggles it may add it only where it is false.
        let toggles = (!self.phantoms().explains(undone, count(rows))).then(|| literal(atom.clone(), false));
        let condition = Formula::all([condition].into_iter().chain(toggles).collect());
        (Change { effect: for_all(self.variables, others, condition, effect), ..change }, explained)
    }

    /// Tests on the variables from `first` on that hold in all of `yes`. They rule out the rows `beside` those in the same tries,
    /// and then the ones `elsewhere`, as far as the evidence goes.
    fn picking_out(
        &self,
        yes: &Rows,
        [beside, elsewhere]: [Rows; 2],
        first: usize,
        scope: &Scope,
    ) -> Vec<Formula> {
        let (all, mut tests) = (&(yes | &beside) | &elsewhere, Vec::new());
        let features =
            self.features(&all, scope).into_iter().filter(|it| mentions(&it.formula, first..self.variables));
        let signed =
            features.flat_map(|it| [Feature { formula: it.formula.negated(), ..it }, it].into_iter().rev());
        // A fact that is often changed shows few of the detector's errors for what they are, and it takes two scenes to show a change.
        let (noise, allowed) =
            (Noise(2.0 * self.log.noise), if self.log.noise > 0.0 { count(yes) / EXCEPTIONS } else { 0 });
        let holds = |it: &Feature| {
            self.among(yes)
                .filter(|one| !self.view(one).holds(&it.formula, &one.binding))
                .nth(allowed)
                .is_none()
        };
        let columns = self.columns(signed.filter(holds).collect(), &all);
        let mut open = all.clone();
        for (rows, is_beside) in [(beside, true), (elsewhere, false)] {
            loop {
                let no = &rows & &open;
                let worth = |column: &Column| {
                    let left = no.intersection_count(&column.rows);
                    let (kept, price) = (yes.intersection_count(&column.rows), column.feature.price);
                    let gain = noise.gain([kept, left], [count(yes) - kept, count(&no) - left])
                        - if column.feature.is_plain { price } else { 2.0 * price };
                    // With few tries, a test is worth having if it leaves no exception.
                    (left < count(&no) && (gain > 0.0 || is_beside && left == 0)).then_some(gain)
                };
                let worthy = columns.iter().rev().filter_map(|it| Some((worth(it)?, it)));
                let Some((_, best)) = worthy.max_by(|a, b| a.0.total_cmp(&b.0)) else { break };
                tests.push(best.feature.formula.clone());
                open &= &best.rows;
            }
        }
        // Names are simpler than any description but a plain one.
        let name = |slot: usize| {
            let objects = self
                .among(yes)
                .take(3)
                .map(|it| it.binding[slot])
                .filter(|it| self.log.constants.contains(it));
            let mut names = objects
                .map(|it| Formula::Equal { terms: [Term::Variable(slot), Term::Object(it)], positive: true });
            names.find(|it| self.always_has(it, yes))
        };
        let names: Option<Vec<_>> = (first..self.variables).map(name).collect();
        names.filter(|_| !tests.iter().all(is_plain)).unwrap_or(tests)
    }
}

/// Whether `test` is a fact about variables alone, or its lack.
fn is_plain(test: &Formula) -> bool {
    matches!(test, Formula::Atom { atom, .. } if atom.terms.iter().all(|it| matches!(it, Term::Variable(_))))
}

fn mentions(formula: &Formula, slots: std::ops::Range<usize>) -> bool {
    formula.terms().iter().any(|it| matches!(it, Term::Variable(slot) if slots.contains(slot)))
}

/// `effect` on all `others` that meet `condition`. If that only names each of them, the effect does so itself.
fn for_all(first: usize, others: Vec<Variable>, condition: Formula, mut effect: Effect) -> Effect {
    let tests = condition.conjuncts();
    let name = |slot: usize| {
        tests.iter().find_map(|test| match test {
            Formula::Equal { terms: [own, name @ Term::Object(_)], positive: true }
                if *own == Term::Variable(slot) =>
            {
                Some(*name)
            }
            _ => None,
        })
    };
    let names: Option<Vec<Term>> = (first..first + others.len()).map(name).collect();
    let Some(names) = names.filter(|it| it.len() == tests.len()) else {
        return Effect::Forall(others, Box::new(Effect::when(tests.into_iter().cloned().collect(), effect)));
    };
    effect.edit(&mut |part| {
        let Effect::Set { atom, positive } = part else { return None };
        let term = |&term: &Term| {
            if let Term::Variable(slot) = term
                && slot >= first
            {
                names[slot - first]
            } else {
                term
            }
        };
        Some(Effect::Set {
            atom: Atom { symbol: atom.symbol, terms: atom.terms.iter().map(term).collect() },
            positive: *positive,
        })
    });
    effect
}
