//! What a rule is thought to be like before any try is seen.
//!
//! Each rule and each condition must pay for itself in likelihood, so a number that does not matter is seldom read. An input
//! that one condition reads is cheaper for the next, as in sparse Bayesian additive regression trees.

use rand::Rng;
use rand::distr::weighted::WeightedIndex;
use rand_distr::StandardNormal;

use super::tries::Tries;
use crate::hazard::{Condition, Input};

/// The odds of one more rule, and of one more condition in a rule, before they say which.
const ONE_MORE_RULE: f64 = 0.7;
pub(super) const ONE_MORE_CONDITION: f64 = 0.95;
pub(super) const MOST_CONDITIONS: usize = 8;

/// The share of thresholds that a second input shifts.
pub(super) const TILTED: f64 = 0.15;

/// A condition is as likely to read a fresh input as one of those that so many others read.
const FRESH_INPUTS: f64 = 4.0;

/// Things get in each other's way when they are close, so this share of the conditions on a distance ask for a small one.
const CLOSER: f64 = 0.85;

/// The odds of a rule that counts its neighbours however far off they are. Such a rule grows with the scene, and in scenes of
/// one size it is hard to tell from a base rate.
const AT_A_DISTANCE: f64 = 0.02;

/// The steep part of a ramp spans from this share of its input's values to all of them. Each tail is so many times as long.
const LEAST_WIDTH: f32 = 0.02;
const TAIL: f32 = 0.8;

/// A rule's hazard is log-normal around 1, with this deviation.
const HAZARD_DEVIATION: f64 = 1.1;

/// A base rate is the sum of two gamma variables with these shapes: a skill's own, and one that all share. The first is mostly
/// near 0, so skills differ only as far as their tries show. Its tail keeps an untried skill from looking safe.
pub(super) const RATE_SHAPES: [f64; 2] = [0.15, 0.4];

/// A condition in the terms that its prior has.
#[derive(Clone, Copy)]
pub(super) struct Threshold {
    pub input: usize,
    pub is_rising: bool,
    /// The middle of the ramp and its width, as shares of the input's values.
    pub centre: f32,
    pub width: f32,
    /// A second input, with its slope where both have the same spread.
    pub tilt: Option<(usize, f32)>,
}

impl Threshold {
    pub fn condition(&self, tries: &Tries) -> Condition {
        let column = &tries.columns[self.input];
        if column.input.is_flag() {
            return Condition::flag(self.input, self.is_rising);
        }
        let spread = |input: usize| tries.columns[input].quantile(0.84) - tries.columns[input].quantile(0.16);
        let plus = self.tilt.map(|(second, slope)| (second, slope * spread(self.input) / spread(second)));
        let shift = plus.map_or(0.0, |(second, factor)| factor * tries.columns[second].quantile(0.5));
        let reach = if self.is_rising { self.width } else { -self.width } / 2.0;
        let [from, to] = [-reach, reach].map(|it| column.quantile(self.centre + it) + shift);
        let tail = TAIL * (to - from);
        Condition { input: self.input, from: from - tail, to: to + tail, plus }
    }
}

/// The log density of the logarithm of a rule's hazard, and a draw of that hazard.
pub(super) fn hazard_density(hazard: f64) -> f64 {
    -(hazard.ln() / HAZARD_DEVIATION).powi(2) / 2.0
}

pub(super) fn draw_hazard(rng: &mut impl Rng) -> f64 {
    (HAZARD_DEVIATION * rng.sample::<f64, _>(StandardNormal)).exp()
}

/// The chance that a condition on `input` asks for a low value. Things get in each other's way when they are close.
fn falls(input: Input) -> f64 {
    if input.is_distance() { CLOSER } else { 0.5 }
}

pub(super) struct Prior<'a> {
    tries: &'a Tries,
    /// Each kind of input is as likely as another, however many it has.
    inputs: WeightedIndex<f64>,
}

impl<'a> Prior<'a> {
    /// There is none if nothing varies.
    pub fn new(tries: &'a Tries) -> Option<Self> {
        let kind = |input: Input| match input {
            Input::Skill(_) => (0, false),
            _ if input.is_distance() => (4, input.reads_neighbour()),
            Input::Pair(..) => (1, input.reads_neighbour()),
            _ => (2 + u8::from(input.is_flag()), input.reads_neighbour()),
        };
        let kinds: Vec<_> = tries.columns.iter().map(|column| kind(column.input)).collect();
        let weights = kinds.iter().map(|own| 1.0 / kinds.iter().filter(|&it| it == own).count() as f64);
        Some(Self { tries, inputs: WeightedIndex::new(weights).ok()? })
    }

    /// Whether the second can tell a rule anything that the first has not. Idle conditions would fill rules up.
    pub fn go_together(&self, first: &Threshold, second: &Threshold) -> bool {
        match [first, second].map(|it| self.tries.columns[it.input].input) {
            [own, other] if own == other => !own.is_flag() && first.is_rising != second.is_rising,
            [Input::Skill(_), Input::Skill(_)] => !first.is_rising && !second.is_rising,
            _ => true,
        }
    }

    pub fn allows(&self, when: &[Threshold]) -> bool {
        let is_possible = |(place, own): (usize, &Threshold)| {
            (0.0..=1.0).contains(&own.centre)
                && (LEAST_WIDTH..=1.0).contains(&own.width)
                && when[..place].iter().all(|other| self.go_together(own, other))
        };
        (1..=MOST_CONDITIONS).contains(&when.len()) && when.iter().enumerate().all(is_possible)
    }

    /// The logarithm of the odds of a rule as a whole, beside those of its conditions.
    pub fn odds(&self, when: &[Threshold]) -> f64 {
        let all = when.iter().map(|it| (self.tries.columns[it.input].input, it.is_rising));
        let mut near = all.filter(|it| it.0.reads_neighbour()).peekable();
        let is_local = near.peek().is_none() || near.any(|(input, is_rising)| input.singles_out(is_rising));
        (ONE_MORE_RULE * if is_local { 1.0 } else { AT_A_DISTANCE }).ln()
    }

    /// A Pólya urn, given the inputs that the other conditions read.
    fn input(&self, used: &[usize], rng: &mut impl Rng) -> usize {
        let place = rng.random::<f64>() * (used.len() as f64 + FRESH_INPUTS);
        used.get(place as usize).copied().unwrap_or_else(|| rng.sample(&self.inputs))
    }

    /// About what a condition costs in log probability, once its threshold is placed to within a quarter of the values.
    pub fn price(&self, threshold: &Threshold, used: &[usize]) -> f64 {
        let fresh = |input: usize| self.inputs.weight(input).unwrap_or(0.0) / self.inputs.total_weight();
        let uses = used.iter().filter(|&&it| it == threshold.input).count() as f64;
        let (chance, input) = (
            (uses + FRESH_INPUTS * fresh(threshold.input)) / (used.len() as f64 + FRESH_INPUTS),
            self.tries.columns[threshold.input].input,
        );
        let direction = if threshold.is_rising { 1.0 - falls(input) } else { falls(input) };
        let tilt = threshold.tilt.map_or(1.0, |(second, _)| TILTED * fresh(second));
        -(ONE_MORE_CONDITION * chance * direction * tilt * if input.is_flag() { 1.0 } else { 0.25 }).ln()
    }

    /// The condition that the skill is this one, unless the log has no other.
    pub fn of_skill(&self, skill: usize) -> Option<Threshold> {
        let input = self.tries.columns.iter().position(|it| it.input == Input::Skill(skill))?;
        Some(Threshold { input, is_rising: true, centre: 0.5, width: 1.0, tilt: None })
    }

    pub fn tilt(&self, input: usize, rng: &mut impl Rng) -> Option<(usize, f32)> {
        let second = rng.sample(&self.inputs);
        let [own, other] = [input, second].map(|it| self.tries.columns[it].input);
        let fits = !own.is_flag() && !other.is_flag() && (own.reads_neighbour() || !other.reads_neighbour());
        (fits && second != input).then(|| (second, rng.sample(StandardNormal)))
    }

    pub fn threshold(&self, used: &[usize], rng: &mut impl Rng) -> Threshold {
        let input = self.input(used, rng);
        Threshold {
            input,
            is_rising: !rng.random_bool(falls(self.tries.columns[input].input)),
            centre: rng.random(),
            width: LEAST_WIDTH.powf(rng.random()),
            tilt: if rng.random_bool(TILTED) { self.tilt(input, rng) } else { None },
        }
    }
}
