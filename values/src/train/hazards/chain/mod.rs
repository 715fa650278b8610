//! Draws from the posterior over sums of hazards, by reversible-jump Markov chain Monte Carlo.

mod grow;
mod scan;

use std::ops::Range;

use rand::Rng;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::lanes::{add, dot, log_likelihood};
use super::prior::{
    MOST_CONDITIONS, ONE_MORE_CONDITION, Prior, RATE_SHAPES, TILTED, Threshold, draw_hazard, hazard_density,
};
use super::tries::{Outcome, Tries};
use crate::hazard::{Rule, Sum};

/// The tries at growing a rule, in one chain.
const GROWTHS: usize = 200;

/// A base rate, or a rule.
#[derive(Clone, Default)]
struct Term {
    when: Vec<Threshold>,
    hazard: f64,
    /// How often it applies: to each event, and in all to the tries that were spared.
    events: Vec<f32>,
    exposure: f64,
}

/// The events are the tries with one outcome. Those with a later outcome were spared it.
pub(super) struct Chain<'a> {
    tries: &'a Tries,
    prior: Option<&'a Prior<'a>>,
    events: Range<usize>,
    /// Of each row, in the fit.
    weights: Vec<f32>,
    /// A rate for each skill, one that they share, and then the rules.
    terms: Vec<Term>,
    skills: usize,
    /// Of each event, and the logarithm of the probability of them all.
    hazards: Vec<f32>,
    likelihood: f64,
    rng: Pcg64Mcg,
    /// A number for each row.
    scratch: Vec<f32>,
}

impl<'a> Chain<'a> {
    /// With no `prior` it has only base rates.
    pub fn new(
        tries: &'a Tries,
        prior: Option<&'a Prior>,
        skills: usize,
        outcome: Outcome,
        rng: Pcg64Mcg,
    ) -> Self {
        let events = tries.rows_of(outcome);
        Self {
            terms: vec![Term { hazard: 0.05, ..Term::default() }; skills + 1],
            scratch: vec![0.0; tries.rows()],
            weights: Vec::new(),
            hazards: Vec::new(),
            likelihood: 0.0,
            tries,
            prior,
            events,
            skills,
            rng,
        }
    }

    /// From now on it sees all tries but those of the fold that is `held_out`.
    pub fn fit_to(&mut self, held_out: Option<usize>) {
        let rows = self.tries.weights.iter().zip(&self.tries.folds);
        self.weights = rows
            .map(|(&weight, &fold)| if held_out.is_some() && fold == held_out { 0.0 } else { weight })
            .collect();
        for place in 0..self.terms.len() {
            let Term { when, hazard, .. } = self.terms[place].clone();
            self.terms[place] = if place < self.skills {
                let counts = self.scratch.iter_mut().zip(&self.tries.skills);
                counts.for_each(|(count, &skill)| *count = f32::from(skill == place));
                self.counted(when, hazard)
            } else {
                self.term(when, hazard)
            };
        }
        self.sum_up();
    }

    fn term(&mut self, when: Vec<Threshold>, hazard: f64) -> Term {
        let conditions: Vec<_> = when.iter().map(|it| it.condition(self.tries)).collect();
        self.tries.count(&conditions, &mut self.scratch);
        self.counted(when, hazard)
    }

    /// The term whose counts are in the scratch.
    fn counted(&self, when: Vec<Threshold>, hazard: f64) -> Term {
        let (counts, spared) = (&self.scratch, self.events.end);
        Term {
            when,
            hazard,
            events: counts[self.events.clone()].to_vec(),
            exposure: dot(&counts[spared..], &self.weights[spared..]),
        }
    }

    /// Puts each new term in the place of an old one, if the Metropolis-Hastings test passes. Either may be missing. `odds` is
    /// the logarithm of all that the test weighs beside the likelihood.
    fn propose<const N: usize>(&mut self, changes: [(usize, Option<Term>); N], odds: f64) {
        if self.rng.random::<f64>().ln() < self.gain(&changes) + odds {
            for (place, new) in changes {
                self.terms.splice(place..self.terms.len().min(place + 1), new);
            }
            self.sum_up();
        }
    }

    /// What those changes add to the logarithm of the likelihood.
    fn gain(&mut self, changes: &[(usize, Option<Term>)]) -> f64 {
        let (mut exposure, hazards) = (0.0, &mut self.scratch[self.events.clone()]);
        hazards.copy_from_slice(&self.hazards);
        for (place, new) in changes {
            let old = self.terms.get(*place).map(|old| (old, -old.hazard));
            for (term, hazard) in old.into_iter().chain(new.iter().map(|new| (new, new.hazard))) {
                exposure += hazard * term.exposure;
                add(hazards, hazard as f32, &term.events);
            }
        }
        log_likelihood(hazards, &self.weights[self.events.clone()]) - self.likelihood - exposure
    }

    /// The sums are made anew, since taking a large hazard off one would leave its rounding behind.
    fn sum_up(&mut self) {
        self.hazards = self.tries.stated[self.events.clone()].to_vec();
        self.terms.iter().for_each(|term| add(&mut self.hazards, term.hazard as f32, &term.events));
        self.likelihood = log_likelihood(&self.hazards, &self.weights[self.events.clone()]);
    }

    /// A normal step of a size that is itself drawn, since no one size suits a short log and a long one.
    fn stride(&mut self) -> f32 {
        self.rng.sample::<f32, _>(StandardNormal) * 0.02_f32.powf(self.rng.random())
    }

    fn rescale(&mut self, place: usize) {
        let shape =
            place.checked_sub(self.skills).map_or(Some(&RATE_SHAPES[0]), |past| RATE_SHAPES.get(1 + past));
        let density =
            |hazard: f64| shape.map_or(hazard_density(hazard), |shape| shape * hazard.ln() - hazard);
        let mut term = self.terms[place].clone();
        term.hazard *= f64::from(4.0 * self.stride()).exp();
        let odds = density(term.hazard) - density(self.terms[place].hazard);
        self.propose([(place, Some(term))], odds);
    }

    /// The inputs of the conditions that count, by the places of their term and themselves.
    fn used(&self, counts: impl Fn(usize, usize) -> bool) -> Vec<usize> {
        let places = self
            .terms
            .iter()
            .enumerate()
            .flat_map(|(term, it)| it.when.iter().zip(0..).map(move |(it, at)| (it, (term, at))));
        places.filter(|it| counts(it.1.0, it.1.1)).map(|it| it.0.input).collect()
    }

    fn add_rule(&mut self, prior: &Prior) {
        let more = std::iter::repeat_with(|| self.rng.random_bool(ONE_MORE_CONDITION));
        let length = 1 + more.take(MOST_CONDITIONS).take_while(|&more| more).count();
        let (mut used, mut when) = (self.used(|_, _| true), Vec::new());
        for _ in 0..length {
            let threshold = prior.threshold(&used, &mut self.rng);
            used.push(threshold.input);
            when.push(threshold);
        }
        if !prior.allows(&when) {
            return;
        }
        let hazard = draw_hazard(&mut self.rng);
        let (odds, term) = (prior.odds(&when), self.term(when, hazard));
        self.propose([(self.terms.len(), Some(term))], odds);
    }

    /// Changes one condition of a rule. What is drawn afresh comes from the prior, so it has no odds of its own.
    fn edit_rule(&mut self, prior: &Prior, place: usize) {
        let (mut when, mut odds) = (self.terms[place].when.clone(), 0.0);
        let at = self.rng.random_range(0..when.len());
        let (is_flag, stride) = (self.tries.columns[when[at].input].input.is_flag(), self.stride());
        match self.rng.random_range(0..12) {
            0..3 => {
                when.push(prior.threshold(&self.used(|_, _| true), &mut self.rng));
                odds = ONE_MORE_CONDITION.ln();
            }
            3..6 => {
                when.swap_remove(at);
                odds = -ONE_MORE_CONDITION.ln();
            }
            6 => {
                when[at] = prior.threshold(&self.used(|term, own| (term, own) != (place, at)), &mut self.rng)
            }
            7 => {
                let Threshold { centre, width, .. } = when[at];
                when[at] = Threshold {
                    centre,
                    width,
                    ..prior.threshold(&self.used(|term, own| (term, own) != (place, at)), &mut self.rng)
                };
            }
            _ if is_flag => return,
            8 | 9 => when[at].centre += 0.4 * stride,
            10 => when[at].width *= (3.0 * stride).exp(),
            _ => match (when[at].tilt, self.rng.random()) {
                (Some((second, slope)), true) => {
                    when[at].tilt = Some((second, slope + stride));
                    odds = f64::from(slope.powi(2) - (slope + stride).powi(2)) / 2.0;
                }
                (Some(_), false) => {
                    when[at].tilt = None;
                    odds = -(TILTED / 2.0).ln();
                }
                (None, _) => {
                    let Some(tilt) = prior.tilt(when[at].input, &mut self.rng) else { return };
                    when[at].tilt = Some(tilt);
                    odds = (TILTED / 2.0).ln();
                }
            },
        }
        if !prior.allows(&when) {
            return;
        }
        odds += prior.odds(&when) - prior.odds(&self.terms[place].when);
        let mut term = self.term(when, self.terms[place].hazard);
        // A rule that is narrowed to the tries that it explains must grow stronger at once, or it would only lose them.
        if self.rng.random() {
            let reach = |term: &Term| term.exposure + 1.0;
            term.hazard *= reach(&self.terms[place]) / reach(&term);
            odds += hazard_density(term.hazard) - hazard_density(self.terms[place].hazard);
        }
        self.propose([(place, Some(term))], odds);
    }

    fn step(&mut self) {
        let rules = self.skills + 1..self.terms.len();
        let rule = (!rules.is_empty()).then(|| self.rng.random_range(rules));
        match (self.rng.random_range(0..20), self.prior, rule) {
            (0..2, ..) | (_, None, _) => {
                let rate = self.rng.random_range(0..=self.skills);
                self.rescale(rate);
            }
            (2..4, Some(prior), _) => self.add_rule(prior),
            (4..6, Some(prior), Some(rule)) => {
                self.propose([(rule, None)], -prior.odds(&self.terms[rule].when))
            }
            (6..8, _, Some(rule)) => self.rescale(rule),
            (_, Some(prior), Some(rule)) => self.edit_rule(prior, rule),
            (.., None) => {}
        }
    }

    /// Takes so many `steps`. In the first third it also grows rules, which has no reverse move. The rest undoes that bias.
    pub fn burn_in(&mut self, steps: usize) {
        for _ in 0..GROWTHS {
            self.prior.into_iter().for_each(|prior| self.grow(prior));
            self.walk(steps / 3 / GROWTHS);
        }
        self.walk(steps - steps / 3);
    }

    pub fn walk(&mut self, steps: usize) {
        (0..steps).for_each(|_| self.step());
    }

    /// So many draws, over so many `steps` in all.
    pub fn draw(&mut self, count: usize, steps: usize) -> Vec<Sum> {
        let draw = |_| {
            self.walk(steps / count);
            let (rates, rules) = self.terms.split_at(self.skills + 1);
            let rule = |term: &Term| Rule {
                when: term.when.iter().map(|it| it.condition(self.tries)).collect(),
                hazard: term.hazard as f32,
            };
            Sum {
                rates: rates[..self.skills]
                    .iter()
                    .map(|own| (own.hazard + rates[self.skills].hazard) as f32)
                    .collect(),
                rules: rules.iter().map(rule).collect(),
            }
        };
        (0..count).map(draw).collect()
    }
}
