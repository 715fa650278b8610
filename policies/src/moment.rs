//! Demonstrations as training reads them.

use rand::Rng;
use rand::seq::SliceRandom;

use crate::Demonstration;
use crate::demonstration::Frame;

/// One demonstration in this many is held out.
const HOLD_OUT: usize = 20;

/// A step of a demonstration, with those before and after it.
#[derive(Clone, Copy)]
pub(crate) struct Moment<'a> {
    pub frames: &'a [Frame],
    pub at: usize,
}

impl<'a> Moment<'a> {
    fn all(demonstrations: &[&'a Demonstration]) -> Vec<Self> {
        demonstrations
            .iter()
            .flat_map(|it| (0..it.frames.len()).map(|at| Self { frames: &it.frames, at }))
            .collect()
    }

    /// Past the end of a demonstration, its last action repeats.
    pub fn actions(self, horizon: usize) -> impl Iterator<Item = &'a [f32]> {
        (self.at..self.at + horizon).map(move |at| &self.frames[at.min(self.frames.len() - 1)].action[..])
    }

    /// The steps to learn from, and those of the demonstrations that are held out.
    pub fn split(demonstrations: &'a [Demonstration], rng: &mut impl Rng) -> [Vec<Self>; 2] {
        let mut shuffled: Vec<_> = demonstrations.iter().filter(|it| !it.is_empty()).collect();
        shuffled.shuffle(rng);
        let (held_out, lessons) = shuffled.split_at(shuffled.len() / HOLD_OUT);
        [lessons, held_out].map(Self::all)
    }

    pub fn frame(self) -> &'a Frame {
        &self.frames[self.at]
    }
}
