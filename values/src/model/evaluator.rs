//! A model as the search's evaluator.

use std::ops::Deref;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use subgoal_engine::{BoxError, Evaluation, Evaluator, Leaf};
use subgoal_graph::{State, SubgoalId, Task, with_stops};

use super::Model;
use super::pass::Pass;
use super::shortlist::Shortlist;
use crate::Error;
use crate::network::{Candidates, Frame, States, Terms};

/// On the processor a batch is cut into pieces of about this many objects. A piece fits the cache, and is
/// one thread's job.
const PIECE_OBJECTS: usize = 96;

type TaskLeaf = Leaf<State, SubgoalId>;

/// A [`Model`] set up for one task. It is the search's evaluator.
#[derive(Clone, Debug)]
pub struct Network<T> {
    model: Model,
    task: T,
    frame: Frame,
    /// Whether the scene lacks a number that the model was trained on.
    lacks_numbers: bool,
    feature_time: Duration,
}

impl<T: Deref<Target = Task>> Network<T> {
    pub(super) fn new(model: Model, task: T) -> Self {
        Self {
            frame: model.layout().encode_task(&task),
            lacks_numbers: !model.lacking(&task).is_empty(),
            model,
            task,
            feature_time: Duration::ZERO,
        }
    }
}

impl Model {
    /// With stated risk, training sees only the facts that still matter. Whatever else needs the other facts, the
    /// network must not be shown them.
    pub(super) fn shown(&self, task: &Task, state: &State) -> State {
        if self.learned_risk() { state.clone() } else { task.essentials(state) }
    }

    /// `work` for each number below `count`. A GPU takes a batch in one piece, so the threads share its features.
    fn for_each_leaf<R: Send>(&self, count: usize, work: impl Fn(usize) -> R + Sync + Send) -> Vec<R> {
        if self.device().is_cpu() {
            (0..count).map(work).collect()
        } else {
            (0..count).into_par_iter().map(work).collect()
        }
    }

    /// A shortlist for each leaf that has more subgoals than the full head reads.
    fn shortlists(
        &self,
        task: &Task,
        leaves: &[TaskLeaf],
        frames: &[(State, Frame)],
        pass: &Pass,
    ) -> Result<Vec<Option<Shortlist>>, Error> {
        let is_long = |leaf: &TaskLeaf| leaf.subgoals.len() > self.shortlist_length(leaf);
        let terms = if leaves.iter().any(is_long) { pass.terms()? } else { Vec::new() };
        let each = task.object_count().max(1) * self.layout().slots() * Terms::of(self.layout()).width();
        Ok(self.for_each_leaf(leaves.len(), |at| {
            is_long(&leaves[at])
                .then(|| self.shortlist(task, &frames[at].1, &leaves[at], &terms[at * each..]))
        }))
    }

    /// The evaluations of `leaves`, and the time that went into their features.
    fn evaluate(
        &self,
        task: &Task,
        common: &Frame,
        leaves: &[TaskLeaf],
    ) -> Result<(Vec<Evaluation>, Duration), Error> {
        let (layout, started) = (self.layout(), Instant::now());
        let frames = self.for_each_leaf(leaves.len(), |at| {
            let state = self.shown(task, &leaves[at].state);
            let frame = layout.encode_state(task, common, &state);
            (state, frame)
        });
        let states = States::joined(frames.iter().map(|(_, frame)| &frame.rows));
        let mut encoding = started.elapsed();

        let pass = Pass::new(self, states)?;
        let shortlists = self.shortlists(task, leaves, &frames, &pass)?;

        let started = Instant::now();
        let candidates = Candidates::joined(&self.for_each_leaf(leaves.len(), |at| {
            let (listed, (state, frame)) =
                (shortlists[at].as_ref().map(|it| it.subgoals(&leaves[at])), &frames[at]);
            layout.encode_candidates(task, frame, state, listed.as_ref().unwrap_or(&leaves[at].subgoals))
        }));
        encoding += started.elapsed();

        let mut evaluations = Vec::with_capacity(leaves.len());
        for (at, mut prediction) in self.predict_from(pass, candidates)?.into_iter().enumerate() {
            if let Some(factor) = self.manifest().calibration_scale {
                prediction.scale_hazards(factor);
            }
            if let Some(shortlist) = &shortlists[at] {
                prediction.candidates = shortlist.complete(&prediction.candidates);
            }
            let drawn =
                layout.controls > 0 && leaves[at].subgoals.iter().any(|&it| !task.control(it).is_empty());
            let mut evaluation = prediction.evaluation(self.learned_risk(), drawn);
            evaluation.calibrated = !frames[at].1.is_far && !self.manifest().only_ranks;
            // Nothing has shown that the trunk's share of the risk is true of a belief.
            evaluation.calibrated &=
                !(leaves[at].state.is_unsure() && self.learned_risk() && self.network_share() > 0.0);
            evaluations.push(evaluation);
        }
        Ok((evaluations, encoding))
    }
}

impl<T: Deref<Target = Task>> Network<T> {
    /// The evaluations of leaves whose subgoals are all skills', and the time that went into their features.
    fn evaluate_skills(&self, leaves: &[TaskLeaf]) -> Result<(Vec<Evaluation>, Duration), Error> {
        let (model, task, frame, started) = (&self.model, &*self.task, &self.frame, Instant::now());
        let timed = |leaves: &[TaskLeaf]| {
            let started = Instant::now();
            model
                .evaluate(task, frame, leaves)
                .map(|(evaluations, encoding)| (evaluations, encoding, started.elapsed()))
        };
        let count = if model.device().is_cpu() {
            (leaves.len() * task.object_count()).div_ceil(PIECE_OBJECTS)
        } else {
            1
        };
        let length = leaves.len().div_ceil(count.max(1)).max(1);
        let pieces: Vec<_> = if leaves.len() > length {
            leaves.par_chunks(length).with_max_len(1).map(timed).collect::<Result<_, Error>>()?
        } else {
            leaves.chunks(length).map(timed).collect::<Result<_, Error>>()?
        };
        // Threads build features while others run the network, so the wall time is split by their shares.
        let encoding: Duration = pieces.iter().map(|piece| piece.1).sum();
        let all: Duration = pieces.iter().map(|piece| piece.2).sum();
        let feature_time = started.elapsed().mul_f64(encoding.as_secs_f64() / all.as_secs_f64().max(1e-9));

        let mut evaluations: Vec<_> = pieces.into_iter().flat_map(|piece| piece.0).collect();
        evaluations.iter_mut().for_each(|evaluation| evaluation.calibrated &= !self.lacks_numbers);
        Ok((evaluations, feature_time))
    }
}

impl<T: Deref<Target = Task>> Evaluator<State, SubgoalId> for Network<T> {
    fn evaluate(&mut self, leaves: &[TaskLeaf]) -> Result<Vec<Evaluation>, BoxError> {
        let mut feature_time = Duration::ZERO;
        let evaluations = with_stops(&self.task, leaves, |leaves| {
            let evaluations;
            (evaluations, feature_time) = self.evaluate_skills(leaves)?;
            Ok(evaluations)
        });
        self.feature_time = feature_time;
        evaluations
    }

    fn feature_time(&self) -> Duration {
        self.feature_time
    }
}
