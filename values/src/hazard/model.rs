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

/// The flag whose probability is the value of `input`.
fn flag_of(input: Input) -> Option<Input> {
    if let Input::Confidence(pattern) = input {
        Some(Input::Fact(pattern))
    } else {
        input.is_flag().then_some(input)
    }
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
                conditions.flat_map(Condition::inputs).filter(|&it| flag_of(inputs[it]).is_none()).collect();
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
            flags: inputs
                .iter()
                .zip(0..)
                .filter_map(|(&input, place)| Some((flag_of(input)?, place)))
                .collect(),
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
        let mut raise = |flag, chance: f32, slots: std::ops::Range<usize>| {
            let own = self.flags.get(&flag).map_or(&mut [][..], |&place| &mut values[place][slots]);
            own.iter_mut().for_each(|value: &mut f32| *value = value.max(chance));
        };
        view.flags(|flag, chance| raise(flag, chance, 0..NEIGHBOURS));
        for (slot, &neighbour) in neighbours.iter().enumerate() {
            view.flags_of(neighbour, |flag, chance| {
                if flag.reads_neighbour() {
                    raise(flag, chance, slot..slot + 1);
                }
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
        if view.is_unsure() {
            terms
                .iter()
                .for_each(|term| hazards[term.draw] += self.expected(term, &values, neighbours.len()));
            return hazards;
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

    /// The hazard of `term` where its flags are only likely: that of the mean chance of getting through.
    fn expected(&self, term: &Term, values: &[[f32; NEIGHBOURS]], neighbours: usize) -> f32 {
        let test = |conditions: &[Condition], slot: usize| {
            let (mut share, mut chance) = ([1.0], 1.0);
            for condition in conditions {
                let [first, second] = condition.inputs().map(|it| &values[it][slot..]);
                match self.inputs[condition.input].is_flag() {
                    true => chance *= if condition.to > condition.from { first[0] } else { 1.0 - first[0] },
                    false => condition.narrow(&mut share, first, second),
                }
            }
            (share[0], chance)
        };
        let thinned = |hazard: f32, chance: f32| {
            if chance < 1.0 { -(chance * (-hazard).exp_m1()).ln_1p() } else { hazard }
        };
        let (share, chance) = test(&term.own, 0);
        let each = (0..neighbours)
            .map(|slot| test(&term.near, slot))
            .map(|it| thinned(term.hazard * share * it.0, it.1));
        thinned(if term.near.is_empty() { term.hazard * share } else { each.sum() }, chance)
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
