//! Works back from the goal to the objects that it can need, without grounding the scene.
//!
//! A fact that is wanted and does not hold is a demand. Each skill that can bring it about is a way to meet it, and
//! makes demands of its own. A skill's free parameters are bound so that as much of its precondition as possible holds
//! already, so an item is picked from where it lies and not from every place that it might be put first. That keeps the
//! work small, and makes the result a guess.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::achievers::{Achiever, Achievers, Change};
use super::support::{Support, Way};
use crate::expression::Input;
use crate::ground::query::{Binding, Effort, Index, Query, UNBOUND, required_atoms};
use crate::ground::{Frame, Start, Tuple};
use crate::limits::{REGRESSION_STEPS, REGRESSION_WAYS};
use crate::pddl::{Atom, Effect, Formula, Term, Variable};
use crate::{Error, Loading};

/// Only this many changeable atoms of a condition are matched with the scene, as every subset of them may be tried.
const MOST_MATCHED: usize = 6;

/// Objects, of which some may be listed twice.
#[derive(Default)]
pub(super) struct Needs {
    /// Those that the goal and the failure set name, and those of the cheapest relaxed plan.
    pub cheapest: Vec<u32>,
    /// Those of all ways, the cheapest first.
    pub others: Vec<u32>,
}

struct Regression<'a> {
    frame: &'a Frame,
    /// All facts of the scene.
    index: &'a Index,
    achievers: &'a Achievers<'a>,
    effort: Effort<'a>,
    /// The demands for facts and numbers. Others stand for disjunctions.
    named: FxHashMap<(Change, Tuple), usize>,
    demands: usize,
    /// Those whose ways are yet to be found.
    open: Vec<(usize, Change, Tuple)>,
    ways: Vec<Way<'a>>,
}

/// It fails as too large if there are too many ways to the goal.
pub(super) fn needs(frame: &Frame, start: &Start, loading: &Loading) -> Result<Needs, Error> {
    let (mut index, mut facts) = (Index::new(frame), start.facts.clone());
    facts.sort_unstable();
    facts.iter().for_each(|fact| index.add(fact));
    let mut regression = Regression {
        frame,
        index: &index,
        achievers: &Achievers::new(&frame.skills.parts),
        effort: Effort::new(REGRESSION_STEPS, loading),
        named: FxHashMap::default(),
        demands: 0,
        open: Vec::new(),
        ways: Vec::new(),
    };
    let mut roots = Vec::new();
    regression.require(&frame.goal, true, &[], &mut roots)?;
    regression.find_ways()?;
    match regression.add_goal_literals(&mut roots) {
        Ok(()) | Err(Error::TooLarge { .. }) => {}
        Err(error) => return Err(error),
    }

    let ways = &regression.ways;
    let support = Support::new(ways, regression.demands);
    let objects = |order: Vec<usize>| order.into_iter().flat_map(|way| ways[way].binding.iter().copied());
    let mut by_cost: Vec<usize> = (0..ways.len()).collect();
    by_cost.sort_by_key(|&way| support.costs[way]);
    let named = [&frame.goal, &frame.always].into_iter().flat_map(named_objects);
    Ok(Needs {
        cheapest: named.chain(objects(support.plan(ways, roots))).collect(),
        others: objects(by_cost).collect(),
    })
}

fn named_objects(formula: &Formula) -> Vec<u32> {
    let mut terms: Vec<Term> =
        numbers_read(formula).into_iter().flat_map(|atom| atom.terms.clone()).collect();
    formula.visit(&mut |part| match part {
        Formula::Atom { atom, .. } => terms.extend(&atom.terms),
        Formula::Equal { terms: both, .. } => terms.extend(both),
        _ => {}
    });
    terms
        .into_iter()
        .filter_map(|term| if let Term::Object(object) = term { Some(object) } else { None })
        .collect()
}

fn numbers_read(formula: &Formula) -> Vec<&Atom> {
    let mut atoms = Vec::new();
    formula.visit(&mut |part| {
        if let Formula::Comparison { comparison, .. } = part {
            comparison.visit(&mut |input| {
                if let Input::Number(atom) = input {
                    atoms.push(atom);
                }
            });
        }
    });
    atoms
}

/// The conditions of an effect's `when`s, but for those within a `forall`.
fn switches(effect: &Effect) -> Vec<&Formula> {
    match effect {
        Effect::When { condition, effect, .. } => [vec![condition], switches(effect)].concat(),
        Effect::All(parts) => parts.iter().flat_map(switches).collect(),
        Effect::Chance(branches) => branches.iter().flat_map(|branch| switches(&branch.1)).collect(),
        Effect::Set { .. } | Effect::Update(..) | Effect::Forall(..) => Vec::new(),
    }
}

impl<'a> Regression<'a> {
    fn query<'b>(&self, variables: &'b [Variable]) -> Query<'b>
    where
        'a: 'b,
    {
        Query { frame: self.frame, variables, is_focused: false, blame: &self.frame.place }
    }

    fn demand(&mut self, change: Change, subject: Tuple) -> usize {
        *self.named.entry((change, subject.clone())).or_insert_with(|| {
            self.open.push((self.demands, change, subject));
            self.demands += 1;
            self.demands - 1
        })
    }

    fn add_way(&mut self, way: Way<'a>) -> Result<(), Error> {
        self.ways.push(way);
        REGRESSION_WAYS.check(self.ways.len(), &self.frame.place)
    }

    /// Adds to `needs` what it takes for `formula` to be as `wanted`. Returns whether it can be. A comparison is taken
    /// to hold.
    fn require(
        &mut self,
        formula: &Formula,
        wanted: bool,
        binding: &[u32],
        needs: &mut Vec<usize>,
    ) -> Result<bool, Error> {
        self.effort.step(&self.frame.place)?;
        let (all, cases): (bool, Vec<(&Formula, Binding)>) = match formula {
            Formula::Comparison { .. } => return Ok(true),
            Formula::Equal { terms: [left, right], positive } => {
                return Ok((left.bound(binding) == right.bound(binding)) == (*positive == wanted));
            }
            Formula::Atom { atom, positive } => {
                let (fact, wanted) = (atom.bound(binding), *positive == wanted);
                if !self.is_derived(atom.symbol) && self.index.has(&fact) == wanted {
                    return Ok(true);
                }
                let may_change = self.frame.is_fluent(atom.symbol);
                needs.extend(may_change.then(|| self.demand(Change::Becomes(wanted), fact)));
                return Ok(may_change);
            }
            Formula::Join { all, parts } => {
                (*all == wanted, parts.iter().map(|part| (part, Binding::from_slice(binding))).collect())
            }
            Formula::Quantified { all, variables, body } => {
                let atoms = if wanted && !all { required_atoms(body) } else { Vec::new() };
                let query = self.query(variables);
                let bindings = self.likely_bindings(query, &atoms, &query.unbound(binding))?;
                (*all == wanted, bindings.into_iter().map(|binding| (&**body, binding)).collect())
            }
        };
        if !all {
            return self.require_any(cases, wanted, needs);
        }
        for (part, binding) in cases {
            if !self.require(part, wanted, &binding, needs)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn require_any(
        &mut self,
        cases: Vec<(&Formula, Binding)>,
        wanted: bool,
        needs: &mut Vec<usize>,
    ) -> Result<bool, Error> {
        let (gives, mut ways) = (self.demands, Vec::new());
        self.demands += 1;
        for (part, binding) in cases {
            let mut own = Vec::new();
            if self.require(part, wanted, &binding, &mut own)? {
                if own.is_empty() {
                    return Ok(true);
                }
                ways.push(Way { gives, needs: own, skill: None, binding });
            }
        }
        let can_hold = !ways.is_empty();
        ways.into_iter().try_for_each(|way| self.add_way(way))?;
        needs.push(gives);
        Ok(can_hold)
    }

    fn is_derived(&self, predicate: u32) -> bool {
        self.frame.skills.parts.vocabulary.is_derived(predicate)
    }

    /// The completions of `binding` under which the fixed ones of `atoms` hold, and a maximal set of the others.
    fn likely_bindings(
        &mut self,
        query: Query,
        atoms: &[&Atom],
        binding: &Binding,
    ) -> Result<Vec<Binding>, Error> {
        let (mut changeable, fixed): (Vec<&Atom>, Vec<&Atom>) =
            atoms.iter().partition(|atom| self.frame.is_fluent(atom.symbol));
        changeable.retain(|atom| !self.is_derived(atom.symbol) && atom.bound(binding).contains(&UNBOUND));
        changeable.truncate(MOST_MATCHED);
        let mut subsets: Vec<u32> = (0..1 << changeable.len()).collect();
        subsets.sort_by_key(|subset| Reverse(subset.count_ones()));

        let (mut bindings, mut fruitful) = (Vec::new(), Vec::<u32>::new());
        for subset in subsets {
            if fruitful.iter().any(|larger| subset & larger == subset) {
                continue;
            }
            let members = changeable.iter().enumerate().filter(|(place, _)| subset >> place & 1 == 1);
            let matched: Vec<&Atom> = members.map(|member| *member.1).chain(fixed.iter().copied()).collect();
            let before = bindings.len();
            query.join(self.index, &matched, binding, &self.effort, &mut |binding| {
                bindings.push(binding.clone());
                REGRESSION_WAYS.check(bindings.len(), query.blame)
            })?;
            fruitful.extend((bindings.len() > before).then_some(subset));
        }
        Ok(bindings)
    }

    /// Finds the ways of each open demand, and of those that they make.
    fn find_ways(&mut self) -> Result<(), Error> {
        while let Some((demand, change, subject)) = self.open.pop() {
            if change == Change::Becomes(false) && self.is_derived(subject[0]) {
                self.deny(demand, &subject)?;
            }
            for achiever in self.achievers.of(change, &subject) {
                self.effort.step(&self.frame.place)?;
                self.achieve(demand, &subject, achiever)?;
            }
        }
        Ok(())
    }

    fn achieve(&mut self, gives: usize, subject: &Tuple, achiever: &Achiever<'a>) -> Result<(), Error> {
        let context = &achiever.context;
        let query = self.query(&context.variables);
        let Some(binding) = query.unify(achiever.atom, subject, &query.unbound(&[])) else { return Ok(()) };
        let atoms: Vec<&Atom> = context.conditions.iter().flat_map(|it| required_atoms(it.0)).collect();
        for binding in self.likely_bindings(query, &atoms, &binding)? {
            let (mut needs, mut can_happen) = (Vec::new(), true);
            for &(condition, scope) in &context.conditions {
                can_happen = can_happen && self.require(condition, true, &binding[..scope], &mut needs)?;
            }
            if can_happen {
                self.add_way(Way { gives, needs, skill: Some(context.skill), binding })?;
            }
        }
        Ok(())
    }

    /// A derived fact fails once the bodies of all its rules do.
    fn deny(&mut self, gives: usize, fact: &Tuple) -> Result<(), Error> {
        let mut needs = Vec::new();
        for rule in self.achievers.of(Change::Becomes(true), fact) {
            if !self.require(&rule.context.skill.precondition, false, &fact[1..], &mut needs)? {
                return Ok(());
            }
        }
        self.add_way(Way { gives, needs, skill: None, binding: Binding::from_slice(&fact[1..]) })
    }

    /// Adds to `roots` what may help the cheapest plan for them. That is to move a number that it reads, as a charger
    /// does, or to switch a conditional effect, as wrapping a fragile thing does.
    fn add_goal_literals(&mut self, roots: &mut Vec<usize>) -> Result<(), Error> {
        let frame = self.frame;
        for formula in [&frame.goal, &frame.always] {
            self.need_to_move(formula, &[], roots);
        }
        for way in Support::new(&self.ways, self.demands).plan(&self.ways, roots.clone()) {
            let Some(skill) = self.ways[way].skill else { continue };
            let binding = Binding::from_slice(&self.ways[way].binding[..skill.parameters.len()]);
            self.need_to_move(&skill.precondition, &binding, roots);
            for condition in switches(&skill.effect) {
                self.need_to_move(condition, &binding, roots);
                for wanted in [true, false] {
                    let mut needs = Vec::new();
                    if self.require(condition, wanted, &binding, &mut needs)? {
                        roots.extend(needs);
                    }
                }
            }
        }
        self.find_ways()
    }

    /// Asks that each number which `formula` reads, outside its quantifiers, may rise and fall.
    fn need_to_move(&mut self, formula: &Formula, binding: &[u32], roots: &mut Vec<usize>) {
        let is_bound = |term: &Term| !matches!(*term, Term::Variable(slot) if slot >= binding.len());
        for number in numbers_read(formula).into_iter().filter(|number| number.terms.iter().all(is_bound)) {
            roots.extend(
                [Change::Rises, Change::Falls].map(|change| self.demand(change, number.bound(binding))),
            );
        }
    }
}
