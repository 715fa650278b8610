//! Grows the rules of a log's risk.
//!
//! A network can tell every logged state from the others, and learns their luck by heart. A tree splits only where the
//! evidence pays for it, so it is used wherever it predicts the held-out tries better.

use std::collections::{BTreeMap, BTreeSet};

use subgoal_graph::Feature;

use super::logged::Logged;
use super::replay::{Fate, Move, Replay};
use crate::model::{Prediction, Tree, facts};

/// A rule with more conditions would rest on too few tries, and a manifest nests only so deep.
const DEEPEST: usize = 12;

/// The weights of a subgoal's being achieved, changing nothing and failing.
type Fates = [f64; 3];

struct Try {
    features: BTreeSet<Feature>,
    fate: usize,
}

fn fate(step: &Move) -> usize {
    match step.fate {
        Fate::Stated => 0,
        Fate::Unchanged | Fate::Other => 1,
        Fate::Failed | Fate::StatedLoss => 2,
    }
}

/// A tree for each of so many `skills`, if they are better than the network's `predictions`. Where the skills state a risk of
/// their own the log cannot tell the two apart, and that is left to the network.
pub(super) fn better_rules(
    replay: &Replay,
    logged: &Logged,
    skills: usize,
    predictions: &[Prediction],
) -> Option<Vec<Tree>> {
    if replay.moves().any(|step| step.stated_loss > 0.0) {
        return None;
    }
    let seen = |step: &Move| {
        let node = &replay.nodes[step.node];
        let task = &replay.tasks[node.task];
        (task.subgoal_atom(node.subgoals[step.candidate]), facts(task, &node.state))
    };
    let mut tries: Vec<Vec<Try>> = (0..skills).map(|_| Vec::new()).collect();
    for step in replay.moves().filter(|step| logged.is_taught(step.node)) {
        let (subgoal, facts) = seen(step);
        let features = facts.iter().filter_map(|fact| Feature::of(fact, subgoal.arguments)).collect();
        tries[subgoal.symbol].push(Try { features, fate: fate(step) });
    }
    let base = shrunk(count(tries.iter().flatten()), [1.0 / 3.0; 3]);
    let trees: Vec<Tree> = tries.iter().map(|own| grow(own.iter().collect(), base, DEEPEST)).collect();

    let gain = |step: &Move| {
        let (subgoal, facts) = seen(step);
        let own = trees[subgoal.symbol].survival(&facts, subgoal.arguments);
        (own[fate(step)] / predictions[step.node].candidates[step.candidate].survival[fate(step)]).ln()
    };
    (replay.moves().filter(|step| !logged.is_taught(step.node)).map(gain).sum::<f32>() > 0.0).then_some(trees)
}

fn count<'a>(tries: impl IntoIterator<Item = &'a Try>) -> Fates {
    let mut counts = [0.0; 3];
    tries.into_iter().for_each(|one| counts[one.fate] += 1.0);
    counts
}

/// The shares of `counts`, with `prior` as one more try.
fn shrunk(counts: Fates, prior: Fates) -> Fates {
    std::array::from_fn(|fate| (counts[fate] + prior[fate]) / (counts.iter().sum::<f64>() + 1.0))
}

fn log_likelihood(counts: Fates) -> f64 {
    let total: f64 = counts.iter().sum();
    counts.iter().filter(|&&count| count > 0.0).map(|count| count * (count / total).ln()).sum()
}

/// A split must pay for naming its feature and for one more rate, as under the minimum description length.
fn grow(tries: Vec<&Try>, prior: Fates, depth: usize) -> Tree {
    let (all, mut by_feature) = (count(tries.iter().copied()), BTreeMap::<&Feature, Fates>::new());
    for one in &tries {
        one.features.iter().for_each(|feature| by_feature.entry(feature).or_default()[one.fate] += 1.0);
    }
    let gain = |own: Fates| {
        log_likelihood(own) + log_likelihood(std::array::from_fn(|fate| all[fate] - own[fate]))
            - log_likelihood(all)
    };
    let price = (by_feature.len() as f64).ln() + (tries.len() as f64).ln() / 2.0;
    let best =
        by_feature.into_iter().map(|(feature, own)| (feature, gain(own))).max_by(|a, b| a.1.total_cmp(&b.1));
    let shares = shrunk(all, prior);
    let Some((feature, _)) = best.filter(|best| best.1 > price && depth > 0) else {
        return Tree::Survival(shares.map(|share| share as f32));
    };
    let (with, without) = tries.iter().partition(|one| one.features.contains(feature));
    let [with, without] = [with, without].map(|own| Box::new(grow(own, shares, depth - 1)));
    Tree::Split { feature: feature.clone(), without, with }
}
