//! The baseline: batched PUCT on a tree, with sampled outcomes and the mean of the returns as its value.
//!
//! It gets the engine's evaluator, learned risk, width, batch and limits.

use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use subgoal_engine::{Domain, Evaluation, Evaluator, Leaf, Ranking, Status, Survival};
use subgoal_graph::{State, SubgoalId, Task};

use crate::Error;

const EXPLORATION: f64 = 0.5;

/// Selection discounts each step by this, or it would dither among moves that are all safe.
const DISCOUNT: f64 = 0.99;

/// With no fixed width, it draws this many subgoals with control values.
const AUTO_DRAWS: usize = 16;

/// The search ends after this many descents in a row that found nothing to evaluate.
const IDLE_DESCENTS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct MeanBackups {
    pub width: usize,
    pub ranking: Ranking,
    pub batch: usize,
    pub budget: u64,
    pub time: Duration,
    pub seed: u64,
}

pub(super) struct Found {
    pub value: f64,
    /// The most visited subgoals, each with its likeliest change of state.
    pub way: Vec<(SubgoalId, Option<State>)>,
    pub expansions: u64,
}

/// A return, plain and discounted.
type Return = [f64; 2];

struct Node {
    state: State,
    /// `None` until it is evaluated.
    edges: Option<Vec<Edge>>,
}

struct Edge {
    subgoal: SubgoalId,
    prior: f64,
    survival: Option<Survival>,
    /// The evaluator's guess counts as the first return.
    sum: Return,
    returns: f64,
    /// Descents, those still pending included.
    visits: f64,
    outcomes: Vec<(usize, f64)>,
}

impl Edge {
    fn mean(&self) -> Return {
        self.sum.map(|sum| sum / self.returns)
    }
}

struct Tree<'a> {
    task: &'a Task,
    nodes: Vec<Node>,
    rng: Pcg64Mcg,
}

/// The node and the edge of each step of a descent.
type Path = Vec<(usize, usize)>;

impl MeanBackups {
    /// Searches from an open `state` among the subgoals that are `allowed`.
    pub fn search(
        &self,
        task: &Task,
        state: &State,
        evaluator: &mut dyn Evaluator<State, SubgoalId>,
        allowed: &dyn Fn(&State, SubgoalId) -> bool,
    ) -> Result<Found, Error> {
        let (started, rng) = (Instant::now(), Pcg64Mcg::seed_from_u64(self.seed));
        let mut tree = Tree { task, nodes: vec![Node { state: state.clone(), edges: None }], rng };
        let (mut expansions, mut idle) = (0, 0);
        while idle < IDLE_DESCENTS
            && (expansions == 0 || expansions < self.budget && started.elapsed() < self.time)
        {
            let (mut pending, mut leaves): (Vec<(Path, usize)>, _) = (Vec::new(), Vec::new());
            let room = self.budget.saturating_sub(expansions).clamp(1, self.batch as u64) as usize;
            while pending.len() < room && idle < IDLE_DESCENTS {
                let (path, end) = tree.descend()?;
                idle += 1;
                let Some(node) = end.filter(|&node| tree.is_leaf(node)) else {
                    let won = end.is_some_and(|node| task.status(&tree.nodes[node].state) == Status::Goal);
                    tree.back_up(&path, [f64::from(won); 2]);
                    continue;
                };
                if pending.iter().any(|other| other.1 == node) {
                    path.iter().for_each(|&step| tree.edge(step).visits -= 1.0);
                    break;
                }
                let state = &tree.nodes[node].state;
                let mut subgoals = task.applicable(state);
                if task.skills().has_controls() {
                    subgoals.extend(task.draw(
                        state,
                        if self.width == usize::MAX { AUTO_DRAWS } else { self.width },
                        tree.nodes.len() as u64,
                    )?);
                }
                subgoals.retain(|&id| allowed(state, id));
                if subgoals.is_empty() {
                    tree.nodes[node].edges = Some(Vec::new());
                    tree.back_up(&path, [0.0; 2]);
                } else {
                    leaves.push(Leaf::new(state.clone(), subgoals));
                    pending.push((path, node));
                    idle = 0;
                }
            }
            if leaves.is_empty() {
                break;
            }
            let evaluations = evaluator.evaluate(&leaves).map_err(subgoal_engine::Error::Evaluator)?;
            for (((path, node), leaf), evaluation) in pending.iter().zip(&leaves).zip(&evaluations) {
                tree.nodes[*node].edges = Some(self.edges(&leaf.subgoals, evaluation));
                tree.back_up(path, guess(evaluation.value, evaluation.steps));
                expansions += 1;
            }
        }
        let value = tree.favourite(0).map_or(0.0, |edge| tree.edge((0, edge)).mean()[0]);
        Ok(Found { value, way: tree.way()?, expansions })
    }

    fn edges(&self, subgoals: &[SubgoalId], evaluation: &Evaluation) -> Vec<Edge> {
        let entry =
            |column: &Option<Vec<f32>>, index: usize, all: f32| column.as_ref().map_or(all, |it| it[index]);
        let edge = |(index, &subgoal)| Edge {
            subgoal,
            prior: entry(&evaluation.priors, index, 1.0).into(),
            survival: evaluation.survival.as_ref().map(|survival| survival[index]),
            sum: guess(
                entry(&evaluation.subgoal_values, index, evaluation.value),
                entry(&evaluation.subgoal_steps, index, evaluation.steps),
            ),
            returns: 1.0,
            visits: 0.0,
            outcomes: Vec::new(),
        };
        let mut edges: Vec<Edge> = subgoals.iter().enumerate().map(edge).collect();
        let rank = |edge: &Edge| if self.ranking == Ranking::Prior { edge.prior } else { edge.sum[1] };
        edges.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        edges.truncate(self.width);
        let total = edges.iter().map(|edge| edge.prior).sum::<f64>().max(f64::MIN_POSITIVE);
        edges.iter_mut().for_each(|edge| edge.prior /= total);
        edges
    }
}

fn guess(value: f32, steps: f32) -> Return {
    [value.into(), f64::from(value) * DISCOUNT.powf(steps.into())]
}

impl Tree<'_> {
    fn edges(&self, node: usize) -> &[Edge] {
        self.nodes[node].edges.as_deref().unwrap_or_default()
    }

    fn edge(&mut self, (node, edge): (usize, usize)) -> &mut Edge {
        &mut self.nodes[node].edges.as_deref_mut().unwrap_or_default()[edge]
    }

    fn is_leaf(&self, node: usize) -> bool {
        self.nodes[node].edges.is_none() && self.task.status(&self.nodes[node].state) == Status::Open
    }

    /// The edge of `node` with the highest `score`. The first wins a tie.
    fn best(&self, node: usize, score: impl Fn(&Edge) -> f64) -> Option<usize> {
        self.edges(node)
            .iter()
            .enumerate()
            .min_by(|a, b| score(b.1).total_cmp(&score(a.1)))
            .map(|best| best.0)
    }

    fn favourite(&self, node: usize) -> Option<usize> {
        self.best(node, |edge| edge.returns + edge.mean()[1])
    }

    /// The path, and the node that it ends in unless that is a learned failure.
    fn descend(&mut self) -> Result<(Path, Option<usize>), Error> {
        let (mut path, mut node) = (Vec::new(), 0);
        loop {
            let weight = EXPLORATION * self.edges(node).iter().map(|edge| edge.visits).sum::<f64>().sqrt();
            let score = |edge: &Edge| edge.mean()[1] + weight * edge.prior / (1.0 + edge.visits);
            let Some(edge) = self.best(node, score) else { return Ok((path, Some(node))) };
            path.push((node, edge));
            self.edge((node, edge)).visits += 1.0;
            // A try that changes nothing is repeated, so only the other two fates count.
            if let Some(Survival { achieved, failed, .. }) = self.edge((node, edge)).survival
                && self.rng.random::<f32>() * (achieved + failed) < failed
            {
                return Ok((path, None));
            }
            let outcomes = self.outcomes((node, edge))?;
            let Ok(next) = outcomes.choose_weighted(&mut self.rng, |it| it.1) else {
                return Ok((path, None));
            };
            node = next.0;
        }
    }

    fn outcomes(&mut self, step: (usize, usize)) -> Result<Vec<(usize, f64)>, Error> {
        if self.edge(step).outcomes.is_empty() {
            let subgoal = self.edge(step).subgoal;
            for (state, probability) in self.task.expected_successors(&self.nodes[step.0].state, subgoal)? {
                let child = self.nodes.len();
                self.nodes.push(Node { state, edges: None });
                self.edge(step).outcomes.push((child, probability));
            }
        }
        Ok(self.edge(step).outcomes.clone())
    }

    fn back_up(&mut self, path: &[(usize, usize)], mut value: Return) {
        for &step in path.iter().rev() {
            value[1] *= DISCOUNT;
            let edge = self.edge(step);
            edge.sum = [0, 1].map(|part| edge.sum[part] + value[part]);
            edge.returns += 1.0;
        }
    }

    fn way(&mut self) -> Result<Vec<(SubgoalId, Option<State>)>, Error> {
        let (mut way, mut at) = (Vec::new(), Some(0));
        while let Some(node) = at
            && let Some(edge) = self.favourite(node)
        {
            let outcomes = self.outcomes((node, edge))?.into_iter();
            let changes = outcomes.filter(|outcome| self.nodes[outcome.0].state != self.nodes[node].state);
            at = changes.max_by(|a, b| a.1.total_cmp(&b.1)).map(|outcome| outcome.0);
            way.push((self.edge((node, edge)).subgoal, at.map(|next| self.nodes[next].state.clone())));
        }
        Ok(way)
    }
}

#[cfg(test)]
mod tests {
    use subgoal_graph::{Heuristic, Scene, Skills};

    use super::*;

    #[test]
    fn the_baseline_finds_the_safer_way_and_its_mean_nears_the_value() {
        let text = "(define (domain river) (:predicates (near) (island) (far))
            (:action swim :precondition (near) :effect (and (not (near)) (probabilistic 0.3 (far))))
            (:action wade :precondition (near) :effect (and (not (near)) (island)))
            (:action hop :precondition (island) :effect (and (not (island)) (probabilistic 0.8 (far)))))
            (define (problem cross) (:init (near)) (:goal (far)))";
        let (skills, scene) = (Skills::from_pddl(text, "").unwrap(), Scene::from_pddl(text, "").unwrap());
        let task = Task::new(skills, &scene).unwrap();
        let baseline = MeanBackups {
            width: 2,
            ranking: Ranking::Value,
            batch: 4,
            budget: 99,
            time: Duration::MAX,
            seed: 0,
        };
        let found = baseline.search(&task, task.start(), &mut Heuristic::new(&task), &|_, _| true).unwrap();
        assert_eq!(found.way.iter().map(|step| task.name(step.0)).collect::<Vec<_>>(), ["(wade)", "(hop)"]);
        assert!((found.value - 0.8).abs() < 0.08 && found.expansions == 2, "{}", found.value);
    }
}
