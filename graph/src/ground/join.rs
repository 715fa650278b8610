//! Finds the facts and subgoals that are reachable if nothing is ever removed.
//!
//! Each new fact is joined with the facts before it through the preconditions that mention its
//! predicate, so the work follows the number of subgoals and not the number of argument tuples.

use rustc_hash::FxHashSet;

use super::instantiate::Instantiator;
use super::query::{Binding, Effort, Index, Query, required_atoms};
use super::{Facts, Frame, Start, Tuple};
use crate::limits::{FACTS, Limit};
use crate::pddl::Atom;
use crate::skills::Skill;
use crate::{Error, Loading, Warning};

/// A skill or a rule, with the atoms that its precondition cannot do without.
struct Schema<'a> {
    number: u32,
    skill: &'a Skill,
    query: Query<'a>,
    atoms: Vec<&'a Atom>,
}

struct Joiner<'a> {
    instantiator: Instantiator<'a>,
    effort: Effort<'a>,
    most_calls: Limit,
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
    pub lacks_numbers: bool,
}

pub(super) fn reachable(
    frame: &Frame,
    start: &Start,
    most_calls: Limit,
    loading: &Loading,
) -> Result<Reachable, Error> {
    let mut index = Index::new(frame);
    let instantiator = Instantiator::new(frame, start, None, loading);
    let mut joiner = Joiner {
        effort: instantiator.effort.clone(),
        instantiator,
        most_calls,
        reached: Facts::default(),
        calls: FxHashSet::default(),
    };
    start.facts.iter().chain(start.hidden()).for_each(|fact| joiner.reached.add(fact.clone()));

    let (parts, is_simulated) = (&frame.skills.parts, frame.skills.is_simulated());
    let mut schemas = Vec::new();
    for (skill, number) in parts.skills.iter().chain(&parts.rules).zip(0..) {
        // A simulator may bring about any fact, so none narrows the arguments.
        let atoms = if is_simulated { Vec::new() } else { required_atoms(&skill.precondition) };
        // A rule holds of all objects, in focus or not.
        let is_focused = (number as usize) < parts.skills.len();
        let query = Query { frame, variables: &skill.parameters, is_focused, blame: &skill.place };
        schemas.push(Schema { number, skill, query, atoms });
    }
    if is_simulated {
        joiner.instantiator.condition(&frame.goal)?;
        joiner.instantiator.condition(&frame.always)?;
        joiner.instantiator.added.drain(..).for_each(|fact| joiner.reached.add(fact));
    }
    let mut triggers = vec![Vec::new(); parts.fluent.len()];
    for schema in &schemas {
        let fluents: Vec<_> = schema.atoms.iter().filter(|atom| frame.is_fluent(atom.symbol)).collect();
        fluents.iter().for_each(|&&atom| triggers[atom.symbol as usize].push((schema, atom)));
        // Under a focus, the facts that a rule needs may all be fixed, so that none would trigger it.
        if fluents.is_empty() || frame.focus.is_some() {
            joiner.join(&index, schema, &schema.query.unbound(&[]))?;
        }
    }
    let mut next = 0;
    while let Some(fact) = joiner.reached.list.get(next).cloned() {
        next += 1;
        index.add(&fact);
        for &(schema, atom) in &triggers[fact[0] as usize] {
            joiner.effort.step(&schema.skill.place)?;
            if let Some(binding) = schema.query.unify(atom, &fact, &schema.query.unbound(&[])) {
                joiner.join(&index, schema, &binding)?;
            }
        }
    }
    let calls = joiner.calls.into_iter().collect();
    let numberer = joiner.instantiator.numberer;
    Ok(Reachable {
        facts: joiner.reached.list,
        calls,
        warnings: numberer.warnings,
        lacks_numbers: !numberer.missing.is_empty(),
    })
}

impl<'a> Joiner<'a> {
    /// Records the calls that complete `binding`, and the facts that they can add.
    fn join(&mut self, index: &Index, schema: &Schema<'a>, binding: &Binding) -> Result<(), Error> {
        let skill = schema.skill;
        schema.query.join(index, &schema.atoms, binding, &self.effort, &mut |binding| {
            self.instantiator.bind(binding, &skill.place);
            if self.instantiator.precondition(skill)?.is_some()
                && self.calls.insert(std::iter::once(schema.number).chain(binding.iter().copied()).collect())
            {
                self.most_calls.check(self.calls.len(), &skill.place)?;
                self.instantiator.effect(&skill.effect)?;
                self.instantiator.added.drain(..).for_each(|fact| self.reached.add(fact));
                FACTS.check(self.reached.list.len(), &skill.place)?;
            }
            Ok(())
        })
    }
}
