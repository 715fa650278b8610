//! Grounding: from skills and a scene to numbered facts and subgoals.

mod frame;
mod instantiate;
mod join;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub(crate) use frame::Frame;
use instantiate::Instantiator;

use crate::condition::Condition;
use crate::effect::Effect;
use crate::{Error, Loading};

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
    /// Every changeable fact that can come to hold, in sorted order. Any state made of these has all its
    /// applicable subgoals in `subgoals`.
    pub facts: Facts,
    pub subgoals: Vec<Subgoal>,
    pub goal: Condition,
    pub always: Condition,
}

pub(crate) fn ground(frame: &Frame, initial: &[Tuple], loading: &Loading) -> Result<Ground, Error> {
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
    Ok(Ground { facts, subgoals, goal, always })
}
