//! The tries of one skill, as the rows of a table.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;

use super::evaluate::View;
use super::evidence::Noise;
use super::log::{Log, Snapshot, Trace};
use crate::End;
use crate::ground::Tuple;
use crate::pddl::{Atom, Formula, Term, Variable};

/// Some rows of a table.
pub(super) type Rows = FixedBitSet;

pub(super) fn count(rows: &Rows) -> usize {
    rows.count_ones(..)
}

pub(super) fn less(rows: &Rows, others: &Rows) -> Rows {
    let mut rest = rows.clone();
    rest.difference_with(others);
    rest
}

/// At most `most` of `items`, evenly spread.
pub(super) fn sample<T>(items: impl IntoIterator<Item = T>, most: usize) -> Vec<T> {
    let items = Vec::from_iter(items);
    let stride = items.len().div_ceil(most).max(1);
    items.into_iter().step_by(stride).collect()
}

/// Each way to write `fact` with the terms that `names` gives for its objects, up to a few hundred.
pub(super) fn liftings(fact: &[u32], names: impl Fn(u32) -> Vec<Term>) -> Vec<Atom> {
    fact[1..].iter().fold(vec![Atom { symbol: fact[0], terms: Vec::new() }], |atoms, &object| {
        let terms = if atoms.is_empty() { Vec::new() } else { names(object) };
        let longer = |atom: &Atom, term: Term| Atom {
            symbol: atom.symbol,
            terms: [&atom.terms[..], &[term]].concat(),
        };
        atoms.iter().flat_map(|atom| terms.iter().map(|&term| longer(atom, term))).take(256).collect()
    })
}

/// The variables that `binding` gives `object` to.
pub(super) fn slots(binding: &[u32], object: u32) -> Vec<Term> {
    (0..binding.len()).filter(|&slot| binding[slot] == object).map(Term::Variable).collect()
}

/// Each fact of `scene` that is only about the objects of `binding`, in each way to write it with their variables.
pub(super) fn facts_about(log: &Log, scene: &Snapshot, binding: &[u32]) -> Vec<Atom> {
    let (mut atoms, objects) = (Vec::new(), BTreeSet::from_iter(binding));
    for (&arity, symbol) in log.parts.vocabulary.arities.iter().zip(0..) {
        let facts = scene.starting_with(&[symbol]);
        let mut add = |facts: &[Tuple]| {
            let own = facts.iter().filter(|fact| fact[1..].iter().all(|it| binding.contains(it)));
            atoms.extend(own.flat_map(|fact| liftings(fact, |object| slots(binding, object))));
        };
        match arity == 0 || facts.len() < 16 {
            true => add(facts),
            false => objects.iter().for_each(|&&first| add(scene.starting_with(&[symbol, first]))),
        }
    }
    atoms
}

#[derive(Clone)]
pub(super) struct Try<'a> {
    pub trace: &'a Trace,
    pub step: usize,
    /// Its arguments, and after them any objects that an effect is quantified over.
    pub binding: Tuple,
}

impl<'a> Try<'a> {
    pub fn before(&self) -> &'a Snapshot {
        &self.trace.scenes[self.step]
    }

    pub fn after(&self) -> Option<&'a Snapshot> {
        self.trace.scenes.get(self.step + 1)
    }

    pub fn controls(&self) -> &'a [f64] {
        &self.trace.calls[self.step].controls
    }

    pub fn ends_in_failure(&self) -> bool {
        self.trace.end == End::Failure && self.step + 1 == self.trace.calls.len()
    }

    pub fn removes(&self, fact: &[u32]) -> bool {
        self.before().has(fact) && self.after().is_some_and(|it| !it.has(fact))
    }

    /// The basic facts that it added and removed, each with whether it holds afterwards.
    pub fn changes(&self, log: &'a Log) -> impl Iterator<Item = (&'a Tuple, bool)> + use<'a> {
        let (before, after) = (self.before(), self.after().unwrap_or(self.before()));
        let only = |one: &'a Snapshot, other: &'a Snapshot, holds| {
            one.facts.iter().filter(|it| !other.has(it)).map(move |it| (it, holds))
        };
        only(after, before, true)
            .chain(only(before, after, false))
            .filter(|it| !log.parts.vocabulary.is_derived(it.0[0]))
    }
}

pub(super) struct Tries<'a> {
    pub log: &'a Log,
    pub all: Vec<Try<'a>>,
    /// How many objects each binds.
    pub variables: usize,
}

impl<'a> Tries<'a> {
    pub fn of_shape(log: &'a Log, shape: usize) -> Self {
        let of_trace = |trace: &'a Trace| {
            let own = trace.calls.iter().enumerate().filter(move |it| it.1.shape == shape);
            own.map(move |(step, call)| Try { trace, step, binding: call.objects.clone() })
        };
        Self {
            log,
            all: log.traces.iter().flat_map(of_trace).collect(),
            variables: log.shapes[shape].parameters,
        }
    }

    /// Most errors have been corrected, and this allows for the rest.
    pub fn noise(&self) -> Noise {
        Noise(self.log.noise / 2.0)
    }

    /// Far more rarely does a fact seem to hold where it does not, or seem to change where the skill never touches it.
    pub fn phantoms(&self) -> Noise {
        Noise(self.log.noise / 10.0)
    }

    pub fn none(&self) -> Rows {
        Rows::with_capacity(self.all.len())
    }

    pub fn rows(&self, test: impl Fn(&Try) -> bool) -> Rows {
        let mut rows = self.none();
        rows.extend((0..self.all.len()).filter(|&row| test(&self.all[row])));
        rows
    }

    pub fn among<'b>(&'b self, rows: &'b Rows) -> impl Iterator<Item = &'b Try<'a>> {
        rows.ones().map(|row| &self.all[row])
    }

    /// The scene before a try.
    pub fn view(&self, one: &Try<'a>) -> View<'a> {
        self.log.view(one.trace, one.before(), one.controls())
    }

    /// Those of `rows` before which `formula` holds.
    pub fn satisfying(&self, formula: &Formula, rows: &Rows) -> Rows {
        let mut found = self.none();
        found.extend(
            rows.ones().filter(|&row| self.view(&self.all[row]).holds(formula, &self.all[row].binding)),
        );
        found
    }

    /// Whether `formula` holds before all of `rows`, but for noise.
    pub fn always_has(&self, formula: &Formula, rows: &Rows) -> bool {
        let (all, exceptions) =
            (count(rows), self.among(rows).filter(|it| !self.view(it).holds(formula, &it.binding)));
        exceptions.zip(1..).all(|(_, so_far)| self.noise().explains(so_far, all))
    }

    /// For each variable, the types that it has in `rows`.
    pub fn types(&self, rows: &Rows) -> Vec<Variable> {
        let kinds = |slot: usize| self.among(rows).map(move |it| it.trace.kinds[&it.binding[slot]]);
        (0..self.variables).map(|slot| self.log.variable(kinds(slot))).collect()
    }

    /// Where a row stands in the log, with its call.
    pub fn example(&self, row: usize) -> String {
        let (Try { trace, step, .. }, log) = (&self.all[row], self.log);
        let call = &trace.calls[*step];
        let words = call
            .objects
            .iter()
            .map(|&it| log.objects.name(it).to_owned())
            .chain(call.controls.iter().map(f64::to_string));
        let words: String = words.map(|it| format!(" {it}")).collect();
        format!("{}, step {}: ({}{words})", trace.place, step + 1, log.shapes[call.shape].name)
    }
}
