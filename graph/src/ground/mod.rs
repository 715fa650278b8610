//! Grounding: from skills and a scene to numbered facts and subgoals.

mod exclusion;
mod frame;
mod instantiate;
mod join;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use frame::Frame;
use instantiate::Instantiator;

use crate::condition::Condition;
use crate::effect::Effect;
use crate::state::Bits;
use crate::{Error, Loading};

/// With fewer subgoals, looking for those that exclude themselves costs more than it saves.
const WORTH_PRUNING: usize = 4096;

/// A predicate or skill followed by its arguments, all by number.
pub(crate) type Tuple = SmallVec<[u32; 6]>;

/// Facts, numbered in the order first seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub list: Vec<Tuple>,
    numbers: FxHashMap<Tuple, u32>,
}

impl Facts {
    pub fn add(&mut self, fact: Tuple) {
        if !self.numbers.contains_key(&fact) {
            self.numbers.insert(fact.clone(), self.list.len() as u32);
            self.list.push(fact);
        }
    }

    pub fn get(&self, fact: &[u32]) -> Option<u32> {
        self.numbers.get(fact).copied()
    }
}

pub(crate) struct Subgoal {
    /// The skill and its arguments.
    pub call: Tuple,
    pub precondition: Condition,
    pub effect: Effect,
}

pub(crate) struct Ground {
    /// Every changeable fact that can come to hold, in sorted order.
    pub facts: Facts,
    /// In the sorted order of their calls.
    pub subgoals: Vec<Subgoal>,
    pub goal: Condition,
    pub always: Condition,
    pub exclusions: Vec<exclusion::Pairs>,
}

impl Ground {
    /// The state in which `facts` hold, if `subgoals` has all that is applicable from there on.
    pub fn bits(&self, facts: &[Tuple]) -> Option<Bits> {
        let mut bits = Bits::new(self.facts.list.len());
        for fact in facts {
            bits.set(self.facts.get(fact)?, true);
        }
        self.exclusions.iter().all(|pairs| pairs.cover(&bits)).then_some(bits)
    }
}

/// The ground task, and its start.
pub(crate) fn ground(frame: &Frame, initial: &[Tuple], loading: &Loading) -> Result<(Ground, Bits), Error> {
    let (mut reached, mut calls) = join::reachable(frame, initial, loading)?;
    // Sorted, the numbering does not depend on the order in which the scene lists its facts.
    reached.sort_unstable();
    calls.sort_unstable();
    let mut facts = Facts::default();
    reached.into_iter().for_each(|fact| facts.add(fact));

    let mut instantiator = Instantiator::new(frame, Some(&facts), loading);
    let mut subgoals = Vec::with_capacity(calls.len());
    for call in calls {
        let skill = &frame.skills.0.skills[call[0] as usize];
        instantiator.bind(&call[1..], &skill.place);
        if let Some(precondition) = instantiator.condition(&skill.precondition)? {
            subgoals.push(Subgoal { precondition, effect: instantiator.effect(&skill.effect)?, call });
        }
    }
    instantiator.bind(&[], &frame.place);
    let goal = instantiator.condition(&frame.goal)?.unwrap_or_else(Condition::never);
    let always = instantiator.condition(&frame.always)?.unwrap_or_else(Condition::never);
    let mut start = Bits::new(facts.list.len());
    initial.iter().filter_map(|fact| facts.get(fact)).for_each(|fact| start.set(fact, true));
    let mut ground = Ground { facts, subgoals, goal, always, exclusions: Vec::new() };
    if ground.subgoals.len() >= WORTH_PRUNING {
        ground.exclusions = exclusion::prune(&mut ground, &start, frame.objects.len(), loading)?;
        if let Some(reason) = exclusion::refute_goal(&ground, &start, frame.objects.len(), loading)? {
            ground.goal = Condition::never();
            ground.exclusions.push(reason);
        }
    }
    Ok((ground, start))
}
