//! Hazards as rules that skills can state, for a warm start to plan by.

use std::collections::BTreeMap;

use subgoal_graph::{Feature, RiskRule, Signature};

use super::{Condition, Hazards, Input, Role, Sum};
use crate::model::TINY;

impl Hazards {
    /// The mean of the plainest draws, as rules that skills can state. There are none if those draws read more than the facts
    /// about a subgoal's arguments.
    pub fn risk_rules(&self, domain: &Signature) -> Option<Vec<RiskRule>> {
        let size = |sum: &Sum| sum.rules.iter().map(|rule| rule.when.len()).sum::<usize>();
        let least = self.failing.iter().map(size).min().filter(|_| self.network_share == 0.0)?;
        let plainest: Vec<&Sum> = self.failing.iter().filter(|sum| size(sum) == least).collect();
        let test = |condition: &Condition| match self.inputs[condition.input] {
            Input::Skill(_) => Some(None),
            input @ Input::Fact(pattern) if !input.reads_neighbour() => {
                let place = |role| if let Role::Argument(place) = role { Some(place) } else { None };
                let places = pattern.roles.into_iter().flatten().map(place).collect();
                Some(Some((Feature { predicate: pattern.predicate, places }, condition.to > condition.from)))
            }
            _ => None,
        };
        let stated = |sum: &&Sum| {
            let mut all = Vec::new();
            for (skill, &(_, parameters)) in domain.skills.iter().enumerate() {
                all.push((skill, Vec::new(), sum.rates[skill]));
                for rule in sum.rules.iter().filter(|rule| self.applies(rule, skill)) {
                    let mut tests: Vec<_> = rule
                        .when
                        .iter()
                        .map(test)
                        .collect::<Option<Vec<_>>>()?
                        .into_iter()
                        .flatten()
                        .collect();
                    // A fact about an argument that the skill lacks never holds.
                    let fits = |test: &(Feature, bool)| test.0.fits(&domain.predicates, parameters);
                    if tests.iter().all(|test| fits(test) || !test.1) {
                        tests.retain(fits);
                        tests.sort_unstable();
                        all.push((skill, tests, rule.hazard));
                    }
                }
            }
            Some(all)
        };
        let (draws, mut hazards): (Vec<_>, _) =
            (plainest.iter().filter_map(stated).collect(), BTreeMap::new());
        for (skill, tests, hazard) in draws.iter().flatten() {
            *hazards.entry((*skill, tests.clone())).or_insert(0.0) += hazard / draws.len() as f32;
        }
        let rule = |((skill, tests), hazard): (_, f32)| RiskRule {
            skill,
            tests,
            probability: -f64::from(-hazard).exp_m1(),
        };
        (2 * draws.len() > plainest.len())
            .then(|| hazards.into_iter().filter(|it| it.1 > TINY).map(rule).collect())
    }
}
