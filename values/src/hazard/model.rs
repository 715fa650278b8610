//! Hazards as a search evaluates them.

use rustc_hash::FxHashMap;
use subgoal_engine::Survival;
use subgoal_graph::{State, SubgoalId, Task};
use subgoal_learn::vectorised;

use super::situation::{Reader, Situation, View};
use super::{Condition, Hazards, Input};
use crate::network::{Column, Geometry, Table};

/// A number for each of the subgoals that are evaluated together. They fill a processor's widest vector.
type Lanes = [f32; LANES];
const LANES: usize = 16;

/// A rule as one skill has it.
#[derive(Debug)]
struct Term {
    /// The place of its draw, with those for idling after those for failing.
    draw: usize,
    hazard: f32,
    own: Vec<Condition>,
    near: Vec<Condition>,
}

/// The inputs for some subgoals of one skill.
struct Readings {
    /// `[inputs, slots]`, with a slot for each neighbour. An input that reads none is the same in all.
    values: Vec<Lanes>,
    slots: usize,
    /// 1 where there is a subgoal; and for each slot, where it has that neighbour.
    used: Lanes,
    present: Vec<Lanes>,
}

impl Readings {
    #[inline(always)]
    fn of(&self, condition: &Condition, slot: usize) -> [&Lanes; 2] {
        condition.inputs().map(|input| &self.values[input * self.slots + slot])
    }

    /// `shares` times how far all `conditions` hold, unless that is 0 for all.
    #[inline(always)]
    fn narrowed(&self, mut shares: Lanes, conditions: &[Condition], slot: usize) -> Option<Lanes> {
        for condition in conditions {
            let [first, second] = self.of(condition, slot);
            condition.narrow(&mut shares, first, second);
            if shares.iter().fold(0, |any, share| any | share.to_bits()) == 0 {
                return None;
            }
        }
        Some(shares)
    }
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
    pub(super) reader: Reader,
    pub(super) inputs: Vec<Input>,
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

    fn read(&self, program: &Program, views: &[View]) -> Readings {
        let neighbours = |view: &View| if program.reads_neighbours { view.neighbours() } else { Vec::new() };
        let neighbours = Vec::from_iter(views.iter().map(neighbours));
        let slots = neighbours.iter().map(Vec::len).fold(1, usize::max);
        let mut values = vec![[0.0_f32; LANES]; self.inputs.len() * slots];
        // Subgoals that differ only in their controls have most inputs in common.
        let mut first = 0;
        for (lane, (view, own)) in views.iter().zip(&neighbours).enumerate() {
            if !view.has_call_of(&views[first]) || *own != neighbours[first] {
                first = lane;
            }
            let lanes = lane..views.len();
            if first == lane {
                values.iter_mut().filter(|_| lane > 0).for_each(|it| it[lanes.clone()].fill(0.0));
                let mut raise = |flag, chance: f32, slot: usize| {
                    if let Some(it) = self.flags.get(&flag).map(|&place| &mut values[place * slots + slot]) {
                        let highest = it[lane].max(chance);
                        it[lanes.clone()].fill(highest);
                    }
                };
                view.flags(|flag, chance| (0..slots).for_each(|slot| raise(flag, chance, slot)));
                for (slot, &neighbour) in own.iter().enumerate() {
                    view.flags_of(neighbour, |flag, chance| {
                        if flag.reads_neighbour() {
                            raise(flag, chance, slot);
                        }
                    });
                }
            }
            for &place in program.numbers.iter().filter(|&&it| first == lane || self.inputs[it].reads_draw())
            {
                let (input, row) = (&self.inputs[place], &mut values[place * slots..][..slots]);
                let set = |it: &mut Lanes, number: f32| match input.reads_draw() {
                    true => it[lane] = number,
                    false => it[lanes.clone()].fill(number),
                };
                if input.reads_neighbour() {
                    row.iter_mut().zip(own).for_each(|(it, &other)| set(it, view.number(input, Some(other))));
                } else {
                    let number = view.number(input, None);
                    row.iter_mut().for_each(|it| set(it, number));
                }
            }
        }
        let having = |count: usize| {
            std::array::from_fn(|lane| f32::from(neighbours.get(lane).is_some_and(|it| it.len() >= count)))
        };
        Readings { values, slots, used: having(0), present: (1..=slots).map(having).collect() }
    }

    /// The hazards of each draw, for up to [`LANES`] subgoals of one skill.
    fn hazards(&self, views: &[View]) -> Vec<Lanes> {
        let program = &self.programs[views[0].skill()];
        let mut hazards = Vec::from_iter(program.rates.iter().map(|&rate| [rate; LANES]));
        if program.terms.is_empty() {
            return hazards;
        }
        let readings = self.read(program, views);
        if views[0].is_unsure() {
            for (term, lane) in
                program.terms.iter().flat_map(|term| (0..views.len()).map(move |lane| (term, lane)))
            {
                hazards[term.draw][lane] += self.expected(term, &readings, lane);
            }
            return hazards;
        }
        vectorised(
            #[inline(always)]
            || {
                for term in &program.terms {
                    let Some(own) = readings.narrowed(readings.used.map(|it| it * term.hazard), &term.own, 0)
                    else {
                        continue;
                    };
                    let total = &mut hazards[term.draw];
                    if term.near.is_empty() {
                        total.iter_mut().zip(own).for_each(|(total, own)| *total += own);
                        continue;
                    }
                    for (slot, present) in readings.present.iter().enumerate() {
                        if let Some(near) = readings.narrowed(
                            std::array::from_fn(|it| own[it] * present[it]),
                            &term.near,
                            slot,
                        ) {
                            total.iter_mut().zip(near).for_each(|(total, near)| *total += near);
                        }
                    }
                }
            },
        );
        hazards
    }

    /// Tells `add` of each rule's part in the mean hazard of failing, with the neighbour that it is for and its conditions. Returns
    /// the base rate's part.
    pub(super) fn each_part(
        &self,
        view: &View,
        mut add: impl FnMut(Option<u32>, f32, &mut dyn Iterator<Item = &Condition>),
    ) -> f32 {
        let (program, share) = (&self.programs[view.skill()], 1.0 / self.draws as f32);
        let (readings, neighbours) = (self.read(program, std::slice::from_ref(view)), view.neighbours());
        let mut rate = share * program.rates[..self.draws].iter().sum::<f32>();
        for term in program.terms.iter().filter(|term| term.draw < self.draws) {
            let Some(own) = readings.narrowed(readings.used.map(|it| it * share * term.hazard), &term.own, 0)
            else {
                continue;
            };
            match (&term.own[..], &term.near[..]) {
                ([], []) => rate += own[0],
                (_, []) => add(None, own[0], &mut term.own.iter()),
                _ => {
                    for (slot, &neighbour) in neighbours.iter().enumerate() {
                        let near = readings.narrowed(own, &term.near, slot);
                        near.into_iter().for_each(|it| {
                            add(Some(neighbour), it[0], &mut term.near.iter().chain(&term.own))
                        });
                    }
                }
            }
        }
        rate
    }

    /// The hazard of `term` where its flags are only likely: that of the mean chance of getting through.
    fn expected(&self, term: &Term, readings: &Readings, lane: usize) -> f32 {
        let test = |conditions: &[Condition], slot: usize| {
            let (mut share, mut chance) = ([1.0], 1.0);
            for condition in conditions {
                let [first, second] = readings.of(condition, slot).map(|it| &it[lane..]);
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
        let each = (0..readings.slots)
            .filter(|&slot| readings.present[slot][lane] > 0.0)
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
        let mut order = Vec::from_iter(0..subgoals.len());
        order.sort_by_key(|&place| task.without_control(subgoals[place]));
        let views = Vec::from_iter(order.iter().map(|&place| situation.of(subgoals[place])));
        let (mut all, mut places) = (vec![Vec::new(); subgoals.len()], order.into_iter());
        for views in views.chunk_by(|a, b| a.skill() == b.skill()).flat_map(|alike| alike.chunks(LANES)) {
            let hazards = self.hazards(views);
            for (lane, place) in (0..views.len()).zip(&mut places) {
                let draw = |draw: usize| {
                    let spared = (-hazards[draw][lane]).exp();
                    let achieved =
                        spared * hazards.get(self.draws + draw).map_or(1.0, |idling| (-idling[lane]).exp());
                    Survival { achieved, unchanged: spared - achieved, failed: 1.0 - spared }
                };
                all[place] = (0..self.draws).map(draw).collect();
            }
        }
        all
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
