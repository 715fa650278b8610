//! Learned risk as rules: for each skill, a decision tree over the facts about a subgoal's arguments. A tree names no object,
//! so it says the same in a scene of any size.

use serde::{Deserialize, Serialize};
use subgoal_graph::{Atom, Feature, RiskRule, State, SubgoalId, Task};

use super::{Prediction, TINY};

#[derive(Clone, Debug, Serialize, Deserialize)]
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

/// All that holds in `state`.
pub(crate) fn facts<'a>(task: &'a Task, state: &State) -> Vec<Atom<'a>> {
    task.fixed_atoms().chain(task.atoms(state)).collect()
}

impl Tree {
    pub fn survival(&self, facts: &[Atom], arguments: &[u32]) -> [f32; 3] {
        match self {
            Self::Survival(survival) => *survival,
            Self::Split { feature, without, with } => {
                let holds = facts.iter().any(|fact| feature.matches(fact, arguments));
                if holds { with } else { without }.survival(facts, arguments)
            }
        }
    }

    /// Whether it suits a skill with so many `parameters`, and each of its survivals is a distribution.
    pub fn fits(&self, predicates: &[(String, usize)], parameters: usize) -> bool {
        match self {
            Self::Survival(parts) => {
                parts.iter().all(|&it| it >= 0.0) && (parts.iter().sum::<f32>() - 1.0).abs() < 1e-5
            }
            Self::Split { feature, without, with } => {
                feature.fits(predicates, parameters)
                    && [without, with].iter().all(|it| it.fits(predicates, parameters))
            }
        }
    }

    /// A rule for each of its leaves whose risk is worth planning for.
    pub fn rules(&self, skill: usize) -> Vec<RiskRule> {
        match self {
            Self::Survival([achieved, _, failed]) => {
                let rule =
                    RiskRule { skill, tests: Vec::new(), probability: (failed / (achieved + failed)).into() };
                Vec::from_iter((*failed > TINY).then_some(rule))
            }
            Self::Split { feature, without, with } => {
                let mut all = Vec::new();
                for (tree, holds) in [(without, false), (with, true)] {
                    let mut rules = tree.rules(skill);
                    rules.iter_mut().for_each(|rule| rule.tests.push((feature.clone(), holds)));
                    all.append(&mut rules);
                }
                all
            }
        }
    }
}

impl Prediction {
    /// Puts the risk that `trees` give `subgoals` in place of the network's.
    pub(crate) fn follow_rules(
        &mut self,
        trees: &[Tree],
        task: &Task,
        state: &State,
        subgoals: &[SubgoalId],
    ) {
        let facts = facts(task, state);
        let getting_through =
            |[achieved, _, failed]: [f32; 3]| (achieved / (achieved + failed)).max(f32::MIN_POSITIVE);
        for (candidate, &subgoal) in self.candidates.iter_mut().zip(subgoals) {
            let Atom { symbol, arguments, .. } = task.subgoal_atom(subgoal);
            let survival = trees[symbol].survival(&facts, arguments);
            candidate.value =
                (candidate.value / getting_through(candidate.survival)).min(1.0) * getting_through(survival);
            candidate.survival = survival;
        }
    }
}
