//! Learned risk as a sum of hazards. A hazard is minus the logarithm of the chance of getting through.
//!
//! A skill has a base rate, and rules add to it. A rule is a conjunction of soft thresholds. One that reads a neighbour counts
//! once for each, so what a log teaches beside one neighbour holds among many. A model keeps several draws of all this from
//! its posterior, and their spread is its doubt.

mod input;
mod situation;
mod trees;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use subgoal_engine::Survival;
use subgoal_graph::{Feature, RiskRule, Signature, State, SubgoalId, Task};
use subgoal_learn::vectorised;

pub(crate) use input::{Input, Names, Role, numeric_inputs};
pub(crate) use situation::{NEIGHBOURS, Reader, Situation, View};
pub(crate) use trees::Tree;

use crate::model::TINY;
use crate::network::{Column, Geometry, Table};

/// A soft threshold on an input: 0 up to the first end of its ramp, and 1 from the second. A missing number gives 0.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Condition {
    /// Its place among the inputs.
    pub input: usize,
    pub from: f32,
    pub to: f32,
    /// A second input, so many times which is added to the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plus: Option<(usize, f32)>,
}

impl Condition {
    /// That a flag `holds`, or does not.
    pub fn flag(input: usize, holds: bool) -> Self {
        Self { input, from: f32::from(!holds), to: f32::from(holds), plus: None }
    }

    /// Multiplies each of `shares` by how far the condition holds of its entry in `first` and `second`.
    #[inline(always)]
    pub fn narrow(&self, shares: &mut [f32], first: &[f32], second: &[f32]) {
        let (slope, factor) = ((self.to - self.from).recip(), self.plus.map_or(0.0, |plus| plus.1));
        for (share, (first, second)) in shares.iter_mut().zip(first.iter().zip(second)) {
            let along = (first + factor * second - self.from) * slope;
            let along = if along > 0.0 { along } else { 0.0 };
            let along = if along < 1.0 { along } else { 1.0 };
            *share *= along * along * (3.0 - 2.0 * along);
        }
    }

    /// Its two inputs, which are the same if it has one.
    pub fn inputs(&self) -> [usize; 2] {
        [self.input, self.plus.map_or(self.input, |plus| plus.0)]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rule {
    pub when: Vec<Condition>,
    pub hazard: f32,
}

/// One draw from the posterior.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sum {
    /// For each skill.
    pub rates: Vec<f32>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Hazards {
    pub inputs: Vec<Input>,
    /// The draws for failing, and for changing nothing in a try that does not fail. A log with no such try gives none of those.
    pub failing: Vec<Sum>,
    pub idling: Vec<Sum>,
    /// The share that the network's own survival has beside these.
    pub network_share: f32,
    /// Whether they came true on held-out tries.
    pub is_calibrated: bool,
}

impl Hazards {
    fn sums(&self) -> impl Iterator<Item = &Sum> {
        self.failing.iter().chain(&self.idling)
    }

    /// Whether one that was read from a file suits so many `skills`.
    pub fn fits(&self, skills: usize) -> bool {
        let is_hazard = |number: &f32| *number >= 0.0 && number.is_finite();
        let is_rule = |rule: &Rule| {
            is_hazard(&rule.hazard)
                && rule.when.iter().flat_map(Condition::inputs).all(|it| it < self.inputs.len())
        };
        let is_sum = |sum: &Sum| {
            sum.rates.len() == skills && sum.rates.iter().all(is_hazard) && sum.rules.iter().all(is_rule)
        };
        !self.failing.is_empty()
            && [0, self.failing.len()].contains(&self.idling.len())
            && (0.0..=1.0).contains(&self.network_share)
            && self.sums().all(is_sum)
    }

    /// Drops the inputs that no rule reads.
    pub fn trim(&mut self) {
        let (all, mut places) = (std::mem::take(&mut self.inputs), FxHashMap::default());
        let rules = self.failing.iter_mut().chain(&mut self.idling).flat_map(|sum| &mut sum.rules);
        for Condition { input, plus, .. } in rules.flat_map(|rule| &mut rule.when) {
            for input in [input].into_iter().chain(plus.as_mut().map(|plus| &mut plus.0)) {
                *input = *places.entry(*input).or_insert_with(|| {
                    self.inputs.push(all[*input]);
                    self.inputs.len() - 1
                });
            }
        }
    }

    /// Whether `rule` can apply to `skill`.
    pub fn applies(&self, rule: &Rule, skill: usize) -> bool {
        rule.when.iter().all(
            |it| !matches!(self.inputs[it.input], Input::Skill(own) if (own == skill) != (it.to > it.from)),
        )
    }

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
