//! Puts back the facts that a detector missed, and takes out those that it made up.
//!
//! Each fact of an episode is a hidden Markov chain. A step adds or removes it at a rate that depends on the skill and on
//! how the fact stands to its arguments, and a scene shows it wrongly at the detector's rates. The likeliest chain is taken,
//! and the steps' rates are fitted to that again (Viterbi training).

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::evidence::{Noise, upper_tail};
use super::log::{Log, Trace};
use crate::ground::Tuple;

/// A skill is taken to leave a fact alone if it seems to change it in no more than one try of this many.
const QUIET: usize = 5;

/// So many errors show a predicate's own rate of them.
const OWN_ERRORS: f64 = 5.0;

/// Only facts that were seen at some time are followed, so false alarms seem commoner than they are. They count for no more
/// noise than this.
const MOST_FALSE_ALARMS: f64 = 0.02;

/// Errors follow a skill if chance puts so many after it less often than this.
const UNEVEN: f64 = 1e-4;

const ROUNDS: usize = 3;

/// The story of one fact in one episode.
struct Chain {
    trace: usize,
    fact: Tuple,
    seen: Vec<bool>,
    holds: Vec<bool>,
    /// For each step, its pattern: its skill, with the fact's predicate and its relation to the arguments.
    patterns: Vec<usize>,
}

/// The steps of one pattern, by whether the fact held before and whether it did after.
type Counts = [[usize; 2]; 2];

#[derive(Default)]
struct Chains {
    all: Vec<Chain>,
    /// For each pattern, its predicate, and its steps over facts that every scene has. Those need no chain.
    steady: Vec<(usize, Steady)>,
}

#[derive(Clone, Copy, Default)]
struct Steady {
    steps: usize,
    /// Those that another step follows, and those that follow another.
    inner: [usize; 2],
}

pub(super) fn correct(log: &mut Log) {
    let mut chains = Chains::of(&log.traces);
    let predicates = log.parts.vocabulary.predicates.len();
    let ((common, misses), false_alarms) = (chains.misses(predicates), chains.false_alarms(predicates));
    log.miss_rate = common;
    log.noise = common + false_alarms.iter().copied().fold(0.0, f64::max).min(MOST_FALSE_ALARMS);
    if log.noise == 0.0 {
        return;
    }
    for round in 0..ROUNDS {
        let rates = |(own, &(predicate, _)): (Counts, &(usize, Steady))| {
            // A change that no skill is known to make is less likely than one error, and likelier than two.
            let (miss, false_alarm) = (misses[predicate], false_alarms[predicate]);
            let floor = miss.max(false_alarm).max(f64::EPSILON).powf(1.5);
            let [miss, false_alarm] =
                [miss, false_alarm].map(|it| Noise(if round == 0 { it } else { floor }));
            let rate = |changed: usize, kept: usize, is_false_alarm: bool| match is_false_alarm
                || miss.explains(changed, changed + own[1][1])
            {
                true => floor,
                false => (changed as f64 / (changed + kept) as f64).clamp(floor, 1.0 - floor),
            };
            // Each false alarm ends in the next scene, whatever the skill.
            let ended = |changed: usize| {
                false_alarms[predicate] > 0.0 && false_alarm.explains(changed, changed + own[0][0])
            };
            [rate(own[0][1], own[0][0], ended(own[0][1])), rate(own[1][0], own[1][1], ended(own[1][0]))]
        };
        let changes: Vec<[f64; 2]> = chains.counts().into_iter().zip(&chains.steady).map(rates).collect();
        for chain in &mut chains.all {
            let predicate = chain.fact[0] as usize;
            chain.holds = chain.likeliest(&changes, misses[predicate], false_alarms[predicate]);
        }
    }
    for Chain { trace, fact, seen, holds, .. } in chains.all {
        for scene in (0..seen.len()).filter(|&it| holds[it] != seen[it]) {
            log.traces[trace].scenes[scene].set(&fact, holds[scene]);
            log.corrections.push((trace, scene, fact.clone(), holds[scene]));
        }
    }
}

impl Chains {
    fn of(traces: &[Trace]) -> Self {
        let (mut chains, mut numbers) = (Self::default(), FxHashMap::default());
        for (place, trace) in traces.iter().enumerate() {
            let mut sightings: FxHashMap<&Tuple, Vec<bool>> = FxHashMap::default();
            for (at, scene) in trace.scenes.iter().enumerate() {
                scene.facts.iter().for_each(|it| {
                    sightings.entry(it).or_insert_with(|| vec![false; trace.scenes.len()])[at] = true
                });
            }
            let links = links(&sightings);
            for (fact, seen) in sightings {
                let pattern = |step: usize| {
                    let call = &trace.calls[step];
                    let link = |object: u32| {
                        // With its own predicate among them, a fact's pattern would tell whether it was missed.
                        let each = call.objects.iter().map(|&argument| {
                            let all = links.get(&[argument, object]).into_iter().flatten();
                            all.filter(|it| it.0 != fact[0])
                                .fold(0, |sum, it| sum ^ FxBuildHasher.hash_one((it, 1)))
                        });
                        FxBuildHasher.hash_one(SmallVec::<[_; 8]>::from_iter(each)) as u32 | 1 << 31
                    };
                    let slot = |&object: &u32| {
                        call.objects
                            .iter()
                            .position(|&it| it == object)
                            .map_or_else(|| link(object), |it| it as u32)
                    };
                    let key: Tuple =
                        [fact[0], call.shape as u32].into_iter().chain(fact[1..].iter().map(slot)).collect();
                    *numbers.entry(key).or_insert_with(|| {
                        chains.steady.push((fact[0] as usize, Steady::default()));
                        chains.steady.len() - 1
                    })
                };
                let patterns: Vec<usize> = (0..seen.len() - 1).map(pattern).collect();
                if seen.contains(&false) {
                    chains.all.push(Chain {
                        trace: place,
                        fact: fact.clone(),
                        holds: seen.clone(),
                        seen,
                        patterns,
                    });
                } else {
                    patterns.iter().for_each(|&it| chains.steady[it].1.steps += 1);
                    for steps in patterns.windows(2) {
                        (0..2).for_each(|side| chains.steady[steps[side]].1.inner[side] += 1);
                    }
                }
            }
        }
        chains
    }

    fn counts(&self) -> Vec<Counts> {
        let mut counts: Vec<Counts> = self.steady.iter().map(|it| [[0, 0], [0, it.1.steps]]).collect();
        for chain in &self.all {
            for (pair, &pattern) in chain.holds.windows(2).zip(&chain.patterns) {
                counts[pattern][usize::from(pair[0])][usize::from(pair[1])] += 1;
            }
        }
        counts
    }

    /// For each predicate, the scenes between two that both have one of its facts, or both lack it, and how many of them differ.
    /// Steps that often change the fact are left out.
    ///
    /// A detector errs whatever the robot does. So it is `None` where the differences follow some skill, or are followed by one: a
    /// jam that is cleared at once is no error.
    fn blinks(&self, predicates: usize, holds: bool) -> Vec<Option<[f64; 2]>> {
        let (counts, [own, other]) = (self.counts(), [holds, !holds].map(usize::from));
        let is_quiet =
            |changed: usize, pattern: usize| QUIET * changed <= changed + counts[pattern][own][own];
        // For each pattern, as the step before such a scene and as the step after it: the blinks, and all those scenes.
        let mut tallies: Vec<[[usize; 2]; 2]> =
            self.steady.iter().map(|it| it.1.inner.map(|steps| [0, steps * own])).collect();
        for chain in &self.all {
            for (seen, steps) in chain.seen.windows(3).zip(chain.patterns.windows(2)) {
                if [seen[0], seen[2]] == [holds; 2]
                    && is_quiet(counts[steps[0]][own][other], steps[0])
                    && (!holds || is_quiet(counts[steps[1]][other][own], steps[1]))
                {
                    for side in [0, 1] {
                        tallies[steps[side]][side][0] += usize::from(seen[1] != holds);
                        tallies[steps[side]][side][1] += 1;
                    }
                }
            }
        }
        let mut totals = vec![[0, 0]; predicates];
        for (own, &(predicate, _)) in tallies.iter().zip(&self.steady) {
            totals[predicate] = [0, 1].map(|it| totals[predicate][it] + own[0][it]);
        }
        let mut verdicts: Vec<_> = totals.iter().map(|it| Some(it.map(|it| it as f64))).collect();
        for (own, &(predicate, _)) in tallies.iter().zip(&self.steady) {
            let [blinks, scenes] = totals[predicate];
            let stands_out = |&[own, of]: &[usize; 2]| {
                upper_tail(own, of, (blinks - own + 1) as f64 / (scenes - of + 2) as f64) < UNEVEN.ln()
            };
            verdicts[predicate].take_if(|_| own.iter().any(stands_out));
        }
        verdicts
    }

    /// The rate of misses, in all and for each predicate.
    fn misses(&self, predicates: usize) -> (f64, Vec<f64>) {
        let tallies: Vec<_> =
            self.blinks(predicates, true).into_iter().map(Option::unwrap_or_default).collect();
        let [missed, scenes] = [0, 1].map(|side| tallies.iter().map(|it| it[side]).sum::<f64>());
        let common = missed / scenes.max(1.0);
        (common, tallies.iter().map(|it| (it[0] + OWN_ERRORS) / (it[1] + OWN_ERRORS / common)).collect())
    }

    /// For each predicate, the rate of false alarms.
    fn false_alarms(&self, predicates: usize) -> Vec<f64> {
        let rate =
            |tally: Option<[f64; 2]>| tally.filter(|it| it[0] >= OWN_ERRORS).map_or(0.0, |it| it[0] / it[1]);
        self.blinks(predicates, false).into_iter().map(rate).collect()
    }
}

/// For two objects, the relations between them that most scenes have, each with its direction. A skill may change an argument's neighbours,
/// and leave all others alone.
fn links(sightings: &FxHashMap<&Tuple, Vec<bool>>) -> FxHashMap<[u32; 2], Vec<(u32, u8)>> {
    let mut links = FxHashMap::<_, Vec<_>>::default();
    for (fact, seen) in sightings {
        if let [predicate, from, to] = fact[..]
            && QUIET * seen.iter().filter(|it| !**it).count() <= seen.len()
        {
            for (pair, way) in [([from, to], 0), ([to, from], 1)] {
                links.entry(pair).or_default().push((predicate, way));
            }
        }
    }
    links
}

impl Chain {
    /// `changes` has, for each pattern, the probability that a step adds a fact that is false and removes one that is true.
    fn likeliest(&self, changes: &[[f64; 2]], miss: f64, false_alarm: f64) -> Vec<bool> {
        let shown = |seen: bool| if seen { [false_alarm, 1.0 - miss] } else { [1.0 - false_alarm, miss] };
        let (mut best, mut came_from) = (shown(self.seen[0]), Vec::new());
        for (&pattern, &seen) in self.patterns.iter().zip(&self.seen[1..]) {
            let [add, remove] = changes[pattern];
            let ways = [[best[0] * (1.0 - add), best[1] * remove], [best[0] * add, best[1] * (1.0 - remove)]];
            came_from.push(ways.map(|it| it[1] > it[0]));
            best = [0, 1].map(|to| ways[to][0].max(ways[to][1]) * shown(seen)[to]);
            best = best.map(|it| it / (best[0] + best[1]));
        }
        let mut holds = vec![best[1] > best[0]];
        came_from
            .iter()
            .rev()
            .enumerate()
            .for_each(|(done, from)| holds.push(from[usize::from(holds[done])]));
        holds.reverse();
        holds
    }
}
