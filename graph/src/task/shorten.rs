//! Makes a plan cheaper without the search's evaluator.
//!
//! Action elimination drops the steps that the rest can do without. A neighbourhood search then looks for a cheaper way
//! through each window of the plan, among the subgoals about that window's objects. Both take each subgoal to have its
//! likeliest outcome, and neither makes a plan riskier.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use subgoal_engine::{Limits, Status};

use super::{SubgoalId, Task};
use crate::expression::Real;
use crate::state::Bits;
use crate::{Error, State};

/// The lengths of the windows, in the order tried, and the most states that the search of one meets.
const WINDOWS: [usize; 5] = [4, 8, 12, 20, 32];
const MOST_STATES: usize = 4096;

/// Where a skill's parameter has no more objects than this, such as hands, a window may use any of them.
const FEW: usize = 3;

/// Work is counted in subgoals looked at. Applying one counts as `STEP`.
const STEP: u64 = 16;

/// Whatever the search has spent, there is this much work for a small task, and this much for any.
const SMALL_TASK_FLOOR: u64 = 8_000_000;
const FLOOR: u64 = 300_000;

/// No step is eliminated from a plan unless that work would do to play it this often.
const FEWEST_REPLAYS: u64 = 8;

/// A task with no more ground subgoals is small.
const SMALL_TASK: usize = 512;

/// Each step costs at least this, so that free steps are not taken for nothing. Costs that differ by less are equal.
const LEAST_COST: f64 = 1e-7;

/// The facts and numbers of a scene, with none dropped. It takes far less time to make than a [`State`].
type Situation = (Bits, Vec<Real>);

#[derive(Clone)]
struct Step {
    subgoal: SubgoalId,
    after: Situation,
    cost: f64,
    /// Minus the logarithm of the probability of `after`, given that something changes.
    hazard: f64,
}

/// What some steps add up to.
#[derive(Clone, Copy, Default)]
struct Toll {
    cost: f64,
    hazard: f64,
}

impl Toll {
    fn of(steps: &[Step]) -> Self {
        steps.iter().fold(Self::default(), Self::plus)
    }

    fn plus(self, step: &Step) -> Self {
        Self { cost: self.cost + step.cost, hazard: self.hazard + step.hazard }
    }

    fn is_no_riskier_than(self, other: Self) -> bool {
        self.hazard <= other.hazard + 1e-12
    }

    fn beats(self, other: Self) -> bool {
        self.cost < other.cost * (1.0 - 1e-12) - LEAST_COST / 2.0 && self.is_no_riskier_than(other)
    }
}

struct Shortener<'a> {
    task: &'a Task,
    limits: &'a Limits,
    start: Situation,
    plan: Vec<Step>,
    work_left: u64,
    /// For the digest of each situation on the plan, the steps after it. A shortcut leaves the later ones right.
    remaining: FxHashMap<u64, usize>,
    /// In a belief: the subgoals of the first plan, and the facts in doubt that none of them needs.
    doubts: Option<(FxHashSet<SubgoalId>, Bits)>,
}

impl Task {
    /// Whether its cheapest policy is worth some milliseconds, however soon the first is found.
    pub(crate) fn is_small(&self) -> bool {
        self.ground.subgoals.len() <= SMALL_TASK
    }

    /// A cheaper plan from `state` than `plan`, which a search has found in so many `expansions`.
    pub(crate) fn shortened(
        &self,
        state: &State,
        plan: &[SubgoalId],
        expansions: u64,
        limits: &Limits,
    ) -> Result<Option<Vec<(State, SubgoalId)>>, Error> {
        let looks = |&it: &SubgoalId| it == SubgoalId::STOP || self.subgoal(it).sensor.is_some();
        if state.is_unsure() && plan.iter().any(looks) {
            return Ok(None);
        }
        let doubts = state.doubts().map(|doubts| {
            let mut others = doubts.unsure.clone();
            let needed = plan.iter().flat_map(|&it| self.ground.facts_read(&self.subgoal(it).precondition));
            needed.for_each(|fact| others.set(fact, false));
            (plan.iter().copied().collect(), others)
        });
        let floor = if self.is_small() { SMALL_TASK_FLOOR } else { FLOOR };
        let (work, replay) = (
            floor.max(expansions.saturating_mul(self.relaxation.size() as u64) / 16),
            STEP * plan.len() as u64,
        );
        let mut shortener = Shortener {
            task: self,
            limits,
            start: (state.bits().clone(), state.numbers().to_vec()),
            plan: Vec::new(),
            doubts,
            work_left: work + 2 * replay,
            remaining: FxHashMap::default(),
        };
        let Some(steps) = shortener.replay(0, plan.iter().copied())? else { return Ok(None) };
        shortener.plan = steps;
        let eliminates = work >= FEWEST_REPLAYS * replay;
        eliminates.then(|| shortener.eliminate()).transpose()?;
        shortener.search_windows()?;
        eliminates.then(|| shortener.eliminate()).transpose()?;
        if shortener.plan.iter().map(|step| &step.subgoal).eq(plan) {
            return Ok(None);
        }

        let (mut steps, mut state) = (Vec::new(), state.clone());
        for Step { subgoal, .. } in shortener.plan {
            let is_usable = state.status() == Status::Open && self.is_applicable(&state, subgoal);
            let next = if is_usable { self.meant_successor(&state, subgoal)? } else { None };
            let Some(next) = next else { return Ok(None) };
            steps.push((std::mem::replace(&mut state, next), subgoal));
        }
        Ok(Some(steps))
    }
}

impl Shortener<'_> {
    fn is_spent(&self) -> bool {
        self.work_left == 0 || self.limits.are_spent()
    }

    fn before(&self, step: usize) -> &Situation {
        step.checked_sub(1).map_or(&self.start, |last| &self.plan[last].after)
    }

    /// Whether `subgoal` is new and hangs on a doubt. It is played in the likeliest world, which does not show that risk.
    fn adds_doubt(&self, subgoal: SubgoalId) -> bool {
        let Some((_, others)) = self.doubts.as_ref().filter(|it| !it.0.contains(&subgoal)) else {
            return false;
        };
        let (own, ground) = (self.task.subgoal(subgoal), &self.task.ground);
        let mut read = ground.facts_read(&own.precondition);
        own.effect
            .visit(&mut |part| part.conditional.iter().for_each(|it| read.extend(ground.facts_read(&it.0))));
        read.into_iter().any(|fact| others.get(fact))
    }

    /// The likeliest outcome of `subgoal` that changes something and does not fail, if it is applicable.
    fn apply(&mut self, (bits, numbers): &Situation, subgoal: SubgoalId) -> Result<Option<Step>, Error> {
        let (task, own) = (self.task, self.task.subgoal(subgoal));
        let setting = task.ground.setting(bits, numbers, task.control(subgoal));
        self.work_left = self.work_left.saturating_sub(1);
        if !own.precondition.holds(bits)
            || own.constraint.as_ref().is_some_and(|it| !it.condition.holds_in(&setting))
        {
            return Ok(None);
        }
        if self.adds_doubt(subgoal) {
            return Ok(None);
        }
        let (mut moved, mut likeliest) = (0.0, None::<(Situation, f64)>);
        for branch in own.effect.typical_branches(&setting, task.skill_place(subgoal))? {
            self.work_left = self.work_left.saturating_sub(STEP + task.ground.rules.list.len() as u64);
            let mut after = branch.apply(&setting);
            if after.0 == *bits && after.1 == *numbers {
                continue;
            }
            moved += branch.probability;
            task.ground.complete(&mut after.0, &after.1, Some(numbers));
            if task.ground.always.holds(&after.0)
                && likeliest.as_ref().is_none_or(|it| it.1 < branch.probability)
            {
                likeliest = Some((after, branch.probability));
            }
        }
        let cost = task.cost_in(&setting, subgoal).unwrap_or(1.0).max(LEAST_COST) / moved;
        Ok(likeliest.map(|(after, probability)| Step {
            subgoal,
            after,
            cost,
            hazard: (moved / probability).ln(),
        }))
    }

    /// Plays those of `subgoals` that are applicable, from before step `from`. Returns their steps if they reach the goal.
    fn replay(
        &mut self,
        from: usize,
        subgoals: impl Iterator<Item = SubgoalId>,
    ) -> Result<Option<Vec<Step>>, Error> {
        let (first, mut steps) = (self.before(from).clone(), Vec::<Step>::new());
        for subgoal in subgoals {
            let Some(step) = self.apply(steps.last().map_or(&first, |last| &last.after), subgoal)? else {
                continue;
            };
            let is_won = self.task.ground.goal.holds(&step.after.0);
            steps.push(step);
            if is_won {
                return Ok(Some(steps));
            }
        }
        Ok(None)
    }

    /// Drops each step, with all that then cannot be done, wherever the rest still reaches the goal. It takes at most half
    /// of the work.
    fn eliminate(&mut self) -> Result<(), Error> {
        let (mut dropped, kept_back) = (0, self.work_left / 2);
        while dropped < self.plan.len() && self.work_left > kept_back && !self.is_spent() {
            let later: Vec<_> = self.plan[dropped + 1..].iter().map(|step| step.subgoal).collect();
            match self.replay(dropped, later.into_iter())? {
                Some(steps) if Toll::of(&steps).beats(Toll::of(&self.plan[dropped..])) => {
                    self.plan.splice(dropped.., steps);
                }
                _ => dropped += 1,
            }
        }
        Ok(())
    }

    fn search_windows(&mut self) -> Result<(), Error> {
        let unrestricted = self.parameters_with_few_objects();
        for length in WINDOWS {
            if self.is_spent() {
                break;
            }
            self.note_situations(0..self.plan.len());
            let mut first = 0;
            while first + 1 < self.plan.len() && !self.is_spent() {
                let end = self.plan.len().min(first + length);
                if !self.search_window(first, end, &unrestricted)? {
                    first = if end == self.plan.len() { end } else { first + length / 4 };
                }
            }
            if length >= self.plan.len() {
                break;
            }
        }
        Ok(())
    }

    fn note_situations(&mut self, steps: std::ops::Range<usize>) {
        let own =
            steps.map(|step| (FxBuildHasher.hash_one(&self.plan[step].after), self.plan.len() - step - 1));
        self.remaining.extend(own);
    }

    /// The steps that the plan takes to `situation`, if it gets there after step `first`.
    fn steps_to(&self, situation: &Situation, first: usize) -> Option<usize> {
        let steps = self.plan.len().checked_sub(*self.remaining.get(&FxBuildHasher.hash_one(situation))?)?;
        (steps > first && self.plan[steps - 1].after == *situation).then_some(steps)
    }

    /// Each skill's parameters that take only a few objects, as the skill and the place.
    fn parameters_with_few_objects(&self) -> FxHashSet<(u32, usize)> {
        let mut few = FxHashSet::default();
        for own in self.task.ground.subgoals.chunk_by(|a, b| a.call[0] == b.call[0]) {
            for place in 1..own[0].call.len() {
                let mut objects = FxHashSet::default();
                let is_few = own.iter().all(|subgoal| {
                    objects.insert(subgoal.call[place]);
                    objects.len() <= FEW
                });
                few.extend(is_few.then_some((own[0].call[0], place)));
            }
        }
        few
    }

    /// Searches from before step `first` for a cheaper way to a later situation of the plan, or to the goal. It takes the
    /// first that it finds, and returns whether there was one.
    fn search_window(
        &mut self,
        first: usize,
        end: usize,
        unrestricted: &FxHashSet<(u32, usize)>,
    ) -> Result<bool, Error> {
        let (task, most) = (self.task, Toll::of(&self.plan[first..end]));
        let steps = self.plan[first..end].iter();
        let objects: FxHashSet<u32> =
            steps.flat_map(|step| &task.subgoal(step.subgoal).call[1..]).copied().collect();
        let is_near = |&subgoal: &SubgoalId| {
            let call = &task.subgoal(subgoal).call;
            (1..call.len())
                .all(|place| objects.contains(&call[place]) || unrestricted.contains(&(call[0], place)))
        };
        self.work_left = self.work_left.saturating_sub(STEP * (end - first) as u64);

        // Each entry is a step, the entry before it, and the toll so far.
        let mut entries: Vec<(Step, Option<usize>, Toll)> = Vec::new();
        let mut best = FxHashMap::from_iter([(self.before(first).clone(), Toll::default())]);
        let mut queue = BinaryHeap::from([Reverse((0, None))]);
        while let Some(Reverse((_, entry))) = queue.pop() {
            let (here, toll) = match entry.map(|entry: usize| &entries[entry]) {
                Some((step, _, toll)) => (step.after.clone(), *toll),
                None => (self.before(first).clone(), Toll::default()),
            };
            let rejoins = if task.ground.goal.holds(&here.0) {
                Some(self.plan.len())
            } else {
                self.steps_to(&here, first)
            };
            if let Some(rejoins) = rejoins.filter(|&rejoins| toll.beats(Toll::of(&self.plan[first..rejoins])))
            {
                let way = std::iter::successors(entry, |&entry| entries[entry].1);
                let steps: Vec<Step> = way.map(|entry| entries[entry].0.clone()).collect();
                let shortcut = first..first + steps.len();
                self.plan.splice(first..rejoins, steps.into_iter().rev());
                self.note_situations(shortcut);
                return Ok(true);
            }
            if entries.len() >= MOST_STATES || self.is_spent() {
                break;
            }
            let mut enabled = task.enabled_in(&here.0);
            self.work_left = self.work_left.saturating_sub(STEP + 2 * enabled.len() as u64);
            enabled.retain(|subgoal| is_near(subgoal) && task.subgoal(*subgoal).constraint.is_none());
            for subgoal in enabled {
                let Some(step) = self.apply(&here, subgoal)? else { continue };
                let toll = toll.plus(&step);
                let is_new = |known: &Toll| toll.cost < known.cost || !known.is_no_riskier_than(toll);
                if toll.beats(most) && best.get(&step.after).is_none_or(is_new) {
                    best.insert(step.after.clone(), toll);
                    queue.push(Reverse((toll.cost.to_bits(), Some(entries.len()))));
                    entries.push((step, entry, toll));
                }
            }
        }
        Ok(false)
    }
}
