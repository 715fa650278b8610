//! How episodes went, one by one and in all.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Calibration, Cause, Difference, Happening, Rate, Run};

/// The causes that a summary lists.
const MOST_CAUSES: usize = 8;

/// How one episode went, as evaluations and studies store it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether it was won.
    pub success: bool,
    /// Why the agent stopped, such as `goal`, `failed` or `no-plan`.
    pub ending: String,
    /// Why it was lost, with letters for the objects and the numbers, so that episodes can be counted by it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The first search's value, where that is meant as a probability.
    pub predicted: Option<f64>,
    /// The subgoals of the first plan.
    #[serde(default)]
    pub planned: usize,
    /// The subgoals tried.
    pub subgoals: usize,
    /// The searches.
    pub searches: usize,
    /// Their expansions.
    pub expansions: u64,
    /// Their time.
    pub search_seconds: f64,
    /// The seconds of the first, which no earlier one helps.
    pub latency: f64,
    /// The control steps.
    #[serde(default)]
    pub steps: usize,
    /// The time of the policy, the monitor, and any corrector, verifier or judge.
    #[serde(default)]
    pub acting_seconds: f64,
    /// How often a verifier or a judge did not take the first candidate.
    #[serde(default)]
    pub overruled: usize,
    /// Whether the expert [reaches the goal by the plan](crate::Trial::plan_is_right), where that was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan_right: Option<bool>,
    /// What makes it hard, by name and as a number, where the scenario says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difficulty: Option<(String, f64)>,
}

/// The name that an ending has in JSON.
pub(crate) fn ending_name(ending: impl Serialize) -> String {
    serde_json::json!(ending).as_str().unwrap_or_default().to_owned()
}

/// `cause` with no object or number of its own, and the skill of `subgoal`: "?a fell off the belt, at `pick`".
pub(crate) fn kind_of(cause: &Cause, subgoal: Option<&str>) -> String {
    let (is_mark, mut met) = (|it: char| it.is_whitespace() || "(),;:".contains(it), Vec::new());
    let mut words = String::new();
    for piece in cause.words.split_inclusive(is_mark) {
        let word = piece.trim_end_matches(is_mark);
        if cause.objects.iter().any(|object| object == word) {
            met.extend((!met.contains(&word)).then_some(word));
            let place = met.iter().position(|&it| it == word).unwrap_or(0);
            words += &format!("?{}", char::from(b'a' + (place % 26) as u8));
        } else {
            words += if word.parse().is_ok_and(f64::is_finite) { "N" } else { word };
        }
        words += &piece[word.len()..];
    }
    let skill = subgoal.and_then(|it| it.split(is_mark).find(|word| !word.is_empty()));
    words + &skill.map(|skill| format!(", at `{skill}`")).unwrap_or_default()
}

impl From<&Run> for Outcome {
    fn from(run: &Run) -> Self {
        let trace = &run.trace;
        let acting = [trace.policy, trace.done, trace.monitor, trace.corrector, trace.verifier];
        Self {
            success: run.success,
            ending: ending_name(run.stop),
            cause: trace.events.last().filter(|_| !run.success).and_then(|event| match &event.what {
                Happening::Ended { subgoal, cause, .. } => Some(kind_of(cause, subgoal.as_deref())),
                _ => None,
            }),
            predicted: Some(run.predicted).filter(|value| !value.is_nan()),
            planned: trace
                .events
                .iter()
                .find_map(|event| match &event.what {
                    Happening::Planned { plan, .. } => Some(plan.len()),
                    _ => None,
                })
                .unwrap_or(0),
            subgoals: trace
                .events
                .iter()
                .filter(|event| matches!(event.what, Happening::Began { .. }))
                .count(),
            searches: trace.search.calls,
            expansions: trace.expansions,
            search_seconds: trace.search.seconds,
            latency: trace.latency,
            steps: trace.steps,
            acting_seconds: acting.iter().map(|cost| cost.seconds).sum(),
            overruled: trace.overruled,
            plan_right: None,
            difficulty: None,
        }
    }
}

/// How a series of episodes went. It displays as a summary.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// Each episode, in the order of their numbers.
    pub episodes: Vec<Outcome>,
}

impl Results {
    /// The results of `episodes`.
    pub fn of(episodes: impl IntoIterator<Item = Outcome>) -> Self {
        Self { episodes: episodes.into_iter().collect() }
    }

    /// How often the goal was reached.
    pub fn rate(&self) -> Rate {
        Rate::of(self.episodes.iter().map(|episode| episode.success))
    }

    /// How much more often than in `other`, which met the same cases.
    pub fn lead_over(&self, other: &Self) -> Difference {
        Difference::of(
            self.episodes.iter().zip(&other.episodes).map(|(own, other)| (own.success, other.success)),
        )
    }

    /// Each predicted probability, and whether the episode succeeded.
    pub(crate) fn forecasts(&self) -> Vec<(f64, bool)> {
        self.episodes.iter().filter_map(|episode| Some((episode.predicted?, episode.success))).collect()
    }

    /// How true the predictions were, if there were any.
    pub fn calibration(&self) -> Option<Calibration> {
        Some(self.forecasts()).filter(|forecasts| !forecasts.is_empty()).map(|it| Calibration::of(&it))
    }

    /// How many episodes had each ending.
    pub fn endings(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        self.episodes.iter().for_each(|episode| *counts.entry(&*episode.ending).or_insert(0) += 1);
        counts
    }

    /// How many episodes were lost for each cause, the commonest first. One that was stored with none counts by its ending.
    pub fn causes(&self) -> Vec<(&str, usize)> {
        let mut counts = BTreeMap::new();
        for episode in self.episodes.iter().filter(|episode| !episode.success) {
            *counts.entry(episode.cause.as_deref().unwrap_or(&episode.ending)).or_insert(0) += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|it| std::cmp::Reverse(it.1));
        counts
    }

    /// The commonest of those as lines of a summary, each after a line break.
    pub fn cause_lines(&self) -> String {
        let causes = self.causes();
        let (listed, rest) = causes.split_at(causes.len().min(MOST_CAUSES));
        let rest = Some(("other causes", rest.iter().map(|it| it.1).sum())).filter(|it| it.1 > 0);
        let labels = ["Lost"].into_iter().chain(std::iter::repeat(""));
        listed
            .iter()
            .chain(&rest)
            .zip(labels)
            .map(|((cause, count), label)| format!("\n{label:10} {count}: {cause}"))
            .collect()
    }
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "Success    {}", self.rate())?;
        if let Some(Calibration { predicted, error, brier, constant_brier }) = self.calibration() {
            writeln!(
                out,
                "Predicted  {:.1}% on average; calibration error {error:.3}; Brier score {brier:.3} (a constant's {constant_brier:.3})",
                100.0 * predicted
            )?;
        }
        let endings: Vec<_> =
            self.endings().iter().map(|(ending, count)| format!("{count} {ending}")).collect();
        write!(out, "Endings    {}{}", endings.join(", "), self.cause_lines())
    }
}
