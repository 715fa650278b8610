use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use subgoal_engine::Status;

/// A set of a task's facts. Small ones need no allocation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bits(SmallVec<[u64; 2]>);

impl Bits {
    pub fn new(size: usize) -> Self {
        Self(SmallVec::from_elem(0, size.div_ceil(64)))
    }

    pub fn get(&self, index: u32) -> bool {
        self.0[index as usize / 64] >> (index % 64) & 1 == 1
    }

    pub fn set(&mut self, index: u32, value: bool) {
        let word = &mut self.0[index as usize / 64];
        *word = *word & !(1 << (index % 64)) | u64::from(value) << (index % 64);
    }

    pub fn intersect(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
    }

    pub fn is_within(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(word, other)| word & !other == 0)
    }

    pub fn ones(&self) -> impl Iterator<Item = u32> {
        self.ones_where(self, |word, _| word)
    }

    /// The members of the set that `combine` makes from the words of two sets.
    pub fn ones_where(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> impl Iterator<Item = u32> {
        self.0.iter().zip(&other.0).zip(0..).flat_map(move |((&word, &other), place)| {
            let rest = |&word: &u64| Some(word & word.wrapping_sub(1)).filter(|&rest| rest != 0);
            let first = Some(combine(word, other)).filter(|&word| word != 0);
            std::iter::successors(first, rest).map(move |word| 64 * place + word.trailing_zeros())
        })
    }

    pub fn heap_bytes(&self) -> usize {
        const ALLOCATOR_HEADER: usize = 16;
        if self.0.spilled() { 8 * self.0.capacity() + ALLOCATOR_HEADER } else { 0 }
    }
}

/// The changeable facts that hold in a scene. It means something only to the task that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    pub(crate) bits: Bits,
    /// It follows from the bits.
    pub(crate) status: Status,
}

impl Hash for State {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.bits.hash(hasher);
    }
}
