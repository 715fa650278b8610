use std::fmt;

use serde::Serialize;

use super::SkillRisk;
use super::replay::{Next, Replay};
use crate::hazard::FEWEST_TRIES;
use crate::model::Prediction;
use crate::{End, Episode};

/// A model's error on held-out data, beside that of the best constant guess on the same data.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// How many cases were held out.
    pub count: usize,
    /// The model's error.
    pub error: f64,
    /// The constant's error.
    pub constant_error: f64,
}

impl Score {
    /// The mean absolute error of `(guess, truth)` pairs. The best constant is the median.
    fn absolute(mut pairs: Vec<(f32, f32)>) -> Option<Self> {
        pairs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let median = pairs.get(pairs.len() / 2)?.1;
        Some(Self::new(&pairs, median, f32::abs))
    }

    /// The mean squared error, or Brier score. The best constant is the mean.
    fn squared(pairs: Vec<(f32, f32)>) -> Option<Self> {
        let mean = pairs.iter().map(|pair| pair.1).sum::<f32>() / pairs.len() as f32;
        (!pairs.is_empty()).then(|| Self::new(&pairs, mean, |error| error * error))
    }

    fn new(pairs: &[(f32, f32)], constant: f32, size: fn(f32) -> f32) -> Self {
        let mean = |guess: &dyn Fn(f32) -> f32| {
            pairs.iter().map(|&(own, truth)| f64::from(size(guess(own) - truth))).sum::<f64>()
                / pairs.len() as f64
        };
        Self { count: pairs.len(), error: mean(&|own| own), constant_error: mean(&|_| constant) }
    }
}

/// On the held-out states that the search settled.
pub(super) fn value_score(replay: &Replay, held_out: &[usize], predictions: &[Prediction]) -> Option<Score> {
    let pair = |&node: &usize| Some((predictions[node].value, replay.nodes[node].known.exact()?));
    Score::absolute(held_out.iter().filter_map(pair).collect())
}

/// What training saw, and how the model does on what it did not see.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Episodes that reached the goal.
    pub successes: usize,
    /// Episodes that ended in a failure or a dead end.
    pub failures: usize,
    /// Episodes that were cut off.
    pub cutoffs: usize,
    /// Distinct states.
    pub states: usize,
    /// States whose value the search settled, to within 0.01.
    pub settled: usize,
    /// Whether the model learned risk that the skills do not state.
    pub learned_risk: bool,
    /// Whether whole scenes were held out. With few scenes, single states are.
    pub held_out_scenes: bool,
    /// The mean absolute error of the value, on held-out states that the search settled. There is none with learned
    /// risk, where what the search settles rests on the model itself.
    pub value: Option<Score>,
    /// The Brier score of a subgoal's value against how its episode ended, on held-out moves. The value is that of best
    /// play, so it scores badly on a careless log.
    pub returns: Option<Score>,
    /// If risk was learned: the Brier score of the probability of failing, on held-out tries. The constant is each skill's
    /// base rate in the other tries, and the model is never worse.
    pub failure: Option<Score>,
    /// If risk was learned: whether as many held-out tries failed as it predicted. Otherwise no answer is `calibrated`.
    pub calibrated: Option<bool>,
    /// What it learned of each skill's risk.
    pub skills: Vec<SkillRisk>,
    /// The share that the network has in that risk, beside the rules.
    pub network_share: f32,
    /// What the log shows of the skills that is no contradiction, nor an idle try or a failure.
    pub findings: Vec<String>,
}

impl Report {
    pub(super) fn new(episodes: &[Episode], replay: &Replay, learned_risk: bool) -> Self {
        let ending = |ends: &[End]| episodes.iter().filter(|episode| ends.contains(&episode.end)).count();
        Self {
            successes: ending(&[End::Goal]),
            failures: ending(&[End::Failure, End::DeadEnd]),
            cutoffs: ending(&[End::Cutoff]),
            states: replay.nodes.len(),
            settled: replay.nodes.iter().filter(|node| node.known.exact().is_some()).count(),
            learned_risk,
            held_out_scenes: replay.holds_out_scenes(),
            value: None,
            returns: None,
            failure: None,
            calibrated: None,
            skills: Vec::new(),
            network_share: 0.0,
            findings: Vec::new(),
        }
    }

    pub(super) fn scored(mut self, replay: &Replay, held_out: &[usize], predictions: &[Prediction]) -> Self {
        let mut returns = Vec::new();
        for episode in &replay.episodes {
            let ending = match episode.last().map(|step| step.next) {
                Some(Next::Won) => Some(1.0),
                Some(Next::Lost) => Some(0.0),
                _ => None,
            };
            for step in episode.iter().filter(|step| held_out.binary_search(&step.node).is_ok()) {
                let guess = predictions[step.node].candidates[step.candidate];
                returns.extend(ending.map(|ending| (guess.value, ending)));
            }
        }
        self.value = value_score(replay, held_out, predictions).filter(|_| !self.learned_risk);
        self.returns = Score::squared(returns).filter(|_| self.value.is_none());
        self
    }
}

/// More episodes are worth playing while the chance of a logged one is in doubt by more than this.
const NOTABLE_DOUBT: f64 = 0.03;

impl Report {
    fn write_skills(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for SkillRisk { skill, tries, failed, idle, causes, doubt } in &self.skills {
            if *tries == 0 {
                writeln!(out, "  `{skill}` was never tried, so its risk is a cautious guess.")?;
                continue;
            }
            let idle =
                if *idle > 0 { format!(", and did not go as stated in {idle} more") } else { String::new() };
            let (rate, doubt) = (100.0 * *failed as f64 / *tries as f64, 100.0 * doubt);
            writeln!(
                out,
                "  `{skill}` failed in {failed} of {tries} tries ({rate:.1}%){idle}. A try's risk is known to within {doubt:.1} points."
            )?;
            match causes.is_empty() {
                true if *failed > 0 => {
                    writeln!(out, "    The log shows no one thing that its risk depends on.")?
                }
                _ => causes.iter().try_for_each(|cause| writeln!(out, "    It fails more where {cause}."))?,
            }
        }
        if self.network_share > 0.0 {
            writeln!(
                out,
                "  The network knows more than such rules, and has {:.0}% of the say.",
                100.0 * self.network_share
            )?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        let doubts = self.skills.iter().map(|it| it.doubt * it.tries as f64);
        let doubt = doubts.sum::<f64>() / (self.successes + self.failures + self.cutoffs) as f64;
        let (points, unit) = match (100.0 * doubt).min(50.0).ceil() {
            ..=1.0 => (1.0, "point"),
            points => (points, "points"),
        };
        let off = format!("an episode like those logged may be off by {points} {unit}");
        if self.skills.iter().map(|it| it.tries).sum::<usize>() < FEWEST_TRIES {
            format!(
                "More episodes would help: it takes {FEWEST_TRIES} tries to begin to show what a risk depends on."
            )
        } else if doubt > NOTABLE_DOUBT || self.calibrated == Some(false) {
            format!(
                "More episodes would help: the chance of {off}. Four times as many would about halve that."
            )
        } else {
            format!("More episodes would change little, except on longer tasks: the chance of {off}.")
        }
    }
}

/// What was learned, in plain words.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { successes, failures, cutoffs, states, settled, .. } = self;
        writeln!(out, "Episodes: {successes} reached the goal, {failures} failed, {cutoffs} were cut off.")?;
        writeln!(out, "States: {states}, of which the search settled {settled}.")?;
        writeln!(
            out,
            "Risk: {}.",
            if self.learned_risk { "learned from the log" } else { "as the skills state it" }
        )?;
        self.write_skills(out)?;
        let scores = [
            ("value, mean absolute error", "best constant", self.value),
            ("logged returns, Brier score", "best constant", self.returns.filter(|_| !self.learned_risk)),
            ("failure of a subgoal, Brier score", "base rates", self.failure),
        ];
        out.write_str(match (scores.iter().any(|it| it.2.is_some()), self.held_out_scenes) {
            (false, _) => "Held out: nothing, as there are too few states.",
            (true, true) => "On held-out scenes:",
            (true, false) if self.learned_risk => "On held-out episodes:",
            (true, false) => "On held-out states of the training scenes:",
        })?;
        for (what, baseline, score) in scores {
            if let Some(Score { count, error, constant_error }) = score {
                write!(out, "\n  {what}: {error:.4} ({baseline} {constant_error:.4}, {count} cases)")?;
            }
        }
        match self.calibrated {
            Some(true) => write!(out, "\nAs many of those tries failed as it predicted.\n{}", self.advice()),
            Some(false) => write!(
                out,
                "\nThose tries do not bear its risks out, so no answer will be `calibrated`.\n{}",
                self.advice()
            ),
            None => Ok(()),
        }
    }
}
