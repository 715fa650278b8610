//! The stages of a training, in order.

use std::collections::VecDeque;

use rand::Rng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;
use subgoal_engine::Strategy;
use subgoal_graph::Skills;

use super::expert_iteration::{Lessons, self_play};
use super::fit::{Fit, Set, Stage};
use super::hazards::Learned;
use super::label::label;
use super::logged::Logged;
use super::replay::Replay;
use super::targets::{Targets, lean, remind, targets};
use crate::model::Prediction;
use crate::{Error, Progress};

/// The peak learning rates, from fresh weights and from trained ones.
const FRESH_RATE: f64 = 4e-3;
const TRAINED_RATE: f64 = 2e-3;

/// The rounds of playing and training, and how many of the last give the lessons.
const ROUNDS: usize = 8;
const REMEMBERED_ROUNDS: usize = 4;

/// The share of played episodes that start where a logged episode did. The others start from any logged state.
const FROM_THE_START: f64 = 0.8;

pub(super) struct Course<'a> {
    pub fit: Fit,
    pub replay: Replay,
    pub logged: Logged,
    /// What the model that is trained on said of each node.
    pub earlier: Option<Vec<Prediction>>,
    /// The hazards, if the risk is learned.
    pub learned: Option<Learned>,
    pub expectile: f32,
    pub strategy: Option<Strategy>,
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

fn logged_targets(
    replay: &Replay,
    predictions: Option<&[Prediction]>,
    earlier: Option<&[Prediction]>,
    expectile: f32,
) -> Vec<Targets> {
    let mut targets = targets(replay, predictions);
    lean(&mut targets, predictions, expectile);
    earlier.into_iter().for_each(|earlier| remind(&mut targets, earlier));
    targets
}

impl Course<'_> {
    /// Fits the log as it stands.
    pub fn learn_log(&mut self, name: &'static str, steps: usize) -> Result<(), Error> {
        self.logged.prefer(&self.replay, &self.fit.layout);
        let peak_rate = if self.earlier.is_some() { TRAINED_RATE } else { FRESH_RATE };
        self.fit.run(Stage { name, round: 0, steps, peak_rate, progress: self.progress }, |latest| {
            let predictions = latest.map(|model| self.logged.predict(model)).transpose()?;
            let targets =
                logged_targets(&self.replay, predictions.as_deref(), self.earlier.as_deref(), self.expectile);
            Ok(vec![self.logged.set(targets)])
        })
    }

    /// Gives the network the share in the risk that it has earned on held-out tries, if it is on trial.
    pub fn judge_network(&mut self) -> Result<(), Error> {
        // An expectile is no rate, and is not meant to pass.
        if let Some(learned) =
            self.learned.as_ref().filter(|_| self.fit.learns_survival && self.expectile == 0.5)
        {
            let predictions = self.logged.predict(&self.fit.model()?)?;
            self.fit.share_risk(learned.earned_share(&self.logged.held_out, &predictions));
        }
        Ok(())
    }

    /// For skills with no controls: bounds the logged states by search, and fits those bounds.
    pub fn learn_by_bounds(&mut self, mut steps: usize, budget: u64, seed: u64) -> Result<(), Error> {
        if self.fit.learns_survival {
            self.learn_log("trying the network", steps / 2)?;
            self.judge_network()?;
            if self.fit.learns_survival || self.earlier.is_some() {
                steps -= steps / 2;
            } else {
                self.fit.start_afresh(seed)?;
            }
        }
        let risk = self.learned.as_ref().map(|_| self.fit.model()).transpose()?;
        label(&mut self.replay, risk.as_ref(), budget, self.progress)?;
        self.learn_log("training", steps)
    }

    /// For skills with controls: plays, fits what the search found there, and so on. The log then teaches only the
    /// risk.
    pub fn learn_by_expert_iteration(
        &mut self,
        skills: &Skills,
        mut steps: usize,
        budget: u64,
    ) -> Result<(), Error> {
        if self.earlier.is_none() {
            self.learn_log("learning the log", steps / 3)?;
            self.judge_network()?;
            steps -= steps / 3;
        }
        self.logged.prefer_nothing();
        let Self { fit, replay, logged, progress, .. } = self;
        let taught: Vec<usize> = (0..replay.nodes.len()).filter(|&node| logged.is_taught(node)).collect();
        let firsts: Vec<usize> =
            replay.episodes.iter().map(|it| it[0].node).filter(|&it| logged.is_taught(it)).collect();
        let start = |rng: &mut Pcg64Mcg| {
            let nodes = if rng.random_bool(FROM_THE_START) && !firsts.is_empty() { &firsts } else { &taught };
            let node = &replay.nodes[nodes.choose(rng).copied().unwrap_or(0)];
            replay.tasks[node.task].scene(&node.state)
        };
        let mut risks = logged_targets(replay, None, self.earlier.as_deref(), self.expectile);
        risks.iter_mut().for_each(Targets::keep_only_risk);

        let mut rounds: VecDeque<Lessons> = VecDeque::new();
        for round in 0..ROUNDS {
            let model = fit.model()?;
            rounds.truncate(REMEMBERED_ROUNDS - 1);
            rounds.push_front(self_play(
                skills,
                &model,
                self.strategy,
                &start,
                budget.div_ceil(ROUNDS as u64),
                &mut fit.rng,
                *progress,
            )?);
            let learns_survival = fit.learns_survival;
            let steps = steps * (round + 1) / ROUNDS - steps * round / ROUNDS;
            fit.run(
                Stage { name: "training", round, steps, peak_rate: TRAINED_RATE, progress: *progress },
                |_| {
                    let played: Set =
                        rounds.iter().flatten().map(|(lesson, targets)| (lesson, targets.clone())).collect();
                    let needs_log = learns_survival || played.is_empty();
                    Ok(vec![played, if needs_log { logged.set(risks.clone()) } else { Vec::new() }])
                },
            )?;
        }
        Ok(())
    }
}
