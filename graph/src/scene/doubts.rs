//! The facts that a scene is unsure of.

use std::collections::BTreeMap;

use super::{Fact, Scene};
use crate::belief::{Factor, Row};
use crate::{Error, Place};

/// Probabilities that a detector has rounded, or kept in single precision, may pass 1 in sum by this much.
const ROUNDING: f64 = 1e-6;

/// Some hidden facts, which are independent of all others. One that is known stays hidden.
#[derive(Clone, Debug)]
pub(crate) struct Doubt {
    /// In order.
    pub facts: Vec<Fact>,
    /// Of the places in `facts`.
    pub worlds: Factor,
    pub line: u32,
}

impl Doubt {
    pub fn new(factor: &Factor, name: impl Fn(u32) -> Fact, line: u32) -> Self {
        let names: BTreeMap<u32, Fact> = factor.facts.iter().map(|&fact| (fact, name(fact))).collect();
        let mut facts: Vec<Fact> = names.values().cloned().collect();
        facts.sort();
        facts.dedup();
        let worlds = factor.renumbered(|fact| Some(facts.binary_search(&names[&fact]).ok()? as u32));
        Self { facts, worlds, line }
    }

    pub fn of_fact(fact: Fact, confidence: f64, line: u32) -> Self {
        let rows = vec![Row::new([], 1.0 - confidence), Row::new([0], confidence)];
        Self { facts: vec![fact], worlds: Factor::new([0], rows), line }
    }

    /// Worlds that exclude each other, each with the facts that hold in it. In the rest of the probability none does.
    pub fn one_of(worlds: Vec<(Vec<Fact>, f64)>, place: &Place) -> Result<Self, Error> {
        let rest = check_chances(&worlds.iter().map(|world| world.1).collect::<Vec<_>>(), place)?;
        let (mut facts, mut rows) = (Vec::new(), vec![Row::new([], rest)]);
        for (own, chance) in worlds {
            rows.push(Row::new((facts.len() as u32..).take(own.len()), chance));
            facts.extend(own);
        }
        let factor = Factor::new(0..facts.len() as u32, rows);
        Ok(Self::new(&factor, |fact| facts[fact as usize].clone().folded(), place.line))
    }

    pub fn place_of(&self, fact: &Fact) -> Option<u32> {
        self.facts.binary_search(fact).ok().map(|place| place as u32)
    }

    /// The probability that none of its facts holds, if no two can.
    pub fn rest(&self) -> Option<f64> {
        let is_exclusive = self.worlds.rows.iter().all(|row| row.holding.len() < 2);
        is_exclusive.then(|| self.worlds.chance(|row| row.holding.is_empty()))
    }

    /// Each fact with its probability.
    pub fn confidences(&self) -> impl Iterator<Item = (&Fact, f64)> {
        self.facts.iter().zip(self.worlds.marginals().map(|(chance, _)| chance))
    }

    /// The doubt after evidence with these `likelihoods` if `fact` is false and if it is true, unless it rules that out.
    pub fn given(&self, fact: &Fact, likelihoods: [f64; 2]) -> Option<Self> {
        let place = self.place_of(fact)?;
        let (_, worlds) = self.worlds.given(|row| likelihoods[usize::from(row.has(place))])?;
        Some(Self { worlds, ..self.clone() })
    }

    /// The doubt about those of its facts for which `rename` gives a name, by that name.
    pub fn renamed(&self, rename: impl Fn(&Fact) -> Option<Fact>) -> Option<Self> {
        let names: Vec<Option<Fact>> = self.facts.iter().map(rename).collect();
        let kept = self.worlds.renumbered(|place| names[place as usize].as_ref().map(|_| place));
        let name =
            |place: u32| names[place as usize].clone().unwrap_or_else(|| self.facts[place as usize].clone());
        (!kept.facts.is_empty()).then(|| Self::new(&kept, name, self.line))
    }
}

impl PartialEq for Doubt {
    fn eq(&self, other: &Self) -> bool {
        (&self.facts, &self.worlds) == (&other.facts, &other.worlds)
    }
}

/// What the `chances` of cases that exclude each other leave over.
pub(crate) fn check_chances(chances: &[f64], place: &Place) -> Result<f64, Error> {
    if let Some(chance) = chances.iter().find(|chance| !(0.0..=1.0).contains(*chance)) {
        return Err(place.error(format!("{chance} is no probability; use 0 to 1")));
    }
    let total: f64 = chances.iter().sum();
    if total > 1.0 + ROUNDING {
        let total = (total * 1e9).round() / 1e9;
        return Err(
            place.error(format!("these probabilities sum to {total}; lower them to sum to 1 or less"))
        );
    }
    Ok(if total < 1.0 - f64::EPSILON * chances.len() as f64 { 1.0 - total } else { 0.0 })
}

impl Scene {
    /// Says that `fact` holds with this probability, apart from all others. Unless that is 0 or 1, the fact is hidden.
    pub fn set_confidence(&mut self, fact: Fact, confidence: f64) -> Result<(), Error> {
        check_chances(&[confidence], &self.place)?;
        self.remove_fact(&fact);
        self.add_with_confidence(fact.folded(), confidence, 0);
        Ok(())
    }

    pub(crate) fn add_with_confidence(&mut self, fact: Fact, confidence: f64, line: u32) {
        if confidence == 1.0 {
            self.facts.push((fact, line));
        } else if confidence > 0.0 {
            self.doubts.push(Doubt::of_fact(fact, confidence, line));
        }
    }

    /// Says that at most one of some hidden facts holds, each with its probability.
    pub fn add_one_of(&mut self, facts: impl IntoIterator<Item = (Fact, f64)>) -> Result<(), Error> {
        let worlds = facts.into_iter().map(|(fact, chance)| (vec![fact], chance));
        let doubt = Doubt::one_of(worlds.collect(), &self.place.at(0))?;
        doubt.facts.iter().for_each(|fact| self.remove_fact(fact));
        self.doubts.push(doubt);
        Ok(())
    }

    /// The hidden facts, each with its probability. They are not among the [`facts`](Self::facts).
    pub fn confidences(&self) -> BTreeMap<Fact, f64> {
        self.doubts.iter().flat_map(Doubt::confidences).map(|(fact, chance)| (fact.clone(), chance)).collect()
    }

    pub(crate) fn is_hidden(&self, fact: &Fact) -> bool {
        self.doubts.iter().any(|doubt| doubt.place_of(fact).is_some())
    }

    /// Keeps the doubts about the facts that pass `test`.
    pub(crate) fn retain_doubts(&mut self, test: impl Fn(&Fact) -> bool) {
        let kept = |doubt: Doubt| match doubt.facts.iter().all(&test) {
            true => Some(doubt),
            false => doubt.renamed(|fact| test(fact).then(|| fact.clone())),
        };
        self.doubts = std::mem::take(&mut self.doubts).into_iter().filter_map(kept).collect();
    }

    /// The scene in which each hidden fact is plainly true from a probability of `threshold` on, and else false.
    pub fn cut_at(mut self, threshold: f64) -> Self {
        let likely = self.confidences().into_iter().filter(|&(_, chance)| chance >= threshold);
        self.facts.extend(likely.map(|(fact, _)| (fact, 0)));
        Self { doubts: Vec::new(), ..self }
    }
}
