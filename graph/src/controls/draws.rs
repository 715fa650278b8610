//! The subgoals with control values that a task has met, each under one number.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::expression::Real;

static TABLES: AtomicU64 = AtomicU64::new(0);

#[derive(PartialEq)]
pub(crate) struct Draw {
    /// The number of its skill and arguments among the ground subgoals.
    pub subgoal: u32,
    pub control: SmallVec<[f64; 3]>,
}

impl Draw {
    fn digest(&self) -> u64 {
        let hash_in = |digest: u64, &value: &f64| FxBuildHasher.hash_one((digest, Real::new(value)));
        self.control.iter().fold(u64::from(self.subgoal), hash_in)
    }
}

/// The numbers depend on the order in which threads come, so nothing but equality may be read from them.
pub(crate) struct Draws {
    list: boxcar::Vec<Draw>,
    numbers: Mutex<HashTable<u32>>,
    identity: u64,
}

impl Default for Draws {
    fn default() -> Self {
        let identity = TABLES.fetch_add(1, Ordering::Relaxed);
        Self { list: boxcar::Vec::new(), numbers: Mutex::default(), identity }
    }
}

impl Draws {
    /// Roughly what one draw takes.
    pub const BYTES: usize = size_of::<Draw>() + 16;

    pub fn add(&self, subgoal: u32, control: &[f64]) -> u32 {
        let draw = Draw { subgoal, control: control.iter().map(|&value| Real::new(value).get()).collect() };
        let mut numbers = self.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = numbers.entry(draw.digest(), |&it| *self.get(it) == draw, |&it| self.get(it).digest());
        *entry.or_insert_with(|| self.list.push(draw) as u32).get()
    }

    pub fn get(&self, number: u32) -> &Draw {
        &self.list[number as usize]
    }

    pub fn len(&self) -> usize {
        self.list.count()
    }

    /// A number that no other table has.
    pub fn identity(&self) -> u64 {
        self.identity
    }
}
