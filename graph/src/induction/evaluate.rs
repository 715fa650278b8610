//! Conditions and effects in one logged scene, with no grounding.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::log::{Log, Snapshot, Trace};
use crate::expression::{Arithmetic, Expression, Input, Operation};
use crate::ground::Tuple;
use crate::limits::LOGGED_BINDINGS;
use crate::pddl::{Atom, Effect, Formula, Term, Variable};

const UNBOUND: u32 = u32::MAX;

/// Of more outcomes than this, only a few are kept. They show what a try changed, but not how likely that was.
const MOST_OUTCOMES: usize = 128;
const NEAREST_OUTCOMES: usize = 4;

/// A part of a skill's effect, by its place in the order of [`Effect::visit`].
pub(super) type Site = usize;

/// One way that an effect can go.
#[derive(Clone, Default)]
pub(super) struct Outcome {
    pub chance: f64,
    /// In order.
    pub sets: Vec<(Tuple, bool, Site)>,
    pub updates: Vec<(Tuple, Option<Operation>, f64, Site)>,
    /// Each `probabilistic` that it passed, with the place of the branch that it took.
    pub branches: Vec<(Site, usize)>,
}

impl Outcome {
    /// Whether it leaves `fact` true, if it sets it. A fact that is both added and removed ends up true.
    pub fn leaves(&self, fact: &Tuple) -> Option<bool> {
        self.sets[..self.sets.partition_point(|it| it.0 <= *fact)]
            .last()
            .filter(|it| it.0 == *fact)
            .map(|it| it.1)
    }

    pub fn number(&self, term: &Tuple, before: &Snapshot) -> f64 {
        let updates = self.updates.iter().filter(|it| it.0 == *term);
        updates
            .fold(before.number(term), |old, it| it.1.map_or(it.2, |operation| old.combine(operation, it.2)))
    }

    pub fn applied_to(&self, before: &Snapshot) -> Snapshot {
        let mut after = before.clone();
        self.sets.iter().for_each(|it| after.set(&it.0, self.leaves(&it.0) == Some(true)));
        self.updates.iter().for_each(|it| after.set_number(&it.0, self.number(&it.0, before)));
        after
    }
}

/// The atoms that must hold for `formula` to come out as `wanted`.
pub(super) fn guards(formula: &Formula, wanted: bool) -> Vec<&Atom> {
    match formula {
        Formula::Atom { atom, positive } if *positive == wanted => vec![atom],
        Formula::Join { all, parts } if *all == wanted => {
            parts.iter().flat_map(|it| guards(it, wanted)).collect()
        }
        _ => Vec::new(),
    }
}

pub(super) struct View<'a> {
    log: &'a Log,
    trace: &'a Trace,
    scene: &'a Snapshot,
    controls: &'a [f64],
    effort: Cell<usize>,
}

impl Log {
    pub fn view<'a>(&'a self, trace: &'a Trace, scene: &'a Snapshot, controls: &'a [f64]) -> View<'a> {
        View { log: self, trace, scene, controls, effort: Cell::new(0) }
    }

    /// Gives `scene` the facts that the domain's rules derive, in place of those that it had. Where rules read nothing that differs
    /// from an `earlier` scene, they derive what they did there.
    pub fn derive(&self, trace: &Trace, scene: &mut Snapshot, earlier: Option<&Snapshot>) {
        let strata = &self.parts.vocabulary.strata;
        scene.facts.retain(|it| !self.parts.vocabulary.is_derived(it[0]));
        for stratum in BTreeSet::from_iter(strata.values()) {
            let heads = self.parts.rules.iter().filter_map(|rule| Some((rule, rule.effect.atoms().pop()?.0)));
            let rules: Vec<_> = heads.filter(|it| strata[&it.1.symbol] == *stratum).collect();
            let is_alike = |earlier: &&Snapshot| {
                let mut read = rules.iter().flat_map(|it| it.0.precondition.atoms());
                read.all(|(atom, is_number)| match is_number {
                    true => scene.numbers_of(atom.symbol) == earlier.numbers_of(atom.symbol),
                    false => {
                        strata.get(&atom.symbol) == Some(stratum)
                            || scene.starting_with(&[atom.symbol]) == earlier.starting_with(&[atom.symbol])
                    }
                })
            };
            if let Some(earlier) = earlier.filter(is_alike) {
                scene.add_all(rules.iter().flat_map(|it| earlier.starting_with(&[it.1.symbol])).cloned());
                continue;
            }
            loop {
                let (view, mut new) = (self.view(trace, scene, &[]), Vec::new());
                for (rule, head) in &rules {
                    view.any(&rule.parameters, &guards(&rule.precondition, true), &[], &mut |binding| {
                        let fact = head.bound(binding);
                        new.extend(
                            (!scene.has(&fact) && view.holds(&rule.precondition, binding)).then_some(fact),
                        );
                        false
                    });
                }
                if new.is_empty() {
                    break;
                }
                scene.add_all(new);
            }
        }
    }
}

impl View<'_> {
    pub fn value(&self, expression: &Expression<Atom>, binding: &[u32]) -> f64 {
        expression.evaluate(&|input: Input<Atom>| match input {
            Input::Number(atom) => self.scene.number(&atom.bound(binding)),
            Input::Control(control) => self.controls.get(control).copied().unwrap_or(f64::NAN),
        })
    }

    pub fn holds(&self, formula: &Formula, binding: &[u32]) -> bool {
        match formula {
            Formula::Atom { atom, positive } => self.scene.has(&atom.bound(binding)) == *positive,
            Formula::Equal { terms, positive } => {
                (terms[0].bound(binding) == terms[1].bound(binding)) == *positive
            }
            Formula::Comparison { comparison, .. } => comparison
                .relation
                .holds(self.value(&comparison.left, binding), self.value(&comparison.right, binding)),
            Formula::Join { all, parts } => parts.iter().any(|it| self.holds(it, binding) != *all) != *all,
            Formula::Quantified { all, variables, body } => {
                let mut decides = |inner: &[u32]| self.holds(body, inner) != *all;
                self.any(variables, &guards(body, !all), binding, &mut decides) != *all
            }
        }
    }

    /// Whether `test` holds of some binding of `variables`, after `outer`, under which all `guards` hold.
    pub fn any(
        &self,
        variables: &[Variable],
        guards: &[&Atom],
        outer: &[u32],
        test: &mut dyn FnMut(&[u32]) -> bool,
    ) -> bool {
        let binding: Tuple = outer.iter().copied().chain(variables.iter().map(|_| UNBOUND)).collect();
        self.join(variables, guards, &binding, test)
    }

    fn join(
        &self,
        variables: &[Variable],
        guards: &[&Atom],
        binding: &Tuple,
        test: &mut dyn FnMut(&[u32]) -> bool,
    ) -> bool {
        self.effort.set(self.effort.get() + 1);
        if let Err(error) = LOGGED_BINDINGS.check(self.effort.get(), &self.trace.place) {
            self.log.overrun.get_or_init(|| error);
        }
        if self.log.overrun.get().is_some() {
            return true;
        }
        let (first, mut narrowest) = (binding.len() - variables.len(), None::<(&Atom, &[Tuple])>);
        for &guard in guards {
            let pattern = guard.bound(binding);
            let known = pattern.iter().position(|&it| it == UNBOUND);
            let facts = self.scene.starting_with(&pattern[..known.unwrap_or(pattern.len())]);
            if facts.is_empty() {
                return false;
            } else if known.is_some() && narrowest.is_none_or(|it| facts.len() < it.1.len()) {
                narrowest = Some((guard, facts));
            }
        }
        if let Some((guard, facts)) = narrowest {
            return facts.iter().any(|fact| {
                let mut inner = binding.clone();
                let fits = guard.terms.iter().zip(&fact[1..]).all(|(&term, &object)| match term {
                    Term::Variable(slot) if inner[slot] == UNBOUND => {
                        inner[slot] = object;
                        self.trace.is_a(object, &variables[slot - first])
                    }
                    term => term.bound(&inner) == object,
                });
                fits && self.join(variables, guards, &inner, test)
            });
        }
        let Some(slot) = binding.iter().position(|&it| it == UNBOUND) else { return test(binding) };
        let (mut inner, types) = (binding.clone(), &variables[slot - first]);
        types.iter().enumerate().any(|(place, &kind)| {
            let is_new = |it: &&u32| place == 0 || !self.trace.is_a(**it, &types[..place].to_vec());
            self.trace.members[kind as usize].iter().filter(is_new).any(|&object| {
                inner[slot] = object;
                self.join(variables, guards, &inner, test)
            })
        })
    }

    /// The ways that `effect` can go, and whether they are all. Of too many, it keeps those nearest to the scene that was `seen`
    /// afterwards.
    pub fn outcomes(&self, effect: &Effect, binding: &[u32], seen: &Snapshot) -> (Vec<Outcome>, bool) {
        let mut outcomes = vec![Outcome { chance: 1.0, ..Outcome::default() }];
        self.extend(&mut outcomes, effect, 0, binding, seen);
        outcomes.iter_mut().for_each(|it| it.sets.sort_unstable());
        let total: f64 = outcomes.iter().map(|it| it.chance).sum();
        (outcomes, total > 1.0 - 1e-9)
    }

    fn extend(
        &self,
        outcomes: &mut Vec<Outcome>,
        effect: &Effect,
        site: Site,
        binding: &[u32],
        seen: &Snapshot,
    ) {
        let mut next = site + 1;
        let mut site_of = |part: &Effect| {
            next += part.size();
            next - part.size()
        };
        match effect {
            Effect::Set { atom, positive } => {
                outcomes.iter_mut().for_each(|it| it.sets.push((atom.bound(binding), *positive, site)))
            }
            Effect::Update(update, _) => {
                let (target, amount) = (update.target.bound(binding), self.value(&update.amount, binding));
                outcomes
                    .iter_mut()
                    .for_each(|it| it.updates.push((target.clone(), update.operation, amount, site)));
            }
            Effect::All(parts) => {
                parts.iter().for_each(|part| self.extend(outcomes, part, site_of(part), binding, seen))
            }
            Effect::When { condition, effect, .. } if self.holds(condition, binding) => {
                self.extend(outcomes, effect, site + 1, binding, seen)
            }
            Effect::When { .. } => {}
            Effect::Forall(variables, body) => {
                let guards = match &**body {
                    Effect::When { condition, .. } => guards(condition, true),
                    Effect::Set { atom, positive: false } => vec![atom],
                    _ => Vec::new(),
                };
                self.any(variables, &guards, binding, &mut |inner| {
                    self.extend(outcomes, body, site + 1, inner, seen);
                    false
                });
            }
            Effect::Chance(branches) => {
                let before = std::mem::take(outcomes);
                for (place, (chance, branch)) in branches.iter().enumerate() {
                    let mut own = before.clone();
                    for outcome in &mut own {
                        outcome.chance *= chance;
                        outcome.branches.push((site, place));
                    }
                    self.extend(&mut own, branch, site_of(branch), binding, seen);
                    outcomes.extend(own);
                }
                if outcomes.len() > MOST_OUTCOMES {
                    let miss = |(fact, holds, _): &(Tuple, bool, Site)| {
                        i32::from(seen.has(fact) != *holds)
                            - i32::from(seen.has(fact) == *holds && self.scene.has(fact) != *holds)
                    };
                    outcomes.sort_by(|a, b| b.chance.total_cmp(&a.chance));
                    outcomes.sort_by_cached_key(|it| it.sets.iter().map(miss).sum::<i32>());
                    outcomes.truncate(NEAREST_OUTCOMES);
                }
            }
        }
    }
}
