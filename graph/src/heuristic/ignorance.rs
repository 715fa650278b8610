//! What it costs not to know.
//!
//! A relaxed plan counts on some facts in doubt. Each of their factors adds a hazard: that of guessing, or of looking until the
//! doubt is gone, whichever is less.

use crate::Task;
use crate::belief::{Doubts, Factor, Look, Probe, Row, Senses};
use crate::condition::Literal;
use crate::state::Bits;

/// The steps that a bit of doubt counts as.
const STEPS_PER_BIT: f64 = 2.0;

pub(super) fn entropy(chances: impl IntoIterator<Item = f64>) -> f64 {
    chances.into_iter().filter(|&it| it > 0.0).map(|it| -it * it.log2()).sum()
}

/// What is still to be paid for not knowing.
#[derive(Default)]
pub(super) struct Ignorance {
    pub hazard: f64,
    pub steps: f64,
}

impl Ignorance {
    pub fn of(task: &Task, bits: &Bits, doubts: &Doubts, assumed: &[Literal]) -> Self {
        let facts: Vec<u32> = assumed.iter().map(|literal| literal.fact()).collect();
        let mut sum = Self::default();
        doubts
            .places_of(&facts)
            .into_iter()
            .for_each(|place| sum.add(task, bits, doubts, &doubts.factors[place], assumed));
        sum
    }

    fn add(&mut self, task: &Task, bits: &Bits, doubts: &Doubts, factor: &Factor, assumed: &[Literal]) {
        let alive = factor.chance(|row| !row.is_dead_end).max(f64::MIN_POSITIVE);
        let mut chances: Vec<f64> =
            factor.rows.iter().filter(|it| !it.is_dead_end).map(|it| it.weight / alive).collect();
        chances.sort_unstable_by(|a, b| b.total_cmp(a));
        let own: Vec<&Literal> = assumed.iter().filter(|literal| factor.has(literal.fact())).collect();
        let is_right =
            |row: &Row| !row.is_dead_end && own.iter().all(|it| row.has(it.fact()) == it.is_positive());
        let guess = -chances.first().map_or(1.0, |&top| top.max(factor.chance(is_right) / alive)).ln();
        let looks = factor.facts.iter().filter_map(|fact| task.ground.senses().looks.get(fact).copied());
        let Some(look) = looks.reduce(|best, next| if next.is_better_than(best) { next } else { best })
        else {
            return self.hazard += guess;
        };
        let count = look.count(&chances, factor.facts.len());
        self.hazard += guess.min(
            search_hazard(task.ground.senses(), doubts, bits, factor, assumed).unwrap_or(look.hazard * count),
        );
        self.steps += STEPS_PER_BIT * count.min(entropy(chances) * look.repeats());
    }
}

impl Look {
    /// About how many it takes to tell apart worlds with these `chances`, the likeliest first, which differ in so many `facts`:
    /// Massey's guesswork to come upon the right one, and with a noisy sensor the looks to be sure of it.
    fn count(self, chances: &[f64], facts: usize) -> f64 {
        let guesses: f64 = chances.iter().zip(0..).map(|(chance, rank)| chance * f64::from(rank)).sum();
        let capacity = 1.0 - entropy([self.accuracy, 1.0 - self.accuracy]);
        guesses.min(facts as f64) * self.repeats().sqrt() + entropy(chances.iter().copied()) / capacity
    }
}

/// The hazard of finding out about `fact` by its best probe. That may first look into what it counts on, and give way to one
/// that counts on nothing.
fn probing_hazard(senses: &Senses, doubts: &Doubts, bits: &Bits, fact: u32) -> Option<f64> {
    let probes = senses.probes.get(&fact)?;
    let fallback =
        probes.iter().filter(|it| it.needs.is_empty()).map(|it| (-it.hazard).exp()).fold(0.0, f64::max);
    let of_need = |&(need, loss): &(Literal, f64)| {
        let is_false = |row: &Row| row.has(need.fact()) != need.is_positive();
        let known = f64::from(!need.holds(bits));
        let wrong =
            doubts.place_of(need.fact()).map_or(known, |place| doubts.factors[place].chance(is_false));
        let looking = senses.looks.get(&need.fact()).map_or(f64::INFINITY, |look| {
            look.hazard * look.count(&[wrong.max(1.0 - wrong), wrong.min(1.0 - wrong)], 1)
        });
        (-(-wrong * loss).ln_1p()).min(looking - (-wrong * loss.min(1.0 - fallback)).ln_1p())
    };
    let of_probe = |probe: &Probe| probe.hazard + probe.needs.iter().map(of_need).sum::<f64>();
    probes.iter().map(of_probe).reduce(f64::min)
}

/// Where at most one fact of `factor` holds, the hazard of probing each in turn, those with most chance for their risk first.
/// The relaxed plan has paid for the one that it has `assumed`.
fn search_hazard(
    senses: &Senses,
    doubts: &Doubts,
    bits: &Bits,
    factor: &Factor,
    assumed: &[Literal],
) -> Option<f64> {
    if factor.facts.len() < 2 || factor.rows.iter().any(|row| row.holding.len() > 1) {
        return None;
    }
    let (mut places, mut paid) = (Vec::new(), 1.0_f64);
    for row in factor.rows.iter().filter(|row| !row.is_dead_end) {
        let fact = *row.holding.first()?;
        let survival = (-probing_hazard(senses, doubts, bits, fact)?).exp();
        places.push((row.weight, survival));
        if assumed.contains(&Literal::new(fact, true)) {
            paid = paid.min(survival);
        }
    }
    let index = |&(chance, survival): &(f64, f64)| (1.0 - survival) / (chance * survival);
    places.sort_by(|a, b| index(a).total_cmp(&index(b)));
    let found = places.iter().rev().fold(0.0, |later, (chance, survival)| survival * (chance + later));
    let alive: f64 = places.iter().map(|place| place.0).sum();
    Some((paid * alive / found).ln().max(0.0))
}
