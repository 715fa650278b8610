//! The abstract states of a projection, and their values by value iteration.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::beliefs::Arrival;
use super::project::{AbstractState, Change, Projection, Truth};
use super::resource::{Price, Use};
use super::{Hazards, WORK_PER_PROJECTION, Work};
use crate::expression::Revision;

/// Differences below this are rounding.
pub(super) const ROUNDING: f64 = 1e-12;

/// One way in which a change may end, short of a failure.
#[derive(Clone, Default)]
pub(super) struct Ending {
    adds: u128,
    deletes: u128,
    revisions: Vec<Revision>,
    uses: Vec<Use>,
}

impl Ending {
    pub fn arrival(self, before: &AbstractState) -> Arrival {
        let mut after = before.clone();
        after.facts = after.facts & !self.deletes | self.adds;
        self.revisions.iter().for_each(|revision| revision.apply(&mut after.numbers));
        (after, self.uses)
    }
}

/// The results of the charged chances. Each has its probability, and the endings among which the robot has its pick. With
/// none it is a failure.
pub(super) type Lottery<T> = SmallVec<[(f64, SmallVec<[T; 1]>); 2]>;

struct Target {
    state: usize,
    uses: Vec<Use>,
}

struct Move {
    action: usize,
    /// A result that changes nothing is left out, as the robot would try again.
    results: Lottery<Target>,
}

pub(super) struct Model {
    /// The first is the one that it was explored from.
    pub states: Vec<AbstractState>,
    /// For each, the probability that stopping there may win.
    goal_chances: Vec<f64>,
    moves: Vec<Vec<Move>>,
}

/// What comes of doing two independent things.
fn both(first: &Lottery<Ending>, second: &Lottery<Ending>, work: &mut Work) -> Option<Lottery<Ending>> {
    let mut lottery = Lottery::new();
    for ((one, early), (other, late)) in first.iter().flat_map(|a| second.iter().map(move |b| (a, b))) {
        work.spend(1 + early.len() * late.len())?;
        let pairs = early.iter().flat_map(|a| late.iter().map(move |b| (a, b)));
        let joined = pairs.map(|(a, b)| Ending {
            adds: a.adds | b.adds,
            deletes: a.deletes | b.deletes,
            revisions: [&a.revisions[..], &b.revisions].concat(),
            uses: [&a.uses[..], &b.uses].concat(),
        });
        lottery.push((one * other, joined.collect()));
    }
    // Many chances of failing would otherwise double the results with each.
    let failed: f64 = lottery.iter().filter(|result| result.1.is_empty()).map(|result| result.0).sum();
    lottery.retain(|result| !result.1.is_empty());
    lottery.extend((failed > 0.0).then(|| (failed, SmallVec::new())));
    Some(lottery)
}

/// The parts come in the order of a ground effect's, since updates of one number do not commute.
pub(super) fn unfold(change: &Change, state: &AbstractState, work: &mut Work) -> Option<Lottery<Ending>> {
    work.spend(1 + change.conditional.len())?;
    if change.is_fatal {
        return Some(smallvec![(1.0, SmallVec::new())]);
    }
    let revisions = change.updates.iter().map(|update| update.revision(&state.numbers, &[])).collect();
    let sure = Ending { adds: change.adds, deletes: change.deletes, revisions, uses: change.uses.clone() };
    let mut lottery: Lottery<Ending> = smallvec![(1.0, smallvec![sure])];
    for (test, inner) in &change.conditional {
        let truth = test.truth(state);
        if truth == Truth::Yes || truth == Truth::Maybe && inner.may_move() {
            let mut own = unfold(inner, state, work)?;
            if truth == Truth::Maybe {
                own.iter_mut().for_each(|result| result.1.push(Ending::default()));
            }
            lottery = both(&lottery, &own, work)?;
        }
    }
    for chance in &change.chances {
        let mut own = Lottery::new();
        for (probability, inner) in &chance.branches {
            let results = unfold(inner, state, work)?.into_iter();
            own.extend(results.map(|(within, endings)| (probability.get() * within, endings)));
        }
        if !chance.is_charged {
            own = smallvec![(1.0, own.into_iter().flat_map(|result| result.1).collect())];
        }
        lottery = both(&lottery, &own, work)?;
    }
    Some(lottery)
}

impl Model {
    /// All that `start` leads to. It goes on past the abstract goal, since the task may have to.
    pub fn explore(projection: &Projection, start: AbstractState, work: &mut Work) -> Option<Self> {
        let mut places = FxHashMap::from_iter([(start.clone(), 0)]);
        let mut model = Self { states: vec![start], goal_chances: Vec::new(), moves: Vec::new() };
        while let Some(state) = model.states.get(model.moves.len()).cloned() {
            work.spend(1 + projection.actions.len())?;
            let (here, has_failed) = (model.moves.len(), state.chance(&projection.always) == 0.0);
            let (mut moves, is_revealed) = (Vec::new(), projection.reveals && state.belief.is_some());
            for (place, action) in
                projection.actions.iter().enumerate().take(if is_revealed { 1 } else { usize::MAX })
            {
                let mut target = |(after, uses): Arrival| {
                    let state = *places.entry(after).or_insert_with_key(|after| {
                        model.states.push(after.clone());
                        model.states.len() - 1
                    });
                    Target { state, uses }
                };
                let mut results: Lottery<Target> = if is_revealed || projection.is_doubtful(action) {
                    let mut lottery = if is_revealed {
                        state.revealed()
                    } else {
                        projection.filter(action, &state, work)?
                    };
                    let failed = 1.0 - lottery.iter().map(|result| result.0).sum::<f64>();
                    lottery.extend((failed > ROUNDING).then(|| (failed, SmallVec::new())));
                    lottery
                        .into_iter()
                        .map(|(chance, all)| (chance, all.into_iter().map(&mut target).collect()))
                        .collect()
                } else if has_failed || action.precondition.truth(&state) == Truth::No {
                    continue;
                } else {
                    let mut arrive = |ending: Ending| target(ending.arrival(&state));
                    let lottery = unfold(&action.change, &state, work)?.into_iter();
                    lottery
                        .map(|(chance, all)| (chance, all.into_iter().map(&mut arrive).collect()))
                        .collect()
                };
                results.retain(|(chance, targets)| {
                    *chance > 0.0
                        && !matches!(&targets[..], [only] if only.state == here && only.uses.is_empty())
                });
                let total: f64 = results.iter().map(|result| result.0).sum();
                results.iter_mut().for_each(|result| result.0 /= total);
                work.spend(16 * results.len())?;
                moves.extend((!results.is_empty()).then_some(Move { action: place, results }));
            }
            model.goal_chances.push(if has_failed { 0.0 } else { state.chance(&projection.goal) });
            model.moves.push(moves);
        }
        Some(model)
    }

    /// The value of each state, with one resource at a `price` or all free. Values rise from 0, so they bound nothing until
    /// they stand still. A model that is too slow to get there has none.
    pub fn values(&self, price: Option<Price>) -> Option<Vec<f64>> {
        let mut values = self.goal_chances.clone();
        let (mut work, mut has_risen) = (Work(10 * WORK_PER_PROJECTION), true);
        while std::mem::take(&mut has_risen) {
            for (state, moves) in self.moves.iter().enumerate().rev() {
                work.spend(1 + moves.len())?;
                let expected = |one: &Move| -> f64 {
                    one.results.iter().map(|(chance, targets)| chance * best(targets, &values, price)).sum()
                };
                let value = moves.iter().map(expected).fold(0.0, f64::max).min(1.0);
                if value > values[state] {
                    values[state] = value;
                    has_risen = true;
                }
            }
        }
        Some(values)
    }

    /// For each state.
    pub fn hazards(&self, prices: &[Price]) -> Option<Vec<Hazards>> {
        let (free, used) = (self.values(None)?, self.least_uses());
        let mut rows: Vec<Hazards> = free.iter().map(|value| smallvec![-value.ln()]).collect();
        for &price in prices {
            let own = if used.contains_key(&price.resource) { &self.values(Some(price))? } else { &free };
            // A value that has underflowed would pass for a dead end.
            let hazard = |value: f64, free: f64| {
                if free > 0.0 { -value.max(f64::MIN_POSITIVE).ln() } else { f64::INFINITY }
            };
            rows.iter_mut()
                .zip(own.iter().zip(&free))
                .for_each(|(row, (&value, &free))| row.push(hazard(value, free)));
        }
        Some(rows)
    }

    /// The resources that it uses, each with the least amount that is used at once.
    pub fn least_uses(&self) -> BTreeMap<usize, f64> {
        let mut least = BTreeMap::new();
        let targets = self.moves.iter().flatten().flat_map(|one| &one.results).flat_map(|result| &result.1);
        for Use { resource, amount } in targets.flat_map(|target| &target.uses) {
            let known = least.entry(*resource).or_insert(amount.get());
            *known = amount.get().min(*known);
        }
        least
    }

    /// The actions whose luckiest result is worth more than some state that they are taken in. The `values` would be the
    /// same if only these had their chances charged.
    pub fn gambles<'a>(
        &'a self,
        values: &'a [f64],
        price: Option<Price>,
    ) -> impl Iterator<Item = usize> + 'a {
        self.moves.iter().zip(values).flat_map(move |(moves, value)| {
            let is_lucky =
                move |result: &(f64, SmallVec<_>)| best(&result.1, values, price) > value * (1.0 + ROUNDING);
            moves.iter().filter(move |one| one.results.iter().any(is_lucky)).map(|one| one.action)
        })
    }
}

fn best(targets: &[Target], values: &[f64], price: Option<Price>) -> f64 {
    let value = |target: &Target| match price.filter(|_| !target.uses.is_empty()) {
        Some(price) => values[target.state] * (-price.of(&target.uses)).exp(),
        None => values[target.state],
    };
    targets.iter().map(value).fold(0.0, f64::max)
}
