//! How much of a chunk to run before drawing the next.
//!
//! A chunk's later actions are guesses at where the robot will be by then. Small errors in a motion are made up for by the next
//! chunk. An error in the moment of a switch, such as a gripper's closing, is not: the fingers close beside the object, and the rest
//! of the chunk lifts nothing. So a switch is taken only from the start of a chunk.

use serde::{Deserialize, Serialize};

use crate::Chunk;
use crate::demonstration::Frame;

/// The fewest actions that are run from a chunk. With fewer, each draw may take another of the ways that were demonstrated.
const FEWEST: usize = 2;

/// How much further off than a fresh action an old one may be, on average. In the networks' units, this is a tenth of its size.
const STALENESS: f32 = 0.05;

/// A number of an action is a switch if it is in the middle half of its range for at most this share of the steps.
const IN_BETWEEN: f32 = 0.05;

/// A number of an action that is either high or low, such as a gripper's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    pub axis: usize,
    /// Half way from low to high.
    level: f32,
}

impl Switch {
    /// Those among the actions of `frames`, which are all equally wide.
    pub fn all(frames: &[&Frame]) -> Vec<Self> {
        let of = |axis: usize| {
            let numbers = frames.iter().map(|frame| frame.action[axis]);
            let (low, high) = (numbers.clone().reduce(f32::min)?, numbers.clone().reduce(f32::max)?);
            let level = low.midpoint(high);
            let in_between = numbers.filter(|number| (number - level).abs() <= (high - low) / 4.0).count();
            (in_between as f32 <= IN_BETWEEN * frames.len() as f32).then_some(Self { axis, level })
        };
        (0..frames.first().map_or(0, |first| first.action.len())).filter_map(of).collect()
    }

    fn is_high(self, action: &[f32]) -> bool {
        action.get(self.axis).is_some_and(|&number| number > self.level)
    }
}

/// How far a policy's chunks can be trusted, as its training found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    actions: usize,
    switches: Vec<Switch>,
}

impl Trust {
    /// `staleness` says for each place in a chunk how much further off its action is than that of a fresh chunk.
    pub(crate) fn new(staleness: &[f32], switches: Vec<Switch>) -> Self {
        let actions = staleness.iter().position(|&excess| excess > STALENESS);
        Self { actions: actions.unwrap_or(staleness.len()).max(FEWEST).min(staleness.len()), switches }
    }

    /// The actions to run from a chunk.
    pub fn actions(&self) -> usize {
        self.actions
    }

    /// The places in an action of the numbers that are switches.
    pub fn switches(&self) -> impl Iterator<Item = usize> {
        self.switches.iter().map(|switch| switch.axis)
    }

    /// A number that tells it from another of the same policy.
    pub fn fingerprint(&self) -> u64 {
        self.switches().fold(self.actions as u64, |sum, axis| sum.rotate_left(11) ^ (axis as u64 + 1))
    }

    /// The places in `chunk` after `start` at which a switch is thrown, counted from there.
    fn throws(&self, chunk: &Chunk, start: usize) -> impl Iterator<Item = usize> {
        let is_thrown =
            |pair: &[Vec<f32>]| self.switches.iter().any(|it| it.is_high(&pair[0]) != it.is_high(&pair[1]));
        (1..).zip(chunk.actions.windows(2).skip(start)).filter(move |it| is_thrown(it.1)).map(|it| it.0)
    }
}

/// The places in a chunk at which the next may be asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    /// As far as it can be trusted.
    pub trusted: usize,
    /// Short of its next switch, which holds even where a whole chunk is wanted.
    pub most: usize,
}

impl Span {
    pub const WHOLE: Self = Self { trusted: usize::MAX, most: usize::MAX };
}

/// The way to a switch, over the chunks of one try.
#[derive(Clone, Debug, Default)]
pub(crate) struct Approach {
    /// The fewest steps to it that a chunk has foreseen, and when that was.
    nearest: Option<(usize, usize)>,
}

impl Approach {
    /// The span of a chunk that runs from its place `start` on, `now` steps into the try. Its next `delay` actions run in any case.
    pub fn span(&mut self, trust: &Trust, chunk: &Chunk, start: usize, delay: usize, now: usize) -> Span {
        let mut span = Span { trusted: start.saturating_add(trust.actions.max(1)), most: usize::MAX };
        for away in trust.throws(chunk, start + delay) {
            let (nearest, since) = self.nearest.filter(|it| it.0 <= away).unwrap_or((away, now));
            // A demonstrator that pauses before a switch leaves the policy unsure of the moment, and it would put that off for ever.
            if away <= FEWEST || now - since > 2 * away {
                (self.nearest, span.trusted) = (None, span.trusted.max(start + away + 1));
            } else {
                self.nearest = Some((nearest, since));
                return Span { most: start + (away / 2).max(FEWEST), ..span };
            }
        }
        self.nearest = None;
        span
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn closing_at(place: usize) -> Chunk {
        Chunk::new((0..64).map(|step| vec![0.3, if step < place { 1.0 } else { -1.0 }]).collect())
    }

    fn trust(actions: usize) -> Trust {
        Trust { actions, switches: vec![Switch { axis: 1, level: 0.0 }] }
    }

    /// The steps of the try at which chunks are drawn, until one closes the gripper. `place` says where a chunk drawn at a step does.
    fn draws(trust: &Trust, place: impl Fn(usize) -> usize) -> Vec<usize> {
        let (mut approach, mut steps) = (Approach::default(), vec![0]);
        loop {
            let now = steps[steps.len() - 1];
            let span = approach.span(trust, &closing_at(place(now)), 0, 0, now);
            if span.trusted.min(span.most) > place(now) {
                return steps;
            }
            steps.push(now + span.trusted.min(span.most));
        }
    }

    #[test]
    fn a_switch_is_thrown_only_by_a_fresh_chunk() {
        assert_eq!(draws(&trust(64), |now| 40 - now), [0, 20, 30, 35, 37, 39]);
        assert_eq!(draws(&trust(8), |now| 20 - now), [0, 8, 14, 17, 19]);
    }

    #[test]
    fn a_switch_that_comes_no_nearer_is_thrown_in_the_end() {
        assert_eq!(draws(&trust(2), |_| 5), [0, 2, 4, 6, 8, 10, 12]);
    }
}
