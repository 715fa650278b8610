//! Learns the hazards of a log, and holds them against the tries that they were not fitted to.

mod chain;
mod findings;
mod lanes;
mod prior;
mod tries;

use std::sync::atomic::{AtomicUsize, Ordering};

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

pub use findings::SkillRisk;
pub(super) use tries::{Outcome, Try};

use super::Score;
use super::replay::{Fate, Replay};
use crate::Progress;
use crate::hazard::{FEWEST_TRIES, Hazards, Sum};
use crate::model::{Manifest, Prediction};
use chain::Chain;
use prior::Prior;
use tries::Tries;

/// Each fold has a chain, which starts without it and ends with all tries.
pub(super) const FOLDS: usize = 5;
const DRAWS_PER_CHAIN: usize = 8;

/// Before its first draw, a chain takes as many steps as make this much work, at a unit for each try and each of its neighbours.
/// They stay in this range, unless there are too few events to bear out any rule.
const WORK: usize = 2_000_000_000;
const STEPS: [usize; 2] = [50_000, 300_000];
const STEPS_PER_EVENT: usize = 8000;

/// What chance explains, in standard errors: of a gap between predicted and counted failures, and of the network's lead.
const MOST_SURPRISE: f32 = 3.0;
const LEAST_LEAD: f32 = 2.0;

/// A gap in the rate of failing that is too small to matter, however many tries show it: so much, and this share of the rate.
const HARMLESS_GAP: [f32; 2] = [0.005, 0.1];

/// The log's own tries.
pub(super) fn logged_tries(replay: &Replay) -> Vec<Try> {
    let by_scene = replay.holds_out_scenes();
    let one = |step: &super::replay::Move| Try {
        node: step.node,
        candidate: step.candidate,
        outcome: match step.fate {
            Fate::Stated => Outcome::Achieved,
            // The search has no outcome for a surprise. Like a try that changes nothing, it is not the end.
            Fate::Unchanged | Fate::Other => Outcome::Idle,
            Fate::Failed | Fate::StatedLoss => Outcome::Failed,
        },
        stated: if step.fate == Fate::Failed { 0.0 } else { -(-step.stated_loss).ln_1p().max(-30.0) },
        weight: step.weight,
        fold: Some(
            if by_scene { replay.digests[replay.nodes[step.node].task] as usize } else { step.episode }
                % FOLDS,
        ),
    };
    replay.moves().map(one).collect()
}

/// The hazards, with what they said of each try before they saw it.
pub(super) struct Learned {
    pub hazards: Hazards,
    pub skills: Vec<SkillRisk>,
    /// Each logged try, with the chance of failing by the hazards and by its skill's base rate.
    forecasts: Vec<(Try, [f32; 2])>,
}

/// Draws from all tries, and for each row the chance of its outcome by draws that never saw it.
struct Fitted {
    draws: Vec<Sum>,
    held_out: Vec<f32>,
}

fn fit(
    tries: &Tries,
    prior: Option<&Prior>,
    skills: usize,
    outcome: Outcome,
    seed: u64,
    tick: &(dyn Fn() + Sync),
) -> Fitted {
    let affordable = (WORK / tries.size()).clamp(STEPS[0], STEPS[1]);
    let for_rules = affordable.min(STEPS_PER_EVENT * tries.rows_of(outcome).len());
    let steps = prior.map_or(0, |_| for_rules) + 500 * (skills + 1);
    let run = |fold: usize| {
        let mut chain =
            Chain::new(tries, prior, skills, outcome, Pcg64Mcg::seed_from_u64(seed ^ fold as u64));
        chain.fit_to(Some(fold));
        chain.burn_in(steps);
        let mut chances = vec![0.0; tries.rows()];
        for draw in chain.draw(DRAWS_PER_CHAIN, steps / 4) {
            let own = chances.iter_mut().zip(tries.hazards(&draw));
            own.for_each(|(chance, hazard)| *chance -= (-hazard).exp_m1() / DRAWS_PER_CHAIN as f32);
        }
        chain.fit_to(None);
        chain.walk(steps / 4);
        let draws = chain.draw(DRAWS_PER_CHAIN, steps / 2);
        tick();
        (draws, chances)
    };
    let (draws, chances): (Vec<_>, Vec<_>) = (0..FOLDS).into_par_iter().with_max_len(1).map(run).unzip();
    let held_out =
        tries.folds.iter().enumerate().map(|(row, fold)| chances[fold.unwrap_or(0)][row]).collect();
    Fitted { draws: draws.concat(), held_out }
}

/// The chance that a try is lost, by the `learned` risk or as the skills state.
fn loss(one: &Try, learned: f32) -> f32 {
    1.0 - (1.0 - learned) * (-one.stated).exp()
}

fn squared_error(one: &Try, outcome: Outcome, chance: f32) -> f32 {
    let chance = if outcome == Outcome::Failed { loss(one, chance) } else { chance };
    (chance - f32::from(one.outcome == outcome)).powi(2)
}

pub(super) fn learn(
    replay: &Replay,
    manifest: &Manifest,
    tries: Vec<Try>,
    rng: &mut impl Rng,
    progress: &(dyn Fn(Progress) + Sync),
) -> Learned {
    let (tries, skills, seed) =
        (Tries::new(replay, manifest, tries, rng), manifest.domain.skills.len(), rng.random());
    let logged = || tries.sources.iter().filter(|it| it.0.fold.is_some());
    let outcomes = 1 + usize::from(!tries.rows_of(Outcome::Idle).is_empty());
    let (prior, done) = (Prior::new(&tries), AtomicUsize::new(0));
    let tick = || {
        progress(Progress::new(
            "learning the risk",
            done.fetch_add(1, Ordering::Relaxed) + 1,
            outcomes * FOLDS,
        ))
    };
    let best = |outcome: Outcome| {
        let (rules, rates) = rayon::join(
            || fit(&tries, prior.as_ref(), skills, outcome, seed, &tick),
            || fit(&tries, None, skills, outcome, seed, &|| ()),
        );
        let error = |fitted: &Fitted| -> f64 {
            let exposed = logged().filter(|it| it.0.outcome >= outcome);
            exposed
                .map(|(one, row)| f64::from(one.weight * squared_error(one, outcome, fitted.held_out[*row])))
                .sum()
        };
        let base = rates.held_out.clone();
        (if error(&rules) < error(&rates) { rules } else { rates }, base)
    };
    let ((failing, base), idling) = rayon::join(
        || best(Outcome::Failed),
        || if outcomes > 1 { best(Outcome::Idle).0.draws } else { Vec::new() },
    );
    let forecasts: Vec<_> = logged().map(|&(one, row)| (one, [failing.held_out[row], base[row]])).collect();
    let mut hazards = Hazards {
        inputs: tries.columns.iter().map(|column| column.input).collect(),
        failing: failing.draws,
        idling,
        network_share: 0.0,
        is_calibrated: false,
    };
    let skills = findings::of_skills(&tries, &hazards, manifest);
    hazards.trim();
    Learned { hazards, skills, forecasts }
}

/// Whether as many held-out tries failed as were predicted to. The half that looked safest is tested by itself, as those are
/// the ones that a search takes.
fn have_come_true(forecasts: &[(Try, [f32; 2])]) -> bool {
    let mut all: Vec<_> = forecasts.iter().map(|(one, [chance, _])| (loss(one, *chance), one)).collect();
    // Tries that look alike are in the order of their outcomes, so the halves must not part them.
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let median = all.get(all.len() / 2).map_or(0.0, |it| it.0);
    let (safest, rest) = all.split_at(all.partition_point(|it| it.0 <= median));
    let holds = |half: &[(f32, &Try)]| {
        let sum = |entry: &dyn Fn(f32, &Try) -> f32| {
            half.iter().map(|&(chance, one)| one.weight * entry(chance, one)).sum::<f32>()
        };
        let gap = sum(&|chance, one| chance - f32::from(one.outcome == Outcome::Failed)).abs();
        gap <= (MOST_SURPRISE * sum(&|chance, _| chance * (1.0 - chance)).sqrt() + 1.0)
            .max(sum(&|chance, _| HARMLESS_GAP[0] + HARMLESS_GAP[1] * chance))
    };
    all.iter().map(|it| it.1.weight).sum::<f32>() >= FEWEST_TRIES as f32 && holds(safest) && holds(rest)
}

impl Learned {
    /// The forecasts for the nodes that the network was not taught, where it has this `share` beside the hazards.
    fn blended<'a>(
        &'a self,
        share: f32,
        held_out: &'a [usize],
        network: &'a [Prediction],
    ) -> impl Iterator<Item = (Try, [f32; 2])> + 'a {
        let scored = self.forecasts.iter().filter(|it| held_out.binary_search(&it.0.node).is_ok());
        scored.map(move |&(one, [own, base])| {
            (
                one,
                [own + share * (network[one.node].candidates[one.candidate].own_survival.failed - own), base],
            )
        })
    }

    /// The share that the `network`'s own survival has earned on the nodes that are `held_out`. It is 0 unless it does better
    /// there than chance explains, and than the base rates.
    pub fn earned_share(&self, held_out: &[usize], network: &[Prediction]) -> f32 {
        let lead = |share: f32| {
            let (mut sum, mut squares, mut over_base) = (0.0, f32::MIN_POSITIVE, 0.0);
            for ((one, [with, base]), (_, [without, _])) in
                self.blended(share, held_out, network).zip(self.blended(0.0, held_out, network))
            {
                let [with, without, base] =
                    [with, without, base].map(|it| one.weight * squared_error(&one, Outcome::Failed, it));
                sum += without - with;
                squares += (without - with).powi(2);
                over_base += base - with;
            }
            (sum > LEAST_LEAD * squares.sqrt() && over_base > 0.0).then_some((sum, share))
        };
        [0.25, 0.5, 0.75]
            .into_iter()
            .filter_map(lead)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0.0, |best| best.1)
    }

    /// The Brier score on held-out tries, beside the base rates', and whether the forecasts came true. Where the network has a
    /// share, the tries are those that it was not taught.
    pub fn verdict(&self, share: f32, held_out: &[usize], network: &[Prediction]) -> (Option<Score>, bool) {
        let forecasts = if share > 0.0 {
            self.blended(share, held_out, network).collect()
        } else {
            self.forecasts.clone()
        };
        let count: f64 = forecasts.iter().map(|it| f64::from(it.0.weight)).sum();
        let [error, constant_error] = [0, 1].map(|by| {
            let errors = forecasts
                .iter()
                .map(|(one, chances)| one.weight * squared_error(one, Outcome::Failed, chances[by]));
            errors.map(f64::from).sum::<f64>() / count
        });
        (
            (count > 0.0).then_some(Score { count: count.round() as usize, error, constant_error }),
            have_come_true(&forecasts),
        )
    }
}
