//! The changes that a skill's tries show, lifted over its arguments.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::features::{Scope, literal};
use super::tries::{Rows, Tries, Try, count, liftings, slots};
use crate::ground::Tuple;
use crate::pddl::{Atom, Effect};

/// An effect, with the tries that show it and those that show it missing. In the others it would have changed nothing.
#[derive(Clone)]
pub(super) struct Change {
    pub effect: Effect,
    pub yes: Rows,
    pub no: Rows,
    /// If each object that it is quantified over has a chance of its own, that chance. The effect states it.
    pub chance_of_each: Option<f64>,
}

#[derive(Default)]
pub(super) struct Changes {
    pub all: Vec<Change>,
    /// The tries that also changed other objects by no rule, as when a robot knocks something over.
    pub stray: Rows,
}

/// For each try, the facts and the numbers that something else accounts for.
#[derive(Clone)]
pub(super) struct Accounted {
    pub facts: Vec<FxHashSet<Tuple>>,
    pub numbers: Vec<Vec<Tuple>>,
}

impl Accounted {
    pub fn nothing(tries: &Tries) -> Self {
        Self {
            facts: vec![FxHashSet::default(); tries.all.len()],
            numbers: vec![Vec::new(); tries.all.len()],
        }
    }
}

impl Tries<'_> {
    /// The changes in `rows` that are no noise, and are not `accounted` for. Each row has its last scene.
    pub fn changes(&self, rows: &Rows, mut accounted: Accounted, scope: &Scope) -> Changes {
        let Changes { all: quantified, stray } = self.quantified_changes(rows, &mut accounted, scope);
        let has_controls = self.all.first().is_some_and(|it| !it.controls().is_empty());
        let mut updates =
            self.updates(rows, &accounted, &|it| has_controls || scope.is_foreseen[it as usize]);
        updates.retain(|it| it.is_by_control || scope.is_foreseen[it.function as usize]);
        let updates = updates.into_iter().map(|it| it.change);
        Changes {
            all: self.plain_changes(rows, &accounted).into_iter().chain(quantified).chain(updates).collect(),
            stray,
        }
    }

    /// The rows in which any of `changes` came.
    pub fn worked(&self, changes: &[Change]) -> Rows {
        changes.iter().fold(self.none(), |rows, change| &rows | &change.yes)
    }

    /// Where two arguments are one object, a change has several names. It gets the one that the other tries bear out best.
    fn plain_changes(&self, rows: &Rows, accounted: &Accounted) -> Vec<Change> {
        let mut named: BTreeMap<(bool, Atom), Rows> = BTreeMap::new();
        for row in rows.ones() {
            let one = &self.all[row];
            for (fact, holds) in one.changes(self.log).filter(|it| !accounted.facts[row].contains(it.0)) {
                for atom in liftings(fact, |object| slots(&one.binding, object)) {
                    named.entry((!holds, atom)).or_insert_with(|| self.none()).insert(row);
                }
            }
        }
        let is_missing = |(removes, atom): &(bool, Atom), row: usize| {
            let (one, fact) = (&self.all[row], atom.bound(&self.all[row].binding));
            let holds = [Some(one.before()), one.after()].map(|it| it.is_some_and(|it| it.has(&fact)));
            holds == [*removes; 2] && !accounted.facts[row].contains(&fact)
        };
        let mut ranked = Vec::from_iter(named.into_iter().map(|(name, yes)| {
            let missing = rows.ones().filter(|&row| is_missing(&name, row)).count();
            (count(&yes) as f64 / (count(&yes) + missing + 1) as f64, name, yes)
        }));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut kept, mut taken) = (Vec::new(), BTreeSet::new());
        for (_, name, yes) in ranked {
            let own = yes.ones().map(|row| (row, name.1.bound(&self.all[row].binding)));
            let own: Vec<_> = own.filter(|it| !taken.contains(it)).collect();
            if !self.phantoms().explains(own.len(), count(rows)) {
                taken.extend(own);
                kept.push((name, yes));
            }
        }
        kept.sort_by(|a, b| a.0.cmp(&b.0));
        // A fact that is both added and removed stays. So it shows nothing of its removal under another name, and a skill that
        // toggles it may add it only where it is false.
        let is_added = |row: usize, own: &Atom| {
            let binding = &self.all[row].binding;
            kept.iter().any(|((removes, atom), _)| {
                !removes && atom != own && atom.bound(binding) == own.bound(binding)
            })
        };
        let change = |(name @ (removes, atom), yes): &((bool, Atom), Rows)| {
            let mut no = self.none();
            no.extend(rows.ones().filter(|&row| is_missing(name, row) && !(*removes && is_added(row, atom))));
            let is_removed = |one: &&Try| one.removes(&atom.bound(&one.binding));
            let toggles = kept.iter().any(|it| it.0 == (false, atom.clone()))
                && !self.phantoms().explains(self.among(rows).filter(is_removed).count(), count(rows));
            let set = Effect::Set { atom: atom.clone(), positive: !removes };
            let effect = Effect::when(Vec::from_iter(toggles.then(|| literal(atom.clone(), *removes))), set);
            Change { effect, yes: yes.clone(), no, chance_of_each: None }
        };
        kept.iter().map(change).collect()
    }
}
