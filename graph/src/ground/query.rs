//! Joins: the bindings under which some atoms are all facts.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Facts, Frame, Tuple};
use crate::limits::Limit;
use crate::pddl::{Atom, Formula, Term, Variable};
use crate::{Error, Loading, Place};

pub(super) const UNBOUND: u32 = u32::MAX;

pub(super) type Binding = SmallVec<[u32; 8]>;

/// The facts that joins may use.
pub(super) struct Index {
    facts: Facts,
    by_predicate: Vec<Vec<u32>>,
    /// Keyed by predicate, position and object.
    by_argument: FxHashMap<[u32; 3], Vec<u32>>,
}

impl Index {
    /// An index of the frame's fixed facts.
    pub fn new(frame: &Frame) -> Self {
        let mut index = Self {
            facts: Facts::default(),
            by_predicate: vec![Vec::new(); frame.skills.parts.fluent.len()],
            by_argument: FxHashMap::default(),
        };
        frame.fixed.list.iter().for_each(|fact| index.add(fact));
        index
    }

    pub fn add(&mut self, fact: &Tuple) {
        if self.has(fact) {
            return;
        }
        let number = self.facts.list.len() as u32;
        self.facts.add(fact.clone());
        self.by_predicate[fact[0] as usize].push(number);
        for (&object, position) in fact[1..].iter().zip(0..) {
            self.by_argument.entry([fact[0], position, object]).or_default().push(number);
        }
    }

    pub fn has(&self, fact: &[u32]) -> bool {
        self.facts.get(fact).is_some()
    }

    /// A short list that holds every fact that matches `pattern`.
    fn candidates(&self, pattern: &Tuple) -> &[u32] {
        let bound = pattern[1..].iter().zip(0..).filter(|(object, _)| **object != UNBOUND);
        let lists = bound.map(|(&object, position)| self.by_argument.get(&[pattern[0], position, object]));
        let shortest = lists.map(|list| list.map_or(&[][..], Vec::as_slice)).min_by_key(|list| list.len());
        shortest.unwrap_or(&self.by_predicate[pattern[0] as usize])
    }
}

/// Steps of work, counted against a limit and the deadline. Clones share the count.
#[derive(Clone)]
pub(super) struct Effort<'a> {
    steps: Rc<Cell<usize>>,
    limit: Limit,
    loading: &'a Loading,
}

impl<'a> Effort<'a> {
    pub fn new(limit: Limit, loading: &'a Loading) -> Self {
        Self { steps: Rc::default(), limit, loading }
    }

    pub fn step(&self, blame: &Place) -> Result<(), Error> {
        let steps = self.steps.get() + 1;
        self.steps.set(steps);
        self.loading.poll(steps)?;
        self.limit.check(steps, blame)
    }
}

/// What to bind: `variables`, which take the last places of a binding.
#[derive(Clone, Copy)]
pub(super) struct Query<'a> {
    pub frame: &'a Frame,
    pub variables: &'a [Variable],
    /// Whether they range only over the objects in focus.
    pub is_focused: bool,
    pub blame: &'a Place,
}

/// The atoms that `formula` cannot do without.
pub(super) fn required_atoms(formula: &Formula) -> Vec<&Atom> {
    match formula {
        Formula::Atom { atom, positive: true } => vec![atom],
        Formula::Join { all: true, parts } => parts.iter().flat_map(required_atoms).collect(),
        _ => Vec::new(),
    }
}

impl Query<'_> {
    /// `outer`, and then a free place for each variable.
    pub fn unbound(&self, outer: &[u32]) -> Binding {
        outer.iter().copied().chain(self.variables.iter().map(|_| UNBOUND)).collect()
    }

    fn variable(&self, slot: usize, binding: &Binding) -> &Variable {
        &self.variables[slot + self.variables.len() - binding.len()]
    }

    fn may_bind(&self, object: u32) -> bool {
        !self.is_focused || self.frame.is_in_focus(object)
    }

    /// Extends `binding` so that `atom` is `fact`, if the two and the variables' types agree.
    pub fn unify(&self, atom: &Atom, fact: &Tuple, binding: &Binding) -> Option<Binding> {
        let mut binding = binding.clone();
        let agrees = atom.terms.iter().zip(&fact[1..]).all(|(&term, &object)| match term {
            Term::Object(constant) => constant == object,
            Term::Variable(slot) if binding[slot] == UNBOUND => {
                binding[slot] = object;
                self.may_bind(object) && self.frame.has_type(object, self.variable(slot, &binding))
            }
            Term::Variable(slot) => binding[slot] == object,
        });
        agrees.then_some(binding)
    }

    /// Gives `found` each completion of `binding` under which `index` has all of `atoms`. The most selective atom is
    /// matched first. Each level binds a variable, so the recursion stays shallow.
    pub fn join(
        &self,
        index: &Index,
        atoms: &[&Atom],
        binding: &Binding,
        effort: &Effort,
        found: &mut impl FnMut(&Binding) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut open = SmallVec::<[&Atom; 16]>::new();
        let mut best: Option<(&Atom, &[u32])> = None;
        for &atom in atoms {
            let pattern = atom.bound(binding);
            if pattern.contains(&UNBOUND) {
                open.push(atom);
                let candidates = index.candidates(&pattern);
                best = best.filter(|best| best.1.len() <= candidates.len()).or(Some((atom, candidates)));
            } else if !index.has(&pattern) {
                return Ok(());
            }
        }
        let Some((atom, candidates)) = best else {
            return self.complete(&mut binding.clone(), effort, found);
        };
        for &candidate in candidates {
            effort.step(self.blame)?;
            if let Some(binding) = self.unify(atom, &index.facts.list[candidate as usize], binding) {
                self.join(index, &open, &binding, effort, found)?;
            }
        }
        Ok(())
    }

    /// Tries every object for the variables that no atom binds.
    fn complete(
        &self,
        binding: &mut Binding,
        effort: &Effort,
        found: &mut impl FnMut(&Binding) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(slot) = binding.iter().position(|&object| object == UNBOUND) else { return found(binding) };
        for object in self.frame.range(self.variable(slot, binding)) {
            effort.step(self.blame)?;
            if self.may_bind(object) {
                binding[slot] = object;
                self.complete(binding, effort, found)?;
            }
        }
        binding[slot] = UNBOUND;
        Ok(())
    }
}
