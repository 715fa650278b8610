//! What must hold before a skill works.
//!
//! A plain condition is kept if it held before every try that worked, as in safe action model learning (Juba, Le and Stern,
//! 2021). A negative one is left out only if no scene that the skills can reach breaks it beside the positive ones. Any
//! other kind of condition needs evidence.

use std::collections::{BTreeMap, BTreeSet};

use super::changes::Change;
use super::evaluate::guards;
use super::features::{Scope, bound, compare, has_constant, is_a, literal};
use super::log::{Snapshot, Trace};
use super::tries::{Rows, Tries, Try, count, facts_about, less, sample};
use crate::expression::{Expression, Operation, Real, Relation};
use crate::ground::Tuple;
use crate::pddl::{Atom, Effect, Formula, TALLIES, Term, Variable};

/// The most bindings of a skill that are looked at in one scene.
const MOST_BINDINGS: usize = 256;

/// The scenes and the bindings in each that show where a skill was possible.
const OPENINGS: [usize; 2] = [500, 8];

/// The most facts that disjunctions are made of.
const MOST_LITERALS: usize = 64;

/// A robot has habits, so its tries count as no more than this many in an episode, and this many in all. A condition that it
/// never went without must therefore rule out about a fifth of its choices.
const MOST_TRIES: [usize; 2] = [3, 60];

/// Beyond its price, the evidence that a condition needs. Chance gives as much once in a thousand times.
pub(super) const MARGIN: f64 = 7.0;

/// A bound on a control is real if some try came within this share of the control's range.
const TIGHT: f64 = 0.1;

/// A scene that was logged or imagined.
pub(super) type Situation<'a> = (&'a Trace, &'a Snapshot);

/// The conditions that the arguments are of these `types`.
pub(super) fn typing(types: &[Variable]) -> Vec<Formula> {
    types.iter().enumerate().map(|(slot, own)| is_a(slot, types.len(), own.clone())).collect()
}

fn has_control(formula: &Formula) -> bool {
    let mut has_control = false;
    formula.visit(&mut |part| {
        has_control |= matches!(part, Formula::Comparison { comparison, .. } if comparison.has_control())
    });
    has_control
}

impl Tries<'_> {
    pub fn precondition(
        &self,
        [worked, idle]: [&Rows; 2],
        changes: &[Change],
        scope: &Scope,
        logged: &[Situation],
    ) -> Vec<Formula> {
        let is_sure = |held: usize| self.noise().explains(count(worked) - held, count(worked));
        let atoms = self.plain_atoms(worked).into_iter().filter(|it| is_sure(it.1));
        let mut tests: Vec<_> = atoms.map(|it| literal(it.0, true)).collect();
        tests.extend(self.equalities().filter(|it| self.always_has(it, worked)));
        let own = self.all.iter().map(|it| (it.trace, it.before()));
        tests.extend(self.negatives(worked, &tests, &[logged, &sample(own, logged.len().max(1))].concat()));
        tests.extend(self.stocks(changes, worked));
        tests.extend(self.avoided([worked, idle], &tests, scope));
        tests.extend(self.control_bounds(worked, scope));
        tests
    }

    /// The bindings in a scene under which `tests` hold.
    pub fn bindings(&self, types: &[Variable], tests: &Formula, (trace, scene): Situation) -> Vec<Tuple> {
        let (view, mut found, mut tried) = (self.log.view(trace, scene, &[]), Vec::new(), 0);
        let parts: Vec<_> = tests.conjuncts().into_iter().filter(|it| !has_control(it)).collect();
        view.any(types, &guards(tests, true), &[], &mut |binding| {
            found.extend(parts.iter().all(|it| view.holds(it, binding)).then(|| Tuple::from_slice(binding)));
            tried += 1;
            found.len() >= MOST_BINDINGS || tried >= 16 * MOST_BINDINGS
        });
        found
    }

    /// The further plain facts that never held where the skill `worked`, though they do beside `tests` in some of `situations`.
    pub fn negatives(&self, worked: &Rows, tests: &[Formula], situations: &[Situation]) -> Vec<Formula> {
        let (mut known, mut allowing) = (BTreeSet::new(), Vec::new());
        for test in tests {
            match test {
                Formula::Atom { atom, positive: false } => _ = known.insert(atom.clone()),
                other => allowing.push(other.clone()),
            }
        }
        let atoms = self.plain_atoms(worked).into_iter();
        known.extend(atoms.filter(|it| !self.phantoms().explains(it.1, count(worked))).map(|it| it.0));
        let apart = self.equalities().map(|it| it.negated()).filter(|it| self.always_has(it, worked));
        let mut apart: Vec<_> = apart.map(|it| (it, false)).collect();
        let (types, allowing, mut unmet) = (self.types(worked), Formula::all(allowing), BTreeSet::new());
        for &(trace, scene) in situations {
            let view = self.log.view(trace, scene, &[]);
            for binding in self.bindings(&types, &allowing, (trace, scene)) {
                match apart.iter_mut().find(|it| !view.holds(&it.0, &binding)) {
                    Some((_, is_needed)) => *is_needed = true,
                    None => unmet.extend(
                        facts_about(self.log, scene, &binding).into_iter().filter(|it| !known.contains(it)),
                    ),
                }
            }
        }
        apart
            .into_iter()
            .filter(|it| it.1)
            .map(|it| it.0)
            .chain(unmet.into_iter().map(|it| literal(it, false)))
            .collect()
    }

    /// For each number that `changes` use up, that there is enough of it: the amount if that is another number, and else as much as
    /// there has always been, or the most that is ever used.
    fn stocks(&self, changes: &[Change], worked: &Rows) -> Vec<Formula> {
        let mut uses: BTreeMap<&Atom, Vec<&Expression<Atom>>> = BTreeMap::new();
        for change in changes {
            if let Effect::Update(update, _) = &change.effect
                && update.operation == Some(Operation::Subtract)
                && !TALLIES.contains(&self.log.parts.vocabulary.functions.name(update.target.symbol))
            {
                uses.entry(&update.target).or_default().push(&update.amount);
            }
        }
        let mut tests = Vec::new();
        for (target, amounts) in uses {
            let stock = Expression::Number(target.clone());
            let at_least = |amount| compare(stock.clone(), Relation::AtLeast, amount);
            let enough =
                amounts.iter().filter(|it| it.as_constant().is_none()).map(|&it| at_least(it.clone()));
            let enough: Vec<_> = enough.filter(|it| self.always_has(it, worked)).collect();
            let least = self
                .values(&stock, worked)
                .into_iter()
                .find(|it| !it.is_nan())
                .filter(|_| enough.len() < amounts.len());
            let most = amounts.iter().filter_map(|it| it.as_constant()).filter(|_| amounts.len() > 1);
            tests.extend(
                enough
                    .into_iter()
                    .chain(least.map(|it| bound(stock.clone(), Relation::AtLeast, most.fold(it, f64::max)))),
            );
        }
        tests
    }

    /// Where `effect` turns on a threshold of a control, that the control is not between the nearest values that `rows` tried. A search
    /// would go to the very edge.
    pub fn untried_gaps(&self, effect: &Effect, rows: &Rows) -> Vec<Formula> {
        let mut gaps: BTreeMap<(usize, Real), [f64; 2]> = BTreeMap::new();
        let is_outermost = |it: &&Formula| {
            !matches!(it, Formula::Quantified { .. })
                && it.terms().iter().all(|it| !matches!(it, Term::Variable(slot) if *slot >= self.variables))
        };
        for tests in effect.conditions().into_iter().map(Formula::conjuncts) {
            let case = tests.iter().copied().filter(|it| is_outermost(it) && !has_control(it));
            let case = self.satisfying(&Formula::all(case.cloned().collect()), rows);
            for test in tests {
                let Formula::Comparison { comparison, .. } = test else { continue };
                let (Expression::Control(control), Some(cut)) =
                    (&comparison.left, comparison.right.as_constant())
                else {
                    continue;
                };
                let values = self.values(&comparison.left, &case);
                let (below, above) = values.split_at(values.partition_point(|&it| it < cut));
                let gap = gaps.entry((*control, Real::new(cut))).or_insert([cut; 2]);
                *gap = [
                    below.last().map_or(gap[0], |it| it.min(gap[0])),
                    above.first().map_or(gap[1], |it| it.max(gap[1])),
                ];
            }
        }
        let outside = |((control, _), [low, high]): ((usize, Real), [f64; 2])| {
            let side = |(relation, end)| bound(Expression::Control(control), relation, end);
            Formula::Join {
                all: false,
                parts: [(Relation::AtMost, low), (Relation::AtLeast, high)].map(side).into(),
            }
        };
        gaps.into_iter().map(outside).collect()
    }

    /// The conditions that held wherever the skill `worked`, though so often not where `tests` would have allowed it, or
    /// where it was `idle`, that chance is no explanation.
    fn avoided(&self, [worked, idle]: [&Rows; 2], tests: &[Formula], scope: &Scope) -> Vec<Formula> {
        let (types, tests) = (self.types(worked), Formula::all(tests.to_vec()));
        let steps =
            self.log.traces.iter().flat_map(|trace| (0..trace.calls.len()).map(move |step| (trace, step)));
        let openings = sample(steps, 4 * OPENINGS[0]).into_iter().flat_map(|(trace, step)| {
            let bindings = sample(self.bindings(&types, &tests, (trace, &trace.scenes[step])), OPENINGS[1]);
            bindings.into_iter().map(move |binding| Try { trace, step, binding })
        });
        let all = sample(openings, OPENINGS[0] * OPENINGS[1]);
        let table = Tries { log: self.log, all, variables: self.variables };
        let mut open = table.rows(|_| true);
        let features = [self.further_features(worked, scope), table.further_features(&open, scope)].concat();
        let signed = features.into_iter().flat_map(|it| [it.negated(), it]).chain(self.ranges(worked, scope));
        let signed: Vec<_> = signed.filter(|it| !has_control(it)).collect();
        let clauses = self.clauses(worked, &table, scope);
        let price = ((signed.len() + clauses.0) as f64 + 1.0).ln() + MARGIN;
        let held = signed.into_iter().filter(|it| self.always_has(it, worked)).chain(clauses.1);
        let mut idle = self.satisfying(&Formula::all([typing(&types), vec![tests]].concat()), idle);
        let held: Vec<_> =
            held.map(|it| (table.satisfying(&it, &open), self.satisfying(&it, &idle), it)).collect();

        let episodes = BTreeSet::from_iter(self.among(worked).map(|it| it.trace.episode)).len();
        let (tries, mut found) =
            (count(worked).min(MOST_TRIES[0] * episodes).min(MOST_TRIES[1]) as f64, Vec::new());
        loop {
            let evidence = |(openings, idling, formula): &(Rows, Rows, Formula)| {
                let share = (openings.intersection_count(&open) as f64 + 1.0) / (count(&open) as f64 + 1.0);
                let left = idling.intersection_count(&idle);
                let tested = if left < count(&idle) {
                    self.noise().gain([count(worked), left], [0, count(&idle) - left])
                } else {
                    0.0
                };
                let intricacy = formula.atoms().len() + 2 * usize::from(has_constant(formula));
                tested.max(0.0) - tries * share.ln() - intricacy as f64 / 2.0
            };
            let best = held.iter().rev().map(|it| (evidence(it), it)).max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, (openings, idling, formula))) = best.filter(|it| it.0 > price) else { return found };
            // Where a relation always holds both ways, the log does not show which of them counts.
            let symbols =
                |formula: &Formula| BTreeSet::from_iter(formula.atoms().into_iter().map(|it| it.0.symbol));
            let mut forms = BTreeSet::new();
            let twins = held.iter().filter(|it| {
                it.0 == *openings
                    && symbols(&it.2) == symbols(formula)
                    && has_constant(&it.2) == has_constant(formula)
            });
            let twins = twins.filter(|it| {
                it.2.atoms().len() == formula.atoms().len() && forms.insert(BTreeSet::from_iter(it.2.atoms()))
            });
            found.extend(twins.map(|it| it.2.clone()));
            open &= openings;
            idle &= idling;
        }
    }

    /// How many pairs of literals vary among the `openings`, and the disjunction of each pair of which one always held where the skill
    /// `worked`.
    fn clauses(&self, worked: &Rows, openings: &Tries, scope: &Scope) -> (usize, Vec<Formula>) {
        let open = openings.rows(|_| true);
        let features = openings
            .features(&open, scope)
            .into_iter()
            .filter(|it| it.is_plain || matches!(it.formula, Formula::Equal { .. }));
        let columns = openings.columns(features.collect(), &open).into_iter().take(MOST_LITERALS);
        let literals = columns.flat_map(|it| [it.feature.formula.negated(), it.feature.formula]);
        let literals: Vec<_> = literals
            .map(|it| (less(worked, &self.satisfying(&it, worked)), it))
            .filter(|it| !it.0.is_clear())
            .collect();
        let pairs = literals
            .iter()
            .enumerate()
            .flat_map(|(place, one)| literals[..place].iter().map(move |other| [other, one]));
        let held = pairs.filter(|[one, other]| {
            self.phantoms().explains(one.0.intersection_count(&other.0), count(worked))
        });
        (
            literals.len().pow(2) / 2,
            held.map(|pair| Formula::Join { all: false, parts: pair.map(|it| it.1.clone()).into() })
                .collect(),
        )
    }

    /// The range of each control, and each other number that bounds it closely.
    fn control_bounds(&self, worked: &Rows, scope: &Scope) -> Vec<Formula> {
        let mut bounds: Vec<_> = self.ranges(worked, scope).into_iter().filter(has_control).collect();
        let numbers = self.numbers(worked, scope);
        for control in numbers.iter().filter(|it| it.has_control()) {
            let range = self.values(control, worked);
            let slack = TIGHT * (range[range.len() - 1] - range[0]);
            for number in numbers.iter().filter(|it| !it.has_control()) {
                let gap = Expression::apply(Operation::Subtract, vec![number.clone(), control.clone()]);
                let gaps = self.values(&gap, worked);
                let ends = [(Relation::AtMost, gaps[0]), (Relation::AtLeast, -gaps[gaps.len() - 1])];
                let tight = ends.into_iter().filter(|it| (0.0..=slack).contains(&it.1));
                bounds.extend(tight.map(|it| compare(control.clone(), it.0, number.clone())));
            }
        }
        bounds
    }
}
