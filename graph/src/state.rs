use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;
use subgoal_engine::Status;

use crate::Scene;
use crate::belief::{Belief, Doubts};
use crate::expression::Real;

const ALLOCATOR_HEADER: usize = 16;

/// A state with more bytes of facts than this is shared, and not copied.
const MOST_COPIED: usize = 256;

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
        if self.0.spilled() { 8 * self.0.capacity() + ALLOCATOR_HEADER } else { 0 }
    }
}

/// What can change in a scene: its changeable facts and numbers, and what is believed of hidden ones. It means something only to the task that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State(Form);

/// A task with few facts and no numbers, doubts or simulator has only the first form, which is no larger for the second.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Facts { bits: Bits, status: Status },
    Full(Arc<Full>),
}

#[derive(Debug, PartialEq, Eq)]
struct Full {
    bits: Bits,
    status: Status,
    numbers: Box<[Real]>,
    more: Option<Box<More>>,
}

#[derive(Debug, PartialEq, Eq)]
enum More {
    Scene(KeptScene),
    Doubts(Doubts),
}

/// A simulator may read what no skill does, so its states keep their whole scenes.
#[derive(Debug)]
struct KeptScene {
    scene: Box<Scene>,
    digest: u64,
}

impl PartialEq for KeptScene {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Eq for KeptScene {}

impl State {
    pub(crate) fn new(bits: Bits, numbers: Vec<Real>, status: Status) -> Self {
        if numbers.is_empty() && size_of_val(&*bits.0) <= MOST_COPIED {
            return Self(Form::Facts { bits, status });
        }
        Self(Form::Full(Arc::new(Full { bits, status, numbers: numbers.into(), more: None })))
    }

    /// The state of a belief. One with no doubt is a plain state.
    pub(crate) fn believing(Belief { bits, numbers, doubts, .. }: Belief, status: Status) -> Self {
        if doubts.factors.is_empty() {
            return Self::new(bits, numbers, status);
        }
        let more = Some(Box::new(More::Doubts(doubts)));
        Self(Form::Full(Arc::new(Full { bits, status, numbers: numbers.into(), more })))
    }

    /// The same state, which keeps the `scene` that it was read from.
    pub(crate) fn keeping(&self, scene: Scene) -> Self {
        let more = Some(Box::new(More::Scene(KeptScene { digest: scene.digest(), scene: Box::new(scene) })));
        let (bits, numbers) = (self.bits().clone(), self.numbers().into());
        Self(Form::Full(Arc::new(Full { bits, status: self.status(), numbers, more })))
    }

    /// The facts that hold, derived ones included, and then the comparisons that do.
    #[inline]
    pub(crate) fn bits(&self) -> &Bits {
        match &self.0 {
            Form::Facts { bits, .. } => bits,
            Form::Full(full) => &full.bits,
        }
    }

    #[inline]
    pub(crate) fn status(&self) -> Status {
        match &self.0 {
            Form::Facts { status, .. } => *status,
            Form::Full(full) => full.status,
        }
    }

    #[inline]
    pub(crate) fn numbers(&self) -> &[Real] {
        match &self.0 {
            Form::Facts { .. } => &[],
            Form::Full(full) => &full.numbers,
        }
    }

    #[inline]
    fn more(&self) -> Option<&More> {
        match &self.0 {
            Form::Facts { .. } => None,
            Form::Full(full) => full.more.as_deref(),
        }
    }

    pub(crate) fn kept_scene(&self) -> Option<&Scene> {
        if let More::Scene(kept) = self.more()? { Some(&kept.scene) } else { None }
    }

    #[inline]
    pub(crate) fn doubts(&self) -> Option<&Doubts> {
        if let More::Doubts(doubts) = self.more()? { Some(doubts) } else { None }
    }

    /// The probability of the likeliest world in its belief.
    pub(crate) fn peak(&self) -> f64 {
        let factors = self.doubts().into_iter().flat_map(|doubts| &doubts.factors);
        factors.map(|factor| factor.rows.iter().map(|row| row.weight).fold(0.0, f64::max)).product()
    }

    /// Whether it is a belief that is unsure of some fact.
    pub fn is_unsure(&self) -> bool {
        self.doubts().is_some()
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Facts { bits, .. } => bits.heap_bytes(),
            Form::Full(full) => {
                let own = size_of::<Full>() + size_of_val(&*full.numbers) + 3 * ALLOCATOR_HEADER;
                let doubts =
                    self.doubts().map_or(0, |it| size_of::<More>() + it.heap_bytes() + 2 * ALLOCATOR_HEADER);
                own + full.bits.heap_bytes() + self.kept_scene().map_or(doubts, Scene::rough_bytes)
            }
        }
    }
}

impl Hash for State {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.bits().hash(hasher);
        if let Form::Full(full) = &self.0 {
            full.numbers.hash(hasher);
            match full.more.as_deref() {
                Some(More::Doubts(doubts)) => doubts.factors.hash(hasher),
                Some(More::Scene(kept)) => Some(kept.digest).hash(hasher),
                None => None::<u64>.hash(hasher),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_form_takes_no_room_in_a_state_of_facts() {
        assert_eq!(size_of::<Option<State>>(), size_of::<(Bits, Status)>());
    }
}
