//! What an earlier model knows of the risk that the new log does not show.
//!
//! A good planner's log has few of the failures that it has learned to avoid, and hazards that were fitted to it alone would
//! forget them. So tries are made up from the earlier model, about as many as it had learned from.

use std::hash::BuildHasher;

use rand::Rng;
use rustc_hash::FxBuildHasher;

use super::hazards::{Outcome, Try};
use super::replay::Replay;
use crate::model::{Evidence, Prediction};
use crate::{Episode, Model};

/// The most tries that are made up, and what a model is credited with that does not say what it learned from.
const MOST_MADE_UP: usize = 5000;

fn digest(episodes: &[Episode]) -> u64 {
    episodes
        .iter()
        .fold(0, |digest, episode| FxBuildHasher.hash_one((digest, serde_json::json!(episode).to_string())))
}

/// That of a model which learns from `episodes` with so many `tries`. What the earlier one had from the same episodes is not
/// counted twice.
pub(super) fn evidence(episodes: &[Episode], tries: usize, earlier: Option<&Model>) -> Evidence {
    let inherited =
        earlier.filter(|model| model.learned_risk()).map_or(0, |model| match model.manifest().evidence {
            Some(it) if episodes.get(..it.episodes).is_some_and(|same| digest(same) == it.digest) => {
                it.inherited
            }
            Some(it) => it.inherited.saturating_add(it.logged),
            None => MOST_MADE_UP,
        });
    Evidence { episodes: episodes.len(), digest: digest(episodes), logged: tries, inherited }
}

/// So many tries at the subgoals of the log's states, as they would go by the `earlier` model. Where the `logged` tries of a skill
/// went otherwise, the world has changed, and its hazards are first scaled to fit them.
pub(super) fn made_up_tries(
    replay: &Replay,
    logged: &[Try],
    earlier: &[Prediction],
    count: usize,
    rng: &mut impl Rng,
) -> Vec<Try> {
    // The failures of each skill that were counted and expected, with some of both to start from.
    let mut failures = rustc_hash::FxHashMap::default();
    for one in logged.iter().filter(|one| one.stated == 0.0) {
        let [counted, expected] = failures.entry(replay.skill(one.node, one.candidate)).or_insert([5.0, 5.0]);
        *counted += one.weight * f32::from(one.outcome == Outcome::Failed);
        *expected += one.weight * earlier[one.node].candidates[one.candidate].survival.failed;
    }
    let make_up = |_| {
        let node = rng.random_range(0..earlier.len());
        let candidates = Some(&earlier[node].candidates).filter(|it| !it.is_empty())?;
        let candidate = rng.random_range(0..candidates.len());
        let factor = failures
            .get(&replay.skill(node, candidate))
            .map_or(1.0, |[counted, expected]| counted / expected);
        let survival = candidates[candidate].survival;
        let outcome = if rng.random::<f32>() >= (1.0 - survival.failed).powf(factor) {
            Outcome::Failed
        } else if rng.random::<f32>() * (1.0 - survival.failed) < survival.unchanged {
            Outcome::Idle
        } else {
            Outcome::Achieved
        };
        Some(Try { node, candidate, outcome, stated: 0.0, weight: 1.0, fold: None })
    };
    (0..count.min(MOST_MADE_UP)).filter_map(make_up).collect()
}
