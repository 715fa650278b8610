//! A task as seen through some of its facts and numbers. Whatever is unseen may be as suits the robot.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Work;
use super::resource::{Resources, Use};
use crate::belief::Factor;
use crate::condition::{Condition, Literal};
use crate::effect::Effect;
use crate::expression::{Comparison, Expression, Input, Real, Update};
use crate::ground::{Ground, Sensor};
use crate::state::Bits;

/// A subgoal is split into cases on this many unseen facts at most.
const MOST_CASES: usize = 4;

/// Derived facts are followed through this many rules. One that lies deeper is unseen.
const DEEPEST_RULE: usize = 4;

/// Tells a ground chance from all others.
pub(super) type ChanceId = usize;

pub(super) fn chance_id(branches: &[(f64, Effect)]) -> ChanceId {
    branches.as_ptr().addr()
}

/// The basic facts and the numbers that are seen, each in rising order.
#[derive(Clone, PartialEq)]
pub(super) struct Pattern {
    pub facts: Vec<u32>,
    pub numbers: Vec<u32>,
    /// The bits of the hidden facts among them. No other pattern has those.
    pub hidden: u128,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct AbstractState {
    pub facts: u128,
    pub numbers: SmallVec<[Real; 1]>,
    /// Where the hidden facts are in doubt, their distribution by their places in the pattern. `facts` then lacks them.
    pub belief: Option<Arc<Factor>>,
}

impl Pattern {
    /// Returns nothing if there are more facts than an abstract state holds.
    pub fn new(facts: &BTreeSet<u32>, numbers: &BTreeSet<u32>, hidden: &BTreeSet<u32>) -> Option<Self> {
        let list = |set: &BTreeSet<u32>| set.iter().copied().collect();
        (facts.len() <= u128::BITS as usize).then(|| Self {
            facts: list(facts),
            numbers: list(numbers),
            hidden: facts.iter().rev().fold(0, |all, fact| all << 1 | u128::from(hidden.contains(fact))),
        })
    }

    pub fn abstracted(&self, bits: &Bits, numbers: &[Real]) -> AbstractState {
        AbstractState {
            facts: self.facts.iter().rev().fold(0, |seen, &fact| seen << 1 | u128::from(bits.get(fact))),
            numbers: self.numbers.iter().map(|&number| numbers[number as usize]).collect(),
            belief: None,
        }
    }

    pub fn bit(&self, fact: u32) -> Option<u128> {
        self.facts.binary_search(&fact).ok().map(|place| 1 << place)
    }

    pub fn place(&self, number: u32) -> Option<u32> {
        self.numbers.binary_search(&number).ok().map(|place| place as u32)
    }

    /// The same expression over an abstract state's numbers. It is undefined if it reads any other, or a control.
    fn localised(&self, expression: &Expression) -> Expression {
        let undefined = || Expression::Constant(Real::UNDEFINED);
        expression.substitute(&|input| match input {
            Input::Number(&number) => self.place(number).map_or(undefined(), Expression::Number),
            Input::Control(_) => undefined(),
        })
    }
}

/// Kleene's three truth values, in the order that makes `and` a minimum and `or` a maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Truth {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

/// A condition on an abstract state.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Test {
    Fixed(Truth),
    Fact { bit: u128, positive: bool },
    Comparison { comparison: Box<Comparison>, positive: bool },
    Join { all: bool, parts: Vec<Test> },
}

impl Test {
    fn join(all: bool, mut parts: Vec<Self>) -> Self {
        let (neutral, decisive) = (Self::Fixed(all.into()), Self::Fixed((!all).into()));
        if parts.contains(&decisive) {
            return decisive;
        }
        let has_doubt = parts.contains(&Self::Fixed(Truth::Maybe));
        parts.retain(|part| !matches!(part, Self::Fixed(_)));
        parts.extend(has_doubt.then_some(Self::Fixed(Truth::Maybe)));
        if parts.len() > 1 { Self::Join { all, parts } } else { parts.pop().unwrap_or(neutral) }
    }

    pub fn truth(&self, state: &AbstractState) -> Truth {
        match self {
            Self::Fixed(truth) => *truth,
            Self::Fact { bit, positive } => ((state.facts & bit != 0) == *positive).into(),
            Self::Comparison { comparison, positive } => {
                (comparison.holds(&state.numbers, &[]) == *positive).into()
            }
            Self::Join { all, parts } => {
                let truths = parts.iter().map(|part| part.truth(state));
                if *all { truths.min() } else { truths.max() }.unwrap_or((*all).into())
            }
        }
    }
}

/// An effect on an abstract state.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Change {
    pub adds: u128,
    pub deletes: u128,
    pub updates: Vec<Update>,
    pub is_fatal: bool,
    pub uses: Vec<Use>,
    pub conditional: Vec<(Test, Change)>,
    pub chances: Vec<Chance>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Chance {
    /// If it is not charged to this projection, it goes the luckiest way.
    pub is_charged: bool,
    pub branches: Vec<(Real, Change)>,
}

impl Change {
    pub fn has(&self, part: &impl Fn(&Self) -> bool) -> bool {
        part(self)
            || self.conditional.iter().any(|(_, inner)| inner.has(part))
            || self.chances.iter().flat_map(|chance| &chance.branches).any(|(_, inner)| inner.has(part))
    }

    /// Whether it may lead to another abstract state. One that does not can only do harm.
    pub fn may_move(&self) -> bool {
        self.has(&|part| part.adds | part.deletes != 0 || !part.updates.is_empty())
    }

    fn is_risky(&self) -> bool {
        self.has(&|part| part.chances.iter().any(|chance| chance.is_charged))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Action {
    pub precondition: Test,
    pub change: Change,
    /// What it observes of the hidden facts, and how often that reading is right.
    pub sensor: Option<(Test, Real)>,
    /// Whether it may tell of them by what it changes outside the pattern.
    pub leaks: bool,
}

pub(super) struct Projection {
    pub pattern: Pattern,
    /// Subgoals that look alike through the pattern are one action.
    pub actions: Vec<Action>,
    pub goal: Test,
    pub always: Test,
    /// Whether the hidden facts are shown to the robot at once, since its beliefs would be too many.
    pub reveals: bool,
}

/// What is charged to a projection.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Charges {
    /// Each of these chances with those within it.
    pub chances: FxHashSet<ChanceId>,
    /// What these subgoals use of resources.
    pub users: FxHashSet<u32>,
}

pub(super) struct Projector<'a> {
    pub ground: &'a Ground,
    pub fatal: &'a Bits,
    pub resources: &'a Resources,
    pub pattern: &'a Pattern,
    pub charges: &'a Charges,
    pub work: &'a mut Work,
}

/// One case of one subgoal, while it is projected.
#[derive(Default)]
struct Case {
    subgoal: u32,
    /// The unseen literals that hold in this case.
    assumed: Vec<Literal>,
    /// The other unseen literals that its conditional effects read.
    unseen: Vec<Literal>,
    /// One of those that switches a risk together with a move.
    switch: Option<Literal>,
}

impl Projector<'_> {
    /// The projection, and each action's subgoals. `movers` must have every subgoal that can change the pattern.
    pub fn project(&mut self, movers: &BTreeSet<u32>) -> Option<(Projection, Vec<Vec<u32>>)> {
        let (mut places, mut actions, mut sources) =
            (FxHashMap::default(), Vec::new(), Vec::<Vec<u32>>::new());
        for &subgoal in movers {
            let needed = self.ground.subgoals[subgoal as usize].precondition.literals.iter().copied();
            let mut cases = vec![(0, needed.filter(|&literal| self.is_unseen(literal)).collect::<Vec<_>>())];
            while let Some((splits, assumed)) = cases.pop() {
                let mut case = Case { subgoal, assumed, ..Case::default() };
                let action = self.action(&mut case)?;
                if let Some(pivot) = case.pivot().filter(|_| splits < MOST_CASES) {
                    let with = |literal| (splits + 1, [&case.assumed[..], &[literal]].concat());
                    cases.extend([pivot, pivot.negated()].map(with));
                } else if action.change.may_move() || action.sensor.is_some() || action.leaks {
                    let place = *places.entry(action).or_insert_with_key(|action| {
                        actions.push(action.clone());
                        sources.push(Vec::new());
                        actions.len() - 1
                    });
                    sources[place].push(subgoal);
                }
            }
        }
        let goal = self.test(&self.ground.goal, true, 0, &mut Case::default())?;
        let always = self.test(&self.ground.always, true, 0, &mut Case::default())?;
        Some((Projection { pattern: self.pattern.clone(), actions, goal, always, reveals: false }, sources))
    }

    fn is_unseen(&self, literal: Literal) -> bool {
        match self.ground.numeric.comparison(literal.fact()) {
            Some(comparison) => {
                comparison.numbers().iter().any(|&number| self.pattern.place(number).is_none())
            }
            None => self.ground.is_basic(literal.fact()) && self.pattern.bit(literal.fact()).is_none(),
        }
    }

    fn action(&mut self, case: &mut Case) -> Option<Action> {
        let subgoal = &self.ground.subgoals[case.subgoal as usize];
        let precondition = self.test(&subgoal.precondition, true, 0, case)?;
        case.unseen.clear();
        let (change, ground) = (self.change(&subgoal.effect, None, case)?, self.ground);
        let is_own = |it: &&Sensor| ground.basis(it.fact).into_iter().any(|fact| self.pattern.hides(fact));
        let sensor = match subgoal.sensor.as_deref().filter(is_own) {
            Some(it) => Some((
                self.literal(Literal::new(it.fact, true), 0, &mut Case::default())?,
                Real::new(it.accuracy),
            )),
            None => None,
        };
        let leaks = self.pattern.hidden != 0 && self.leaks(&subgoal.effect);
        Some(Action { precondition, change, sensor, leaks })
    }

    /// The test that `condition` holds, or that it fails. It lies within `depth` rules.
    fn test(&mut self, condition: &Condition, holds: bool, depth: usize, case: &mut Case) -> Option<Test> {
        self.work.spend(1 + condition.literals.len())?;
        let mut parts = Vec::new();
        for &literal in &condition.literals {
            parts.push(self.literal(if holds { literal } else { literal.negated() }, depth, case)?);
        }
        for group in &condition.alternatives {
            let members = group.iter().map(|member| self.test(member, holds, depth, case));
            parts.push(Test::join(!holds, members.collect::<Option<_>>()?));
        }
        Some(Test::join(holds, parts))
    }

    fn literal(&mut self, literal: Literal, depth: usize, case: &mut Case) -> Option<Test> {
        let (ground, fact, positive) = (self.ground, literal.fact(), literal.is_positive());
        Some(if literal.as_drawn().is_some() {
            Test::Fixed(Truth::Maybe)
        } else if let Some(bit) = self.pattern.bit(fact) {
            Test::Fact { bit, positive }
        } else if let Some(&assumed) = case.assumed.iter().find(|assumed| assumed.fact() == fact) {
            Test::Fixed((assumed == literal).into())
        } else if self.is_unseen(literal) {
            case.unseen.push(literal);
            Test::Fixed(Truth::Maybe)
        } else if let Some(Comparison { relation, left, right }) = ground.numeric.comparison(fact) {
            let [left, right] = [left, right].map(|side| self.pattern.localised(side));
            Test::Comparison {
                comparison: Box::new(Comparison { relation: *relation, left, right }),
                positive,
            }
        } else if depth < DEEPEST_RULE {
            let bodies =
                ground.rules.of(fact).iter().map(|it| self.test(&it.body, positive, depth + 1, case));
            Test::join(!positive, bodies.collect::<Option<_>>()?)
        } else {
            Test::Fixed(Truth::Maybe)
        })
    }

    /// `outer` says whether the chance around `effect` is charged, if there is one.
    fn change(&mut self, effect: &Effect, outer: Option<bool>, case: &mut Case) -> Option<Change> {
        self.work.spend(1 + effect.literals.len())?;
        let mut change = Change::default();
        for &literal in &effect.literals {
            let side = if literal.is_positive() { &mut change.adds } else { &mut change.deletes };
            *side |= self.pattern.bit(literal.fact()).unwrap_or(0);
            change.is_fatal |= self.fatal.get(literal.0) && !self.may_be_overridden(literal, case.subgoal);
        }
        for update in &effect.updates {
            let amount = || self.pattern.localised(&update.amount);
            let local = |target| Update { target, operation: update.operation, amount: amount() };
            change.updates.extend(self.pattern.place(update.target).map(local));
        }
        if self.charges.users.contains(&case.subgoal) {
            change.uses =
                self.resources.uses(&self.ground.subgoals[case.subgoal as usize], effect, self.pattern);
        }
        for (condition, inner) in &effect.conditional {
            let inner = self.change(inner, outer, case)?;
            if inner != Change::default() {
                let before = case.unseen.len();
                let test = self.test(condition, true, 0, case)?;
                if inner.is_risky() && inner.may_move() {
                    case.switch = case.switch.or(case.unseen.get(before).copied());
                }
                change.conditional.extend((test != Test::Fixed(Truth::No)).then_some((test, inner)));
            }
        }
        for branches in &effect.chances {
            let is_charged = outer.unwrap_or_else(|| self.charges.chances.contains(&chance_id(branches)));
            let mut chance = Chance { is_charged, branches: Vec::new() };
            for (probability, inner) in branches {
                chance.branches.push((Real::new(*probability), self.change(inner, Some(is_charged), case)?));
            }
            let matters =
                |inner: &Change| if is_charged { *inner != Change::default() } else { inner.may_move() };
            if chance.branches.iter().any(|(_, inner)| matters(inner)) {
                change.chances.push(chance);
            }
        }
        Some(change)
    }

    /// A fact that a subgoal both removes and adds ends up true.
    fn may_be_overridden(&self, literal: Literal, subgoal: u32) -> bool {
        let mut is_added = false;
        if !literal.is_positive() {
            let effect = &self.ground.subgoals[subgoal as usize].effect;
            effect.visit(&mut |part| is_added |= part.literals.contains(&literal.negated()));
        }
        is_added
    }
}

impl Case {
    /// An unseen fact to split on, since the robot could otherwise have it both ways: a risk for `wet` and one for `not wet`
    /// would both be escaped.
    fn pivot(&self) -> Option<Literal> {
        let mut unseen = self.unseen.clone();
        unseen.sort_unstable();
        self.switch.or(unseen.windows(2).find(|pair| pair[0].negated() == pair[1]).map(|pair| pair[0]))
    }
}
