//! The changes that a skill's tries show, lifted over its arguments.

use std::collections::{BTreeMap, BTreeSet};

use super::features::Scope;
use super::tries::{Rows, Tries, count, liftings, slots};
use crate::ground::Tuple;
use crate::pddl::{Atom, Effect};

/// An effect, with the tries that show it and those that show it missing. In the others it would have changed nothing.
#[derive(Clone)]
pub(super) struct Change {
    pub effect: Effect,
    pub yes: Rows,
    pub no: Rows,
}

/// For each try, the facts and the numbers that something else accounts for.
#[derive(Clone)]
pub(super) struct Accounted {
    pub facts: Vec<Vec<Tuple>>,
    pub numbers: Vec<Vec<Tuple>>,
}

impl Accounted {
    pub fn nothing(tries: &Tries) -> Self {
        Self { facts: vec![Vec::new(); tries.all.len()], numbers: vec![Vec::new(); tries.all.len()] }
    }
}

impl Tries<'_> {
    /// The changes in `rows` that are no noise, and are not `accounted` for. Each row has its last scene.
    pub fn changes(&self, rows: &Rows, mut accounted: Accounted, scope: &Scope) -> Vec<Change> {
        let quantified = self.quantified_changes(rows, &mut accounted, scope);
        let mut updates = self.updates(rows, &accounted);
        updates.retain(|it| it.is_by_control || scope.is_foreseen[it.function as usize]);
        let updates = updates.into_iter().map(|it| it.change);
        self.plain_changes(rows, &accounted).into_iter().chain(quantified).chain(updates).collect()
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
        // A fact that is both added and removed stays, and so shows nothing of its removal.
        let is_added = |row: usize, fact: Tuple| {
            kept.iter().any(|((removes, atom), _)| !removes && atom.bound(&self.all[row].binding) == fact)
        };
        let change = |(name, yes): &((bool, Atom), Rows)| {
            let mut no = self.none();
            let is_hidden = |row: usize| name.0 && is_added(row, name.1.bound(&self.all[row].binding));
            no.extend(rows.ones().filter(|&row| is_missing(name, row) && !is_hidden(row)));
            Change { effect: Effect::Set { atom: name.1.clone(), positive: !name.0 }, yes: yes.clone(), no }
        };
        kept.iter().map(change).collect()
    }
}
