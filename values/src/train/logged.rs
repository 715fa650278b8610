//! The log's states as lessons, less those that are held out.

use rand::Rng;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::fit::Set;
use super::lesson::Lesson;
use super::replay::{Next, Node, Replay};
use super::targets::Targets;
use crate::model::Prediction;
use crate::network::{Candidates, Layout, States};
use crate::{Error, Model};

/// One case in this many is held out. With this many scenes or more, the cases are scenes.
const HOLD_OUT: usize = 10;
const ENOUGH_SCENES: usize = 50;

/// The objects that one call of the network reads.
const PIECE_OBJECTS: usize = 96;

impl Replay {
    /// Whether whole scenes are held out, and not single states.
    pub(super) fn holds_out_scenes(&self) -> bool {
        let mut digests: Vec<u64> =
            self.nodes[..self.logged_nodes].iter().map(|it| self.digests[it.task]).collect();
        digests.sort_unstable();
        digests.dedup();
        digests.len() >= ENOUGH_SCENES
    }

    /// Whether a task's scene is held out, where scenes are. That follows from the scene alone, so a model that is
    /// trained on with a longer log has still seen none of them.
    pub(super) fn is_spared(&self, task: usize) -> bool {
        self.digests[task].is_multiple_of(HOLD_OUT as u64)
    }
}

pub(super) struct Logged {
    /// One for each of the replay's nodes.
    lessons: Vec<Lesson>,
    /// The nodes that are kept out of training, in order. None is a practice state.
    pub held_out: Vec<usize>,
}

impl Logged {
    pub fn new(replay: &Replay, layout: &Layout, rng: &mut impl Rng) -> Self {
        let frames: Vec<_> = replay.tasks.par_iter().map(|task| layout.encode_task(task)).collect();
        let encode = |node: &Node| {
            Lesson::new(layout, &replay.tasks[node.task], &frames[node.task], &node.state, &node.subgoals)
        };
        let mut held_out: Vec<usize> = (0..replay.logged_nodes).collect();
        if replay.holds_out_scenes() {
            held_out.retain(|&node| replay.is_spared(replay.nodes[node].task));
        } else {
            // In a tiny task no state stands in for another, so none can be spared.
            held_out.shuffle(rng);
            held_out.truncate(if held_out.len() < 10 * HOLD_OUT { 0 } else { held_out.len() / HOLD_OUT });
            held_out.sort_unstable();
        }
        Self { lessons: replay.nodes.par_iter().map(encode).collect(), held_out }
    }

    /// Has each lesson prefer the search's choice, or where there is none a logged move that was not lost.
    pub fn prefer(&mut self, replay: &Replay, layout: &Layout) {
        let mut preferred: Vec<_> = replay.nodes.iter().map(|node| node.best).collect();
        for step in replay.moves().filter(|step| !matches!(step.next, Next::Lost)) {
            preferred[step.node].get_or_insert(replay.nodes[step.node].subgoals[step.candidate]);
        }
        self.lessons.par_iter_mut().zip(&replay.nodes).zip(preferred).for_each(
            |((lesson, node), subgoal)| {
                subgoal
                    .into_iter()
                    .for_each(|it| lesson.prefer(layout, &replay.tasks[node.task], &node.state, it));
            },
        );
    }

    pub fn prefer_nothing(&mut self) {
        self.lessons.iter_mut().for_each(|lesson| lesson.preferred = None);
    }

    pub fn is_taught(&self, node: usize) -> bool {
        self.held_out.binary_search(&node).is_err() && !self.lessons[node].candidates.owners.is_empty()
    }

    /// The lessons to train on, given the `targets` of every node.
    pub fn set(&self, targets: Vec<Targets>) -> Set<'_> {
        self.lessons
            .iter()
            .zip(targets)
            .enumerate()
            .filter(|(node, _)| self.is_taught(*node))
            .map(|it| it.1)
            .collect()
    }

    /// The model's opinion of every node. One with no subgoal is worth nothing.
    pub fn predict(&self, model: &Model) -> Result<Vec<Prediction>, Error> {
        let objects =
            self.lessons.iter().map(|it| it.states.owners.len()).sum::<usize>() / self.lessons.len();
        let predict = |piece: &[Lesson]| {
            let candidates = Candidates::joined(piece.iter().map(|it| &it.candidates));
            if candidates.owners.is_empty() {
                return Ok(vec![Prediction::default(); piece.len()]);
            }
            model.predict(States::joined(piece.iter().map(|it| &it.states)), candidates)
        };
        let pieces: Vec<_> = self
            .lessons
            .par_chunks((PIECE_OBJECTS / objects).max(1))
            .map(predict)
            .collect::<Result<_, _>>()?;
        Ok(pieces.into_iter().flatten().collect())
    }
}
