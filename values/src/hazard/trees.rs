//! The migration of format 3, which has a decision tree for each skill. Each leaf becomes a rule.

use serde::Deserialize;
use subgoal_graph::Feature;

use super::input::Pattern;
use super::{Condition, Hazards, Input, Role, Rule, Sum};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Tree {
    /// The probabilities that the subgoal is achieved, changes nothing and fails.
    Survival([f32; 3]),
    Split {
        feature: Feature,
        without: Box<Tree>,
        with: Box<Tree>,
    },
}

impl Hazards {
    pub fn of_trees(trees: &[Tree]) -> Self {
        let blank = vec![Sum { rates: vec![0.0; trees.len()], rules: Vec::new() }];
        let mut hazards =
            Self { failing: blank.clone(), idling: blank, is_calibrated: true, ..Self::default() };
        for (skill, tree) in trees.iter().enumerate() {
            let of_skill = hazards.flag(Input::Skill(skill), true);
            hazards.add(tree, vec![of_skill]);
        }
        hazards
    }

    fn flag(&mut self, input: Input, holds: bool) -> Condition {
        let place = self.inputs.iter().position(|&it| it == input).unwrap_or(self.inputs.len());
        self.inputs.extend((place == self.inputs.len()).then_some(input));
        Condition::flag(place, holds)
    }

    fn add(&mut self, tree: &Tree, when: Vec<Condition>) {
        match tree {
            Tree::Survival([achieved, unchanged, _]) => {
                self.failing[0]
                    .rules
                    .push(Rule { when: when.clone(), hazard: -(achieved + unchanged).min(1.0).ln() });
                self.idling[0].rules.push(Rule { when, hazard: (unchanged / achieved).ln_1p() });
            }
            Tree::Split { feature, without, with } => {
                let role = |at| {
                    feature.places.get(at).map(|it: &Option<usize>| it.map_or(Role::Other, Role::Argument))
                };
                let fact =
                    Input::Fact(Pattern { predicate: feature.predicate, roles: std::array::from_fn(role) });
                for (tree, holds) in [(without, false), (with, true)] {
                    let condition = self.flag(fact, holds);
                    self.add(tree, [&when[..], &[condition]].concat());
                }
            }
        }
    }
}
