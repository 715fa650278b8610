//! Finds the facts and subgoals that are reachable if nothing is ever removed.
//!
//! Each new fact is joined with the facts before it through the preconditions that mention its
//! predicate, so the work follows the number of subgoals and not the number of argument tuples.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::instantiate::Instantiator;
use super::{Facts, Frame, Start, Tuple};
use crate::limits::{FACTS, SUBGOALS};
use crate::pddl::{Atom, Formula, Term};
use crate::skills::Skill;
use crate::{Error, Loading, Warning};

const UNBOUND: u32 = u32::MAX;

type Binding = SmallVec<[u32; 8]>;

/// The facts that joins may use so far.
struct Index {
    facts: Facts,
    by_predicate: Vec<Vec<u32>>,
    /// Keyed by predicate, position and object.
    by_argument: FxHashMap<[u32; 3], Vec<u32>>,
}

impl Index {
    fn add(&mut self, fact: &Tuple) {
        let number = self.facts.list.len() as u32;
        self.facts.add(fact.clone());
        self.by_predicate[fact[0] as usize].push(number);
        for (&object, position) in fact[1..].iter().zip(0..) {
            self.by_argument.entry([fact[0], position, object]).or_default().push(number);
        }
    }

    /// A short list that holds every fact that matches `pattern`.
    fn candidates(&self, pattern: &Tuple) -> &[u32] {
        let bound = pattern[1..].iter().zip(0..).filter(|(object, _)| **object != UNBOUND);
        let lists = bound.map(|(&object, position)| self.by_argument.get(&[pattern[0], position, object]));
        let shortest = lists.map(|list| list.map_or(&[][..], Vec::as_slice)).min_by_key(|list| list.len());
        shortest.unwrap_or(&self.by_predicate[pattern[0] as usize])
    }
}

/// A skill or a rule, with the atoms that its precondition cannot do without.
struct Schema<'a> {
    number: u32,
    skill: &'a Skill,
    atoms: Vec<&'a Atom>,
}

struct Joiner<'a> {
    frame: &'a Frame,
    instantiator: Instantiator<'a>,
    reached: Facts,
    calls: FxHashSet<Tuple>,
}

pub(super) struct Reachable {
    /// The changeable facts.
    pub facts: Vec<Tuple>,
    /// The skills and rules with their arguments. Rules are numbered after the skills.
    pub calls: Vec<Tuple>,
    /// The undefined numbers that ruled some calls out.
    pub warnings: Vec<Warning>,
}

pub(super) fn reachable(frame: &Frame, start: &Start, loading: &Loading) -> Result<Reachable, Error> {
    let predicates = frame.skills.parts.fluent.len();
    let mut index = Index {
        facts: Facts::default(),
        by_predicate: vec![Vec::new(); predicates],
        by_argument: FxHashMap::default(),
    };
    frame.fixed.list.iter().for_each(|fact| index.add(fact));
    let instantiator = Instantiator::new(frame, start, None, loading);
    let mut joiner = Joiner { frame, instantiator, reached: Facts::default(), calls: FxHashSet::default() };
    start.facts.iter().for_each(|fact| joiner.reached.add(fact.clone()));

    let (parts, is_simulated) = (&frame.skills.parts, frame.skills.is_simulated());
    let mut schemas = Vec::new();
    for (skill, number) in parts.skills.iter().chain(&parts.rules).zip(0..) {
        // A simulator may bring about any fact, so none narrows the arguments.
        let atoms = if is_simulated { Vec::new() } else { required_atoms(&skill.precondition) };
        schemas.push(Schema { number, skill, atoms });
    }
    if is_simulated {
        joiner.instantiator.condition(&frame.goal)?;
        joiner.instantiator.condition(&frame.always)?;
        joiner.instantiator.added.drain(..).for_each(|fact| joiner.reached.add(fact));
    }
    let mut triggers = vec![Vec::new(); predicates];
    for schema in &schemas {
        let fluents: Vec<_> = schema.atoms.iter().filter(|atom| frame.is_fluent(atom.symbol)).collect();
        fluents.iter().for_each(|&&atom| triggers[atom.symbol as usize].push((schema, atom)));
        if fluents.is_empty() {
            joiner.join(&index, schema, &schema.atoms, &unbound(schema))?;
        }
    }
    let mut next = 0;
    while let Some(fact) = joiner.reached.list.get(next).cloned() {
        next += 1;
        index.add(&fact);
        for &(schema, atom) in &triggers[fact[0] as usize] {
            if let Some(binding) = joiner.unify(schema, atom, &fact, &unbound(schema))? {
                joiner.join(&index, schema, &schema.atoms, &binding)?;
            }
        }
    }
    let calls = joiner.calls.into_iter().collect();
    Ok(Reachable { facts: joiner.reached.list, calls, warnings: joiner.instantiator.numberer.warnings })
}

fn unbound(schema: &Schema) -> Binding {
    Binding::from_elem(UNBOUND, schema.skill.parameters.len())
}

fn required_atoms(formula: &Formula) -> Vec<&Atom> {
    match formula {
        Formula::Atom { atom, positive: true } => vec![atom],
        Formula::Join { all: true, parts } => parts.iter().flat_map(required_atoms).collect(),
        _ => Vec::new(),
    }
}

impl<'a> Joiner<'a> {
    /// Extends `binding` so that `atom` is `fact`, if the two and the parameters' types agree.
    fn unify(
        &mut self,
        schema: &Schema,
        atom: &Atom,
        fact: &Tuple,
        binding: &Binding,
    ) -> Result<Option<Binding>, Error> {
        self.instantiator.step(&schema.skill.place)?;
        let mut binding = binding.clone();
        let agrees = atom.terms.iter().zip(&fact[1..]).all(|(&term, &object)| match term {
            Term::Object(constant) => constant == object,
            Term::Variable(slot) if binding[slot] == UNBOUND => {
                binding[slot] = object;
                self.frame.has_type(object, &schema.skill.parameters[slot])
            }
            Term::Variable(slot) => binding[slot] == object,
        });
        Ok(agrees.then_some(binding))
    }

    /// Matches `atoms`, the most selective first. Each level binds a parameter, so it stays shallow.
    fn join(
        &mut self,
        index: &Index,
        schema: &Schema<'a>,
        atoms: &[&'a Atom],
        binding: &Binding,
    ) -> Result<(), Error> {
        let mut open = SmallVec::<[&Atom; 16]>::new();
        let mut best: Option<(&Atom, &[u32])> = None;
        for &atom in atoms {
            let pattern = atom.bound(binding);
            if pattern.contains(&UNBOUND) {
                open.push(atom);
                let candidates = index.candidates(&pattern);
                best = best.filter(|best| best.1.len() <= candidates.len()).or(Some((atom, candidates)));
            } else if index.facts.get(&pattern).is_none() {
                return Ok(());
            }
        }
        let Some((atom, candidates)) = best else { return self.complete(schema, &mut binding.clone()) };
        for &candidate in candidates {
            if let Some(binding) = self.unify(schema, atom, &index.facts.list[candidate as usize], binding)? {
                self.join(index, schema, &open, &binding)?;
            }
        }
        Ok(())
    }

    /// Tries every object for the parameters that no atom binds, and records the subgoals that result.
    fn complete(&mut self, schema: &Schema<'a>, binding: &mut Binding) -> Result<(), Error> {
        let skill = schema.skill;
        if let Some(slot) = binding.iter().position(|&object| object == UNBOUND) {
            for object in self.frame.range(&skill.parameters[slot]) {
                self.instantiator.step(&skill.place)?;
                binding[slot] = object;
                self.complete(schema, binding)?;
            }
            binding[slot] = UNBOUND;
            return Ok(());
        }
        self.instantiator.bind(binding, &skill.place);
        if self.instantiator.precondition(skill)?.is_some()
            && self.calls.insert(std::iter::once(schema.number).chain(binding.iter().copied()).collect())
        {
            SUBGOALS.check(self.calls.len(), &skill.place)?;
            self.instantiator.effect(&skill.effect)?;
            self.instantiator.added.drain(..).for_each(|fact| self.reached.add(fact));
            FACTS.check(self.reached.list.len(), &skill.place)?;
        }
        Ok(())
    }
}
