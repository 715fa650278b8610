//! Growing rules greedily, which takes a chain to the posterior's modes far sooner than its own moves do.

use rand::Rng;

use super::scan::Residual;
use super::{Chain, Term};
use crate::train::hazards::lanes::add;
use crate::train::hazards::prior::{MOST_CONDITIONS, Prior, Threshold, hazard_density};

impl Chain<'_> {
    /// What is left of the term at `place` once a new rule has taken over from it: a share of its hazard, the other skills, or
    /// nothing. With it come the conditions that the new rule starts with.
    fn cede(&mut self, prior: &Prior, place: usize) -> (Option<Term>, Vec<Threshold>) {
        let Term { mut when, hazard, .. } = self.terms[place].clone();
        let (kept, skill) = (1.0 - self.rng.random::<f64>().powi(2), self.rng.random_range(0..self.skills));
        let mut start: Vec<_> = when.iter().copied().filter(|_| self.rng.random_bool(kept)).collect();
        let left = match (self.rng.random_range(0..3), prior.of_skill(skill)) {
            (0, _) if place > self.skills => None,
            (1, Some(own)) if place > self.skills && prior.allows(&[&when[..], &[own]].concat()) => {
                start.push(own);
                when.push(Threshold { is_rising: false, ..own });
                Some(self.term(when, hazard))
            }
            _ => {
                start.extend(prior.of_skill(place));
                Some(Term { hazard: hazard * self.rng.random_range(0.02..1.0), ..self.terms[place].clone() })
            }
        };
        (left, start)
    }

    /// Grows a rule from some of a term's conditions, to take over all or part of what that term explains.
    pub(super) fn grow(&mut self, prior: &Prior) {
        let place = self.rng.random_range(0..self.terms.len());
        let ((donor, mut when), used) = (self.cede(prior, place), self.used(|term, _| term != place));
        let conditions = |when: &[Threshold]| when.iter().map(|it| prior.price(it, &used)).sum::<f64>();
        let price = |when: &[Threshold]| conditions(when) - prior.odds(when);
        let (old, mut hazards) = (&self.terms[place], self.hazards.clone());
        add(&mut hazards, -old.hazard as f32, &old.events);
        donor.iter().for_each(|left| add(&mut hazards, left.hazard as f32, &left.events));
        // What it shares with a rule that stays is not charged again.
        let refund =
            if donor.is_some() { conditions(&when) } else { price(&old.when) - hazard_density(old.hazard) };
        let mut best = None::<(f64, _, _)>;
        for _ in when.len()..MOST_CONDITIONS.min(when.len() + 5) {
            let residual = Residual {
                tries: self.tries,
                weights: &self.weights,
                events: self.events.clone(),
                hazards: &hazards,
            };
            let Some((threshold, hazard)) = residual.narrowing(&when, prior, &used, &mut self.rng) else {
                break;
            };
            when.push(threshold);
            let (term, mut is_better) = (self.term(when.clone(), hazard), false);
            for hazard in [0.4, 0.7, 1.0, 1.5].map(|factor| factor * hazard) {
                let changes =
                    [(self.terms.len(), Some(Term { hazard, ..term.clone() })), (place, donor.clone())];
                let odds = refund - price(&when) + hazard_density(hazard);
                let score = self.gain(&changes) + odds;
                if best.as_ref().is_none_or(|(best, ..)| score > *best) {
                    (best, is_better) = (Some((score, changes, odds)), true);
                }
            }
            if !is_better && self.rng.random() {
                break;
            }
        }
        best.into_iter().for_each(|(_, changes, odds)| self.propose(changes, odds));
    }
}
