//! Grounding: from skills and a scene to numbered facts and subgoals.

mod clashes;
mod costs;
mod deviations;
mod exclusion;
mod focus;
mod frame;
mod functions;
mod gains;
mod hidden;
mod instantiate;
mod join;
mod missing;
mod numeric;
mod query;
mod rules;
mod slips;
mod typing;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use costs::Cost;
pub(crate) use focus::{Focus, Scope, choose_focus};
pub(crate) use frame::{Frame, Start};
use gains::Potential;
use instantiate::Instantiator;
use numeric::Numeric;
pub(crate) use rules::Rule;
use rules::Rules;

use crate::belief::{Belief, Senses};
use crate::condition::{Condition, Setting};
use crate::effect::Effect;
use crate::expression::Real;
use crate::limits::Limit;
use crate::pddl::REWARD;
use crate::state::Bits;
use crate::{Error, Loading, Warning};

/// With fewer subgoals, looking for those that exclude themselves costs more than it saves.
const WORTH_PRUNING: usize = 4096;

/// A predicate or skill followed by its arguments, all by number.
pub(crate) type Tuple = SmallVec<[u32; 6]>;

/// Facts, numbered in the order first seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub list: Vec<Tuple>,
    numbers: FxHashMap<Tuple, u32>,
}

impl Facts {
    pub fn add(&mut self, fact: Tuple) {
        if !self.numbers.contains_key(&fact) {
            self.numbers.insert(fact.clone(), self.list.len() as u32);
            self.list.push(fact);
        }
    }

    pub fn get(&self, fact: &[u32]) -> Option<u32> {
        self.numbers.get(fact).copied()
    }
}

pub(crate) struct Subgoal {
    /// The skill and its arguments.
    pub call: Tuple,
    /// The parts of its precondition that read no control.
    pub precondition: Condition,
    /// If its skill has controls, the other parts.
    pub constraint: Option<Box<Constraint>>,
    pub effect: Effect,
    /// Only a task with hidden facts has sensors, and none of a fact that is always the same.
    pub sensor: Option<Box<Sensor>>,
}

/// What a subgoal observes after its effect.
pub(crate) struct Sensor {
    pub fact: u32,
    /// How often its reading is right.
    pub accuracy: f64,
}

/// What a precondition asks of the controls.
pub(crate) struct Constraint {
    /// How many controls there are.
    pub controls: usize,
    pub condition: Condition,
}

pub(crate) struct Ground {
    /// Every changeable fact that can come to hold, in sorted order.
    pub facts: Facts,
    /// In the sorted order of their calls.
    pub subgoals: Vec<Subgoal>,
    /// The cost of each subgoal by its call. A task with no costs has none.
    pub costs: FxHashMap<Tuple, Cost>,
    pub has_costs: bool,
    pub potential: Potential,
    /// By its call too, the duration of each durative one.
    pub durations: FxHashMap<Tuple, Cost>,
    pub goal: Condition,
    pub always: Condition,
    pub numeric: Numeric,
    pub rules: Rules,
    pub exclusions: Vec<exclusion::Pairs>,
    pub warnings: Vec<Warning>,
    /// Whether a simulator says what comes of a subgoal, so that any fact or number may change.
    pub is_simulated: bool,
    /// Only a task whose states are beliefs has them.
    pub senses: Option<Senses>,
    /// For each of a state's numbers. It is empty if all are exact.
    pub deviations: Vec<Option<deviations::Deviation>>,
}

impl Ground {
    /// For a task whose states are beliefs.
    pub fn senses(&self) -> &Senses {
        self.senses.as_ref().expect("only a task with hidden facts has beliefs")
    }

    /// The bits of a state: one for each fact, and then one for each comparison.
    pub fn bit_count(&self) -> usize {
        self.facts.list.len() + self.numeric.comparisons.len()
    }

    /// Whether effects set the bit `fact`, and neither a rule nor a comparison.
    pub fn is_basic(&self, fact: u32) -> bool {
        fact < self.numeric.first_bit && !self.rules.derives(fact)
    }

    /// The facts and numbers of `start`, if `subgoals` has all that is applicable from there on.
    pub fn read(&self, start: &Start) -> Option<(Bits, Vec<Real>)> {
        let mut bits = Bits::new(self.bit_count());
        for fact in &start.facts {
            match self.facts.get(fact) {
                Some(fact) => bits.set(fact, true),
                // No condition mentions it.
                None if self.is_simulated => {}
                None => return None,
            }
        }
        let numbers = self.numeric.read(&start.numbers)?;
        self.complete(&mut bits, &numbers, None);
        self.exclusions.iter().all(|pairs| pairs.cover(&bits)).then_some((bits, numbers))
    }

    /// Sets the bits that follow from the basic facts and the numbers. `before` are any numbers that they are right for.
    #[inline]
    pub fn complete(&self, bits: &mut Bits, numbers: &[Real], before: Option<&[Real]>) {
        if !numbers.is_empty() {
            self.numeric.compare(bits, numbers, before);
        }
        if !self.rules.heads().is_empty() {
            self.rules.derive(bits);
        }
    }

    pub fn setting<'a>(&'a self, bits: &'a Bits, numbers: &'a [Real], controls: &'a [f64]) -> Setting<'a> {
        Setting { bits, numbers, controls, drawn: &self.numeric.drawn }
    }
}

/// The ground task, and the bits and numbers of its start. A hidden fact is as it is likelier.
pub(crate) fn ground(
    frame: &Frame,
    start: &Start,
    most_subgoals: Limit,
    loading: &Loading,
) -> Result<(Ground, Bits, Vec<Real>), Error> {
    let (mut ground, lacks_numbers) = instantiate_all(frame, start, most_subgoals, loading)?;
    let Belief { bits, numbers, .. } =
        ground.believe(start).expect("a grounding covers the start that it was made for");
    if lacks_numbers {
        missing::check(frame, start, &ground, &bits, loading)?;
    }
    ground.add_deviations(frame, start)?;
    if frame.is_partly_observed() {
        let mut hidden = Bits::new(ground.bit_count());
        start.hidden().filter_map(|fact| ground.facts.get(fact)).for_each(|fact| hidden.set(fact, true));
        let setting = ground.setting(&bits, &numbers, &[]);
        ground.senses = Some(Senses::new(&ground, hidden, frame.skills.is_blind(), &setting));
        return Ok((ground, bits, numbers));
    }
    // A focus that cannot serve is widened at once if that is proved here, and otherwise only after a long search.
    if (ground.subgoals.len() >= WORTH_PRUNING || frame.focus.is_some()) && !ground.is_simulated {
        ground.exclusions = exclusion::prune(&mut ground, &bits, frame.objects.len(), loading)?;
        if let Some(reason) = exclusion::refute_goal(&ground, &bits, frame.objects.len(), loading)? {
            ground.goal = Condition::never();
            ground.exclusions.push(reason);
        }
    }
    Ok((ground, bits, numbers))
}

/// With the task comes whether it reads a number that has no value at the start.
fn instantiate_all(
    frame: &Frame,
    start: &Start,
    most_subgoals: Limit,
    loading: &Loading,
) -> Result<(Ground, bool), Error> {
    let mut reachable = join::reachable(frame, start, most_subgoals, loading)?;
    // Sorted, the numbering does not depend on the order in which the scene lists its facts.
    reachable.facts.sort_unstable();
    reachable.calls.sort_unstable();
    let mut facts = Facts::default();
    reachable.facts.into_iter().for_each(|fact| facts.add(fact));

    let parts = &frame.skills.parts;
    let mut instantiator = Instantiator::new(frame, start, Some(&facts), loading);
    let mut subgoals = Vec::with_capacity(reachable.calls.len());
    let (mut rules, mut costs, mut durations) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    let mut gains = Vec::new();
    for call in reachable.calls {
        let rule = (call[0] as usize).checked_sub(parts.skills.len()).map(|rule| &parts.rules[rule]);
        let skill = rule.unwrap_or_else(|| &parts.skills[call[0] as usize]);
        instantiator.bind(&call[1..], &skill.place);
        let Some(mut precondition) = instantiator.precondition(skill)? else { continue };
        let effect = instantiator.effect(&skill.effect)?;
        if rule.is_some() {
            let head = effect.literals[0].fact();
            let stratum = parts.vocabulary.strata[&facts.list[head as usize][0]];
            rules.push(Rule { head, body: precondition, stratum });
        } else {
            let controls = skill.controls.len();
            let constraint = (controls > 0)
                .then(|| Box::new(Constraint { controls, condition: precondition.split_off_controls() }));
            if !frame.metric.is_empty() {
                let cost = instantiator.cost(skill)?;
                if cost.may_gain() {
                    let mut own = Vec::new();
                    instantiator.list_gains(&skill.effect, &precondition.literals, &[], &mut own)?;
                    gains.push(own);
                }
                costs.insert(call.clone(), cost);
            }
            if skill.onset.is_some() {
                durations.insert(call.clone(), instantiator.duration(skill)?);
            }
            let sensor =
                skill.sensor.as_ref().filter(|_| frame.is_partly_observed()).and_then(|(atom, accuracy)| {
                    Some(Box::new(Sensor { fact: facts.get(&atom.bound(&call[1..]))?, accuracy: *accuracy }))
                });
            subgoals.push(Subgoal { call, precondition, constraint, effect, sensor });
        }
    }
    instantiator.bind(&[], &frame.place);
    let goal = instantiator.condition(&frame.goal)?.unwrap_or_else(Condition::never);
    let always = instantiator.condition(&frame.always)?.unwrap_or_else(Condition::never);

    let lacks_numbers = reachable.lacks_numbers || !instantiator.numberer.missing.is_empty();
    let (numeric, mut warnings) = (instantiator.numberer.numeric, reachable.warnings);
    for warning in instantiator.numberer.warnings {
        if warnings.iter().all(|known| known.place != warning.place) {
            warnings.push(warning);
        }
    }
    let stratum = |(fact, number): (&Tuple, u32)| Some((number, *parts.vocabulary.strata.get(&fact[0])?));
    let rules = Rules::new(rules, facts.list.iter().zip(0..).filter_map(stratum).collect());
    let is_simulated = frame.skills.is_simulated();
    let mut has_costs = !frame.metric.is_empty();
    // What is left to gain must be in sight.
    let is_basic = |fact| {
        let is_hidden =
            || frame.skills.is_blind() || frame.hidden.binary_search(&facts.list[fact as usize]).is_ok();
        fact < numeric.first_bit && !rules.derives(fact) && !is_hidden()
    };
    let potential = Potential::new(&gains, &subgoals, &goal, is_basic).or_else(|gain| {
        let cause =
            "nothing bounds this gain by the metric, as it has no fixed amount or uses up no fact for good";
        // PPDDL gives such rewards beside a goal, whose probability comes first.
        if parts.vocabulary.functions.name(gain.function) != REWARD {
            return Err(gain.place.error(format!("{cause}; state the metric as a cost")));
        }
        warnings.push(gain.place.warning(format!("{cause}, so no cost is given and the plan saves steps")));
        has_costs = false;
        costs.clear();
        Ok(Potential::default())
    })?;
    let ground = Ground {
        has_costs,
        potential,
        facts,
        subgoals,
        costs,
        durations,
        goal,
        always,
        numeric,
        rules,
        exclusions: Vec::new(),
        warnings,
        is_simulated,
        senses: None,
        deviations: Vec::new(),
    };
    Ok((ground, lacks_numbers))
}
