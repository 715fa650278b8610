//! Learned risk as rules: for each skill, a decision tree over the facts about a subgoal's arguments. A tree names no object,
//! so it says the same in a scene of any size.

use serde::{Deserialize, Serialize};
use subgoal_graph::{Atom, State, SubgoalId, Task};

use super::Prediction;

/// A fact as a subgoal sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Feature {
    predicate: usize,
    /// For each of its objects, the place among the subgoal's arguments, or none for any other object.
    places: Vec<Option<usize>>,
}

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

fn places<'a>(fact: &'a Atom, arguments: &'a [u32]) -> impl Iterator<Item = Option<usize>> + 'a {
    fact.arguments.iter().map(|object| arguments.iter().position(|it| it == object))
}

/// All that holds in `state`.
pub(crate) fn facts<'a>(task: &'a Task, state: &State) -> Vec<Atom<'a>> {
    task.fixed_atoms().chain(task.atoms(state)).collect()
}

impl Feature {
    /// There is none for a fact that is only about other objects.
    pub fn of(fact: &Atom, arguments: &[u32]) -> Option<Self> {
        let places: Vec<_> = places(fact, arguments).collect();
        (places.is_empty() || places.iter().any(Option::is_some))
            .then_some(Self { predicate: fact.symbol, places })
    }
}

impl Tree {
    pub fn survival(&self, facts: &[Atom], arguments: &[u32]) -> [f32; 3] {
        match self {
            Self::Survival(survival) => *survival,
            Self::Split { feature, without, with } => {
                let is_it = |fact: &Atom| {
                    fact.symbol == feature.predicate
                        && places(fact, arguments).eq(feature.places.iter().copied())
                };
                if facts.iter().any(is_it) { with } else { without }.survival(facts, arguments)
            }
        }
    }

    /// Whether each of its survivals is a distribution.
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Survival(parts) => {
                parts.iter().all(|&it| it >= 0.0) && (parts.iter().sum::<f32>() - 1.0).abs() < 1e-5
            }
            Self::Split { without, with, .. } => without.is_valid() && with.is_valid(),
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
