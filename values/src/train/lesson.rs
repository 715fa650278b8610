//! One state as training shows it to the network.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use subgoal_graph::{State, SubgoalId, Task};

use crate::network::{Candidates, Frame, Layout, States};

/// A control counts as having slid to a tight value if it is within this share of its range of one.
const NEAR_TIGHT: f64 = 0.12;

/// A gap counts as at least this share of the range, so that a flush place has a logarithm.
const LEAST_GAP: f64 = 1e-3;

pub(super) struct Lesson {
    pub states: States,
    /// Tells it from other states.
    pub digest: u64,
    pub candidates: Candidates,
    /// `[enabled subgoals, arguments]`: the rows of terms that each sums.
    pub terms: Vec<u32>,
    /// The subgoal that the first stage and the learned sampler should favour.
    pub preferred: Option<Preferred>,
}

pub(super) struct Preferred {
    /// Its place among the enabled subgoals.
    pub place: usize,
    pub controls: Vec<PreferredControl>,
}

pub(super) struct PreferredControl {
    pub share: f32,
    /// If it is near a tight value, the logarithm of that gap over the usual one.
    pub log_gap: Option<f32>,
}

impl Lesson {
    /// `common` is the frame of the task.
    pub fn new(layout: &Layout, task: &Task, common: &Frame, state: &State, subgoals: &[SubgoalId]) -> Self {
        let frame = layout.encode_state(task, common, state);
        let terms =
            task.enabled(state).into_iter().flat_map(|subgoal| layout.terms(task.subgoal_atom(subgoal)));
        Self {
            candidates: layout.encode_candidates(task, &frame, state, subgoals),
            digest: frame
                .rows
                .objects
                .iter()
                .fold(0, |digest, it| FxBuildHasher.hash_one((digest, it.to_bits()))),
            states: frame.rows,
            terms: terms.map(|row| row as u32).collect(),
            preferred: None,
        }
    }

    pub fn prefer(&mut self, layout: &Layout, task: &Task, state: &State, subgoal: SubgoalId) {
        let Ok(place) = task.enabled(state).binary_search(&task.without_control(subgoal)) else { return };
        let slack = task.slack(state, &[subgoal]).remove(0);
        let control = |(slack, usual): (&subgoal_graph::Slack, f64)| {
            let gap = slack.room[0].min(slack.room[1]).max(LEAST_GAP * slack.range);
            let log_gap = (gap < NEAR_TIGHT * slack.range).then(|| (gap.ln() - usual) as f32);
            PreferredControl { share: slack.share as f32, log_gap }
        };
        let controls =
            slack.iter().zip(layout.usual_log_gaps(task.subgoal_atom(subgoal).symbol)).map(control);
        self.preferred = Some(Preferred { place, controls: controls.collect() });
    }
}
