//! Hazards as a search evaluates them.

use rustc_hash::FxHashMap;
use subgoal_engine::Survival;
use subgoal_graph::{State, SubgoalId, Task};
use subgoal_learn::vectorised;

use super::situation::{NEIGHBOURS, Reader, Situation, View};
use super::{Condition, Hazards, Input};
use crate::network::{Column, Geometry, Table};

/// A rule as one skill has it.
#[derive(Debug)]
struct Term {
    /// The place of its draw, with those for idling after those for failing.
    draw: usize,
    hazard: f32,
    own: Vec<Condition>,
    near: Vec<Condition>,
}

#[derive(Debug)]
struct Program {
    rates: Vec<f32>,
    terms: Vec<Term>,
    /// The places of the numbers that they read.
    numbers: Vec<usize>,
    reads_neighbours: bool,
}

/// [`Hazards`] set up to be evaluated.
#[derive(Debug)]
pub(crate) struct HazardModel {
    reader: Reader,
    inputs: Vec<Input>,
    flags: FxHashMap<Input, usize>,
    draws: usize,
    /// For each skill.
    programs: Vec<Program>,
}

impl HazardModel {
    pub fn new(hazards: &Hazards, columns: &[Column], geometry: &Geometry) -> Self {
        let inputs = &hazards.inputs;
        let program = |skill: usize| {
            let mut terms = Vec::new();
            for (draw, sum) in hazards.sums().enumerate() {
                for rule in sum.rules.iter().filter(|rule| hazards.applies(rule, skill)) {
                    let others = rule.when.iter().filter(|it| !matches!(inputs[it.input], Input::Skill(_)));
                    let (near, own) = others.partition(|it| inputs[it.input].reads_neighbour());
                    terms.push(Term { draw, hazard: rule.hazard, own, near });
                }
            }
            let conditions = terms.iter().flat_map(|term| term.own.iter().chain(&term.near));
            let mut numbers: Vec<_> =
                conditions.flat_map(Condition::inputs).filter(|&it| !inputs[it].is_flag()).collect();
            numbers.sort_unstable();
            numbers.dedup();
            let (rates, reads_neighbours) = (
                hazards.sums().map(|sum| sum.rates[skill]).collect(),
                terms.iter().any(|it| !it.near.is_empty()),
            );
            Program { rates, terms, numbers, reads_neighbours }
        };
        Self {
            reader: Reader::new(columns, geometry),
            flags: inputs.iter().copied().zip(0..).filter(|it| it.0.is_flag()).collect(),
            draws: hazards.failing.len(),
            programs: (0..geometry.controls.len()).map(program).collect(),
            inputs: inputs.clone(),
        }
    }

    /// The hazards of each draw.
    fn hazards(&self, view: &View) -> Vec<f32> {
        let Program { rates, terms, numbers, reads_neighbours } = &self.programs[view.skill()];
        let mut hazards = rates.clone();
        if terms.is_empty() {
            return hazards;
        }
        let neighbours = if *reads_neighbours { view.neighbours() } else { Vec::new() };
        let mut values = vec![[0.0; NEIGHBOURS]; self.inputs.len()];
        view.flags(|flag| self.flags.get(&flag).into_iter().for_each(|&place| values[place][0] = 1.0));
        for (slot, &neighbour) in neighbours.iter().enumerate() {
            view.flags_of(neighbour, |flag| {
                self.flags.get(&flag).into_iter().for_each(|&it| values[it][slot] = 1.0)
            });
        }
        for &place in numbers {
            let (input, row) = (&self.inputs[place], &mut values[place]);
            if input.reads_neighbour() {
                row.iter_mut()
                    .zip(&neighbours)
                    .for_each(|(value, &it)| *value = view.number(input, Some(it)));
            } else {
                row.fill(view.number(input, None));
            }
        }
        let present: [f32; NEIGHBOURS] = std::array::from_fn(|slot| f32::from(slot < neighbours.len()));
        vectorised(
            #[inline(always)]
            || {
                for term in terms {
                    let (mut own, mut near) = ([term.hazard], present);
                    for condition in &term.own {
                        let [first, second] = condition.inputs();
                        condition.narrow(&mut own, &values[first], &values[second]);
                    }
                    if own[0] > 0.0 && !term.near.is_empty() {
                        for condition in &term.near {
                            let [first, second] = condition.inputs();
                            condition.narrow(&mut near, &values[first], &values[second]);
                        }
                        own[0] *= near.iter().sum::<f32>();
                    }
                    hazards[term.draw] += own[0];
                }
            },
        );
        hazards
    }

    /// For each of `subgoals`, its survival by each draw. `table` has the numbers of `state`.
    pub fn draws(
        &self,
        task: &Task,
        state: &State,
        table: &Table,
        subgoals: &[SubgoalId],
    ) -> Vec<Vec<Survival>> {
        let situation = Situation::new(&self.reader, task, state, table);
        let of = |&subgoal: &SubgoalId| {
            let hazards = self.hazards(&situation.of(subgoal));
            let draw = |draw: usize| {
                let spared = (-hazards[draw]).exp();
                let achieved = spared * hazards.get(self.draws + draw).map_or(1.0, |idling| (-idling).exp());
                Survival { achieved, unchanged: spared - achieved, failed: 1.0 - spared }
            };
            (0..self.draws).map(draw).collect()
        };
        subgoals.iter().map(of).collect()
    }

    /// The posterior mean. No subgoal looks better by luck under it, so the best of many can be stated as it is.
    pub fn survivals(
        &self,
        task: &Task,
        state: &State,
        table: &Table,
        subgoals: &[SubgoalId],
    ) -> Vec<Survival> {
        let mean = |draws: Vec<Survival>| {
            let part = |of: fn(&Survival) -> f32| draws.iter().map(of).sum::<f32>() / draws.len() as f32;
            let (achieved, unchanged) = (part(|it| it.achieved), part(|it| it.unchanged));
            Survival { achieved, unchanged, failed: (1.0 - achieved - unchanged).max(0.0) }
        };
        self.draws(task, state, table, subgoals).into_iter().map(mean).collect()
    }
}
