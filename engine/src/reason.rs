//! Why the plan takes one subgoal and not another.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::backup::Lane;
use crate::decide::{PROOF, Way};
use crate::graph::{Graph, Kind, NodeId};
use crate::select::first_max;
use crate::solve::EQUALLY_SAFE;
use crate::{Candidate, Domain};

/// Costs within this share of each other are equal.
const EQUALLY_DEAR: f64 = 1e-4;

/// What decided for a subgoal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Merit {
    /// The search has no other subgoal here.
    Alone,
    /// Its lower bound is above all the others' upper bounds. Those are the amounts.
    Safer,
    /// Its estimated probability is the highest.
    LooksSafer,
    /// Its heuristic score is the highest.
    ScoresHigher,
    /// Another may be as safe, but no other has so high a lower bound. Those are the amounts.
    OnlyProved,
    /// Of the equally safe ones, its expected cost is the least.
    Cheaper,
    /// Of the equally safe ones, its expected steps are the fewest.
    FewerSteps,
    /// Of those that look equally safe, its guessed steps are the fewest.
    LooksShorter,
    /// It starts the cheapest policy that has the probability asked for. The amounts are values.
    SafeEnough,
    /// Nothing tells it from another. The amounts are values.
    Tied,
}

/// Why the plan takes a subgoal.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Reason {
    /// What decided.
    pub merit: Merit,
    /// The runner-up's place among the node's subgoals.
    pub rival: Option<usize>,
    /// What was compared: the chosen subgoal's amount, and then the runner-up's.
    pub amounts: [f64; 2],
}

/// One step of the plan, with the subgoals that it passed over.
struct Contest<Subgoal> {
    node: NodeId,
    choice: usize,
    chosen: Candidate<Subgoal>,
    rivals: Vec<(usize, Candidate<Subgoal>)>,
}

impl<Subgoal> Contest<Subgoal> {
    /// The rivals whose lower bounds match the chosen subgoal's.
    fn equally_safe(&self) -> impl Iterator<Item = usize> {
        let least = self.chosen.lower * (1.0 - EQUALLY_SAFE);
        self.rivals.iter().filter(move |(_, rival)| least > 0.0 && rival.lower >= least).map(|rival| rival.0)
    }

    /// The highest `amount` among the rivals, and the choice that has it.
    fn best(&self, amount: impl Fn(&Candidate<Subgoal>) -> f64) -> Option<(f64, usize)> {
        first_max(self.rivals.iter().map(|(choice, rival)| (amount(rival), *choice)))
    }
}

impl<D: Domain> Graph<D> {
    /// The reason for each step of `way`. Estimates within the share `tolerance` are tied.
    pub fn reasons(&self, domain: &D, way: &Way, tolerance: f64) -> Vec<Reason> {
        let contest = |(&node, &choice): (&NodeId, &usize)| {
            let others = self[node].stored_choices().filter(|&other| other != choice);
            let rivals = others.map(|other| (other, self.candidate(node, other))).collect();
            Contest { node, choice, chosen: self.candidate(node, choice), rivals }
        };
        let contests: Vec<_> = way.nodes.iter().zip(&way.choices).map(contest).collect();

        let mut onward = Vec::new();
        for contest in &contests {
            for choice in contest.equally_safe().chain([contest.choice]) {
                onward.extend(self.moves(contest.node, choice).map(|(child, _)| child));
            }
        }
        onward.sort_unstable();
        onward.dedup();
        let costs = self.policy_costs(domain, &onward);

        let reason = |contest: &Contest<D::Subgoal>| {
            let Some((value, runner_up)) = contest.best(|rival| rival.value) else {
                return Reason { merit: Merit::Alone, rival: None, amounts: [contest.chosen.value, 0.0] };
            };
            let follows_policy =
                contest.chosen.lower > 0.0 && self.policy(contest.node) == Some(contest.choice);
            if follows_policy {
                self.by_costs(domain, contest, &costs)
                    .unwrap_or_else(|| self.by_bounds(contest, value, runner_up))
            } else if way.is_cheapest {
                self.reason(contest, Merit::SafeEnough, runner_up, [contest.chosen.value, value])
            } else {
                self.by_guesses(contest, value, runner_up, tolerance)
            }
        };
        contests.iter().map(reason).collect()
    }

    fn reason(&self, contest: &Contest<D::Subgoal>, merit: Merit, rival: usize, amounts: [f64; 2]) -> Reason {
        Reason { merit, rival: Some(rival - self[contest.node].stored_choices().start), amounts }
    }

    /// Where the explored policy had equally safe subgoals to choose from.
    fn by_costs(
        &self,
        domain: &D,
        contest: &Contest<D::Subgoal>,
        costs: &FxHashMap<NodeId, f64>,
    ) -> Option<Reason> {
        let cost_of = |choice: usize| -> Option<f64> {
            let mut cost = self.cost_to_move(domain, contest.node, choice);
            for (child, chance) in self.moves(contest.node, choice) {
                let has_way = self[child].kind == Kind::Expanded && self[child].values[Lane::Lower] > 0.0;
                if has_way && self.policy(child).is_none() {
                    return None;
                }
                cost += chance * costs.get(&child)?;
            }
            Some(cost)
        };
        let own = cost_of(contest.choice)?;
        let others = contest.equally_safe().filter_map(|choice| Some((cost_of(choice)?, choice)));
        let (other, rival) = others.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(if other <= own * (1.0 + EQUALLY_DEAR) {
            self.reason(contest, Merit::Tied, rival, [contest.chosen.value; 2])
        } else if self.is_priced(domain, contest.node) {
            self.reason(contest, Merit::Cheaper, rival, [own, other])
        } else {
            self.reason(contest, Merit::FewerSteps, rival, [own, other])
        })
    }

    /// Where it had one safest subgoal. `runner_up` has the best `value` of the others.
    fn by_bounds(&self, contest: &Contest<D::Subgoal>, value: f64, runner_up: usize) -> Reason {
        let chosen = &contest.chosen;
        if let Some((upper, rival)) = contest.best(|rival| rival.upper)
            && upper < chosen.lower
        {
            return self.reason(contest, Merit::Safer, rival, [chosen.lower, upper]);
        }
        if !self.basis.scored && chosen.value > value + PROOF {
            return self.reason(contest, Merit::LooksSafer, runner_up, [chosen.value, value]);
        }
        let may_match =
            |rival: &Candidate<D::Subgoal>| if rival.upper >= chosen.lower { rival.value } else { -1.0 };
        let rival = contest.best(may_match).map_or(runner_up, |best| best.1);
        self.reason(
            contest,
            Merit::OnlyProved,
            rival,
            [chosen.lower, self.candidate(contest.node, rival).lower],
        )
    }

    /// Where the plan follows the estimates.
    fn by_guesses(
        &self,
        contest: &Contest<D::Subgoal>,
        value: f64,
        runner_up: usize,
        tolerance: f64,
    ) -> Reason {
        let steps = |choice: usize| {
            let is_open = self[contest.node].open_choices().contains(&choice);
            let action = if is_open {
                self.action_value(contest.node, choice)
            } else {
                self.guessed_action_value(choice)
            };
            f64::from(action.steps)
        };
        let (own_value, own_steps) = (contest.chosen.value, steps(contest.choice));
        let tied = contest.rivals.iter().filter(|(_, rival)| rival.value >= own_value * (1.0 - tolerance));
        let shortest = tied.map(|&(choice, _)| (steps(choice), choice)).min_by(|a, b| a.0.total_cmp(&b.0));
        if own_value > value + PROOF {
            let merit = if self.basis.scored { Merit::ScoresHigher } else { Merit::LooksSafer };
            return self.reason(contest, merit, runner_up, [own_value, value]);
        }
        match shortest {
            Some((other, rival)) if other > own_steps => {
                self.reason(contest, Merit::LooksShorter, rival, [own_steps, other])
            }
            _ => self.reason(contest, Merit::Tied, runner_up, [own_value, value]),
        }
    }
}
