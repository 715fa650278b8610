//! Risks that were learned as rules, written into the skills so that the heuristic and the upper bound can use them.

use crate::pddl::{Atom, Effect, Formula, Located, Term};
use crate::skills::OBJECT;
use crate::{Error, Skills};

/// The predicate that such a risk makes true.
const FAILED: &str = "failed-by-a-learned-risk";

/// A skill fails with some probability where all of some tests hold.
#[derive(Clone, Debug)]
pub struct RiskRule {
    /// The skill's place in the [`Signature`](crate::Signature).
    pub skill: usize,
    /// Each must come out as given.
    pub tests: Vec<(Feature, bool)>,
    /// The probability of failing.
    pub probability: f64,
}

/// A fact as a subgoal sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub struct Feature {
    /// Its place in the [`Signature`](crate::Signature).
    pub predicate: usize,
    /// For each of its objects, the place among the subgoal's arguments, or none for any other object.
    pub places: Vec<Option<usize>>,
}

impl Feature {
    /// Whether it can be about a skill with so many `parameters`, among `predicates` with their numbers of arguments.
    pub fn fits(&self, predicates: &[(String, usize)], parameters: usize) -> bool {
        predicates.get(self.predicate).is_some_and(|predicate| predicate.1 == self.places.len())
            && self.places.iter().flatten().all(|&place| place < parameters)
    }

    /// The condition that it `holds`, or does not, in a skill with so many `parameters`.
    fn formula(&self, holds: bool, parameters: usize) -> Formula {
        let (mut terms, mut parts, mut others) = (Vec::new(), Vec::new(), 0);
        for place in &self.places {
            let term = Term::Variable(place.unwrap_or(parameters + others));
            if place.is_none() {
                others += 1;
                parts.extend(
                    (0..parameters)
                        .map(|it| Formula::Equal { terms: [term, Term::Variable(it)], positive: !holds }),
                );
            }
            terms.push(term);
        }
        parts.push(Formula::Atom { atom: Atom { symbol: self.predicate as u32, terms }, positive: holds });
        let body = Formula::Join { all: holds, parts };
        if others == 0 {
            body
        } else {
            Formula::Quantified { all: !holds, variables: vec![vec![OBJECT]; others], body: Box::new(body) }
        }
    }
}

impl Skills {
    /// The same skills with `rules` stated. Each rule's features must [fit](Feature::fits) its skill.
    pub(crate) fn stating(&self, rules: &[RiskRule]) -> Result<Self, Error> {
        let mut parts = (*self.parts).clone();
        for RiskRule { skill, tests, probability } in rules {
            let Some(skill) = parts.skills.get_mut(*skill) else { continue };
            let symbol = parts.vocabulary.add_predicate(FAILED, &[], &skill.place)?;
            let fails = Effect::Set { atom: Atom { symbol, terms: Vec::new() }, positive: true };
            let branches = [(*probability, fails), (1.0 - probability, Effect::All(Vec::new()))];
            let effect =
                Box::new(Effect::Chance(branches.into_iter().filter(|branch| branch.0 > 0.0).collect()));
            let [condition, otherwise] = [true, false].map(|all| {
                let each = tests
                    .iter()
                    .map(|(feature, holds)| feature.formula(*holds == all, skill.parameters.len()));
                Formula::Join { all, parts: each.collect() }
            });
            skill.effect =
                Effect::All(vec![skill.effect.clone(), Effect::When { condition, otherwise, effect }]);
            parts.constraints.push(Located::parse(&format!("(always (not ({FAILED})))"), &skill.place)?);
        }
        Ok(parts.finish(&[]))
    }
}
