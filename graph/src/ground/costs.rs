//! What each ground subgoal costs, by the task's metric.

use super::Frame;
use super::instantiate::Instantiator;
use crate::condition::{Condition, Setting};
use crate::expression::{Expression, Operation, Update};
use crate::pddl::{Atom, Compiler, Effect, Metric, REWARD, TOTAL_COST, TOTAL_TIME};
use crate::skills::Skill;
use crate::{Error, Scene};

/// The expected cost of one try of a subgoal.
#[derive(Debug, Default)]
pub(crate) struct Cost {
    fixed: f64,
    /// The parts that depend on the scene: a weight, when it applies, and an amount.
    varying: Vec<(f64, Condition, Expression)>,
}

impl Cost {
    /// A gain counts as no cost here.
    pub fn in_setting(&self, setting: &Setting) -> f64 {
        self.beyond(setting, 0.0)
    }

    /// The cost with `more` added, which makes up for any gain. Only under a simulator can it be undefined, and it is then the dearest.
    pub fn beyond(&self, setting: &Setting, more: f64) -> f64 {
        self.expected(setting, more, |condition| f64::from(condition.holds_in(setting)))
    }

    /// The same where each of its conditions holds with some `chance`.
    pub fn expected(&self, setting: &Setting, more: f64, chance: impl Fn(&Condition) -> f64) -> f64 {
        let parts =
            self.varying.iter().map(|(weight, condition, amount)| (weight * chance(condition), amount));
        let varying =
            parts.filter(|it| it.0 != 0.0).map(|it| it.0 * it.1.value(setting.numbers, setting.controls));
        f64::from(f32::MAX).min(self.fixed + more + varying.sum::<f64>()).max(0.0)
    }

    /// Whether it can be below 0. An amount that depends on the state is taken to be 0 or more.
    pub(super) fn may_gain(&self) -> bool {
        let least = |(weight, _, amount): &(f64, _, Expression)| {
            (weight * amount.as_constant().unwrap_or(f64::INFINITY)).min(0.0)
        };
        self.fixed + self.varying.iter().map(least).sum::<f64>() < 0.0
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.varying.iter().map(|(_, condition, _)| condition)
    }
}

impl Frame {
    /// Sets the metric: the scene's, or else the durations, or else `total-cost` less `reward`. It stays empty if no skill bears on it.
    pub(super) fn add_metric(&mut self, scene: &Scene) -> Result<(), Error> {
        let parts = &self.skills.parts;
        let tally =
            |name| parts.vocabulary.functions.get(name).map(|symbol| Atom { symbol, terms: Vec::new() });
        let usual = if parts.onsets.is_empty() {
            &[(TOTAL_COST, 1.0), (REWARD, -1.0)][..]
        } else {
            &[(TOTAL_TIME, 1.0)]
        };
        let mut metric: Metric =
            usual.iter().filter_map(|&(name, weight)| Some((tally(name)?, weight))).collect();
        if let Some(given) = &scene.metric {
            let mut compiler = Compiler::for_scene(&parts.vocabulary, &mut self.objects, &given.place);
            metric = compiler.metric(&given.expr)?;
        }
        let mut is_changed = false;
        for skill in &parts.skills {
            let mut is_set = false;
            skill.effect.visit(&mut |effect| {
                if let Effect::Update(update, _) = effect
                    && metric.iter().any(|(number, _)| number.symbol == update.target.symbol)
                {
                    is_changed = true;
                    is_set |= !update.is_additive();
                }
            });
            if is_set {
                return Err(skill.place.error("only `increase` and `decrease` may change a number of the metric; keep the cost in a number of its own"));
            }
        }
        if is_changed {
            self.metric = metric;
        }
        Ok(())
    }
}

/// The weight in `metric` of the number `term`.
fn weight(metric: &Metric, term: &[u32]) -> f64 {
    metric.iter().filter(|(number, _)| *number.bound(&[]) == *term).map(|(_, weight)| weight).sum()
}

/// What a unit of the amount of `update` costs.
pub(super) fn weight_of(metric: &Metric, update: &Update<Atom>, binding: &[u32]) -> f64 {
    let sign = if update.operation == Some(Operation::Subtract) { -1.0 } else { 1.0 };
    sign * weight(metric, &update.target.bound(binding))
}

impl Instantiator<'_> {
    /// The cost of `skill` under the present binding.
    pub fn cost(&mut self, skill: &Skill) -> Result<Cost, Error> {
        let (frame, mut cost) = (self.frame, Cost::default());
        // Where no skill says how long it takes, each step takes one unit of time.
        let parts = &frame.skills.parts;
        if let Some(time) =
            parts.vocabulary.functions.get(TOTAL_TIME).filter(|&time| !parts.updated[time as usize])
        {
            cost.fixed = weight(&frame.metric, &[time]);
        }
        self.add_cost(&frame.metric, &skill.effect, 1.0, &Condition::default(), &mut cost)?;
        Ok(cost)
    }

    /// The duration of a durative `skill` under the present binding: its cost if time were the metric.
    pub fn duration(&mut self, skill: &Skill) -> Result<Cost, Error> {
        let time = self.frame.skills.parts.vocabulary.functions.get(TOTAL_TIME);
        let metric = Metric::from_iter(time.map(|symbol| (Atom { symbol, terms: Vec::new() }, 1.0)));
        let mut duration = Cost::default();
        self.add_cost(&metric, &skill.effect, 1.0, &Condition::default(), &mut duration)?;
        Ok(duration)
    }

    fn add_cost(
        &mut self,
        metric: &Metric,
        effect: &Effect,
        chance: f64,
        when: &Condition,
        cost: &mut Cost,
    ) -> Result<(), Error> {
        match effect {
            Effect::Set { .. } => {}
            Effect::Update(update, place) => {
                let weight = chance * weight_of(metric, update, &self.binding);
                if weight == 0.0 {
                    return Ok(());
                }
                let amount = self.numberer.expression(&update.amount, &self.binding, place)?;
                match amount.as_constant().filter(|amount| when.is_trivial() && !amount.is_nan()) {
                    Some(amount) => cost.fixed += weight * amount,
                    None => cost.varying.push((weight, when.clone(), amount)),
                }
            }
            Effect::All(parts) => {
                parts.iter().try_for_each(|part| self.add_cost(metric, part, chance, when, cost))?
            }
            Effect::Forall(variables, body) => {
                self.each(variables, &mut |inner| {
                    inner.add_cost(metric, body, chance, when, cost).map(|()| true)
                })?;
            }
            Effect::When { condition, effect, .. } => {
                let mut has_update = false;
                effect.visit(&mut |part| has_update |= matches!(part, Effect::Update(..)));
                if has_update && let Some(mut both) = self.condition(condition)? {
                    both.add(when.clone());
                    self.add_cost(metric, effect, chance, &both, cost)?;
                }
            }
            Effect::Chance(branches) => {
                branches
                    .iter()
                    .try_for_each(|(own, branch)| self.add_cost(metric, branch, chance * own, when, cost))?;
            }
        }
        Ok(())
    }
}
