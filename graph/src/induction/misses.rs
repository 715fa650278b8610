//! Puts back the facts that a detector missed.
//!
//! Each fact of an episode is a hidden Markov chain. A step adds or removes it at a rate that depends on the skill and on
//! how the fact stands to its arguments, and a scene misses it at the detector's rate. The likeliest chain is taken, and
//! the rates are fitted to that again (Viterbi training).

use rustc_hash::FxHashMap;

use super::evidence::Noise;
use super::log::{Log, Trace};
use crate::ground::Tuple;

/// A skill is taken to leave a fact alone if it seems to change it in no more than one try of this many.
const QUIET: usize = 5;

/// A predicate's own rate of misses weighs as much as the common one once it has about this many.
const OWN_MISSES: f64 = 5.0;

const ROUNDS: usize = 3;

/// The story of one fact in one episode.
struct Chain {
    trace: usize,
    fact: Tuple,
    seen: Vec<bool>,
    holds: Vec<bool>,
    /// For each step, the number of its skill with the fact's relation to its arguments.
    patterns: Vec<u32>,
}

/// The steps of one pattern, by whether the fact held before and whether it did after.
type Counts = [[usize; 2]; 2];

pub(super) fn fill_in(log: &mut Log) {
    let (mut chains, mut patterns) = (Vec::new(), FxHashMap::default());
    // The facts that are always seen need no chain, but they count.
    let mut steady: Vec<[usize; 2]> = Vec::new();
    for (place, trace) in log.traces.iter().enumerate() {
        for (fact, seen) in sightings(trace) {
            let number = |step: usize| {
                let (call, next) = (&trace.calls[step], patterns.len() as u32);
                let slot =
                    |object| call.objects.iter().position(|it| it == object).map_or(u32::MAX, |it| it as u32);
                let key: Tuple =
                    [fact[0], call.shape as u32].into_iter().chain(fact[1..].iter().map(slot)).collect();
                *patterns.entry(key).or_insert(next)
            };
            let own: Vec<u32> = (0..seen.len() - 1).map(number).collect();
            steady.resize(patterns.len(), [0, 0]);
            if seen.contains(&false) {
                chains.push(Chain {
                    trace: place,
                    fact: fact.clone(),
                    holds: seen.clone(),
                    seen,
                    patterns: own,
                });
            } else {
                own.iter()
                    .enumerate()
                    .for_each(|(step, &it)| steady[it as usize][usize::from(step > 0)] += 1);
            }
        }
    }
    let mut predicates = vec![0; patterns.len()];
    patterns.iter().for_each(|(key, &number)| predicates[number as usize] = key[0] as usize);
    let count = |chains: &[Chain]| {
        let mut counts: Vec<Counts> = steady.iter().map(|it| [[0, 0], [0, it[0] + it[1]]]).collect();
        for chain in chains {
            for (pair, &pattern) in chain.holds.windows(2).zip(&chain.patterns) {
                counts[pattern as usize][usize::from(pair[0])][usize::from(pair[1])] += 1;
            }
        }
        counts
    };

    // A miss shows as a blink: a fact is gone for one scene, between two steps that leave it alone.
    let (counts, mut blinks) = (count(&chains), vec![[0.0; 2]; log.parts.vocabulary.predicates.len()]);
    let is_quiet = |pattern: u32, [before, after]: [usize; 2]| {
        let own = &counts[pattern as usize];
        QUIET * own[before][after] <= own[before][after] + own[1][1]
    };
    steady.iter().zip(&predicates).for_each(|(own, &predicate)| blinks[predicate][1] += own[1] as f64);
    for chain in &chains {
        for (seen, steps) in chain.seen.windows(3).zip(chain.patterns.windows(2)) {
            if seen[0] && seen[2] && is_quiet(steps[0], [1, 0]) && is_quiet(steps[1], [0, 1]) {
                blinks[chain.fact[0] as usize][usize::from(seen[1])] += 1.0;
            }
        }
    }
    let [missed, found] = [0, 1].map(|side| blinks.iter().map(|it| it[side]).sum::<f64>());
    if missed == 0.0 {
        return;
    }
    let common = missed / (missed + found);
    let rates: Vec<f64> =
        blinks.iter().map(|it| (it[0] + OWN_MISSES) / (it[0] + it[1] + OWN_MISSES / common)).collect();

    for round in 0..ROUNDS {
        let changes = count(&chains).into_iter().zip(&predicates).map(|(own, &predicate)| {
            // A change that no skill is known to make is less likely than one miss, and likelier than two.
            let (miss, floor) = (rates[predicate], rates[predicate].powf(1.5));
            let noise = Noise(if round == 0 { miss } else { floor });
            let rate = |changed: usize, kept: usize| match noise.explains(changed, changed + own[1][1]) {
                true => floor,
                false => (changed as f64 / (changed + kept) as f64).clamp(floor, 1.0 - floor),
            };
            [rate(own[0][1], own[0][0]), rate(own[1][0], own[1][1])]
        });
        let changes: Vec<[f64; 2]> = changes.collect();
        for chain in &mut chains {
            chain.holds = likeliest(chain, &changes, rates[chain.fact[0] as usize]);
        }
    }
    log.miss_rate = common;
    for Chain { trace, fact, seen, holds, .. } in chains {
        for scene in (0..seen.len()).filter(|&it| holds[it] && !seen[it]) {
            log.traces[trace].scenes[scene].set(&fact, true);
            log.missed.push((trace, scene, fact.clone()));
        }
    }
}

/// For each fact that some scene has, whether each does.
fn sightings(trace: &Trace) -> FxHashMap<&Tuple, Vec<bool>> {
    let mut all = FxHashMap::default();
    for (at, scene) in trace.scenes.iter().enumerate() {
        for fact in &scene.facts {
            all.entry(fact).or_insert_with(|| vec![false; trace.scenes.len()])[at] = true;
        }
    }
    all
}

/// `changes` has, for each pattern, the probability that a step adds a fact that is false and removes one that is true.
fn likeliest(chain: &Chain, changes: &[[f64; 2]], miss: f64) -> Vec<bool> {
    let shown = |seen: bool| if seen { [0.0, 1.0 - miss] } else { [1.0, miss] };
    let (mut best, mut came_from) = (shown(chain.seen[0]), Vec::new());
    for (&pattern, &seen) in chain.patterns.iter().zip(&chain.seen[1..]) {
        let [add, remove] = changes[pattern as usize];
        let ways = [[best[0] * (1.0 - add), best[1] * remove], [best[0] * add, best[1] * (1.0 - remove)]];
        came_from.push(ways.map(|it| it[1] > it[0]));
        best = [0, 1].map(|to| ways[to][0].max(ways[to][1]) * shown(seen)[to]);
        best = best.map(|it| it / (best[0] + best[1]));
    }
    let mut holds = vec![best[1] > best[0]];
    came_from.iter().rev().enumerate().for_each(|(done, from)| holds.push(from[usize::from(holds[done])]));
    holds.reverse();
    holds
}
