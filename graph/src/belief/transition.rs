//! What a subgoal does to a belief: Bayes' filter, for each thing that the robot may come to see.

use std::collections::BTreeMap;

use super::{Belief, Factor, Facts, Row};
use crate::condition::Condition;
use crate::effect::{Branch, Effect};
use crate::expression::Real;
use crate::ground::Subgoal;
use crate::limits::OUTCOMES;
use crate::{Error, Place};

/// One way in which the robot may see a subgoal go, short of a failure.
#[derive(Clone)]
pub(crate) struct Outcome<'a> {
    pub probability: f64,
    /// What its sensor says.
    pub saw: Option<bool>,
    pub after: Belief<'a>,
}

/// Chances, and effects under conditions in doubt, that share a factor or a fact with no others.
#[derive(Default)]
struct Cluster {
    effect: Effect,
    /// The facts in doubt that it reads, and all that it may change.
    read: Facts,
    written: Facts,
    /// What ties it to others: the first fact of each of its factors, the facts that it changes, and `NUMBERS` if it changes any.
    keys: Facts,
}

const NUMBERS: u32 = u32::MAX;

/// What the robot sees of a cluster: which of its facts in sight hold afterwards, and the numbers if it may change any.
type Sight = (Facts, Option<Vec<Real>>);

struct Step<'a> {
    before: Belief<'a>,
    controls: &'a [f64],
    blame: &'a Place,
    /// What happens in every world.
    sure: Effect,
    clusters: Vec<Cluster>,
}

impl<'a> Step<'a> {
    fn sort(&mut self, effect: &Effect) -> Result<(), Error> {
        self.sure.literals.extend_from_slice(&effect.literals);
        self.sure.updates.extend_from_slice(&effect.updates);
        for part in &effect.conditional {
            match self.before.residual(&part.0, self.controls, self.blame)?.as_constant() {
                Some(true) => self.sort(&part.1)?,
                Some(false) => {}
                None => self.cluster(Effect { conditional: [part.clone()].into(), ..Effect::default() })?,
            }
        }
        let mut chances = effect.chances.iter();
        chances
            .try_for_each(|part| self.cluster(Effect { chances: [part.clone()].into(), ..Effect::default() }))
    }

    /// A fact that fails the episode ties nothing together, as no world is left in which it holds.
    fn cluster(&mut self, effect: Effect) -> Result<(), Error> {
        let (Belief { doubts, ground, .. }, mut own) = (&self.before, Cluster::default());
        let mut conditions: Vec<&Condition> = Vec::new();
        effect.visit(&mut |part| {
            conditions.extend(part.conditional.iter().map(|it| &it.0));
            own.written
                .extend(part.literals.iter().map(|it| it.fact()).filter(|&it| !ground.senses().is_fatal(it)));
            own.keys.extend((!part.updates.is_empty()).then_some(NUMBERS));
        });
        for condition in conditions {
            self.before.residual(condition, self.controls, self.blame)?.add_facts(&mut own.read);
        }
        let places = doubts.places_of(&[&own.read[..], &own.written].concat());
        own.keys.extend(places.into_iter().map(|place| doubts.factors[place].facts[0]));
        own.keys.extend_from_slice(&own.written);
        own.effect = effect;
        let keys = own.keys.clone();
        for other in self.clusters.extract_if(.., |other| other.keys.iter().any(|key| keys.contains(key))) {
            own.effect.conditional.extend(other.effect.conditional);
            own.effect.chances.extend(other.effect.chances);
            own.read.extend(other.read);
            own.written.extend(other.written);
            own.keys.extend(other.keys.into_iter().filter(|key| !keys.contains(key)));
        }
        self.clusters.push(own);
        Ok(())
    }

    /// For each thing that may be seen of `cluster`, its probability and the facts out of sight. `prior` has all the doubts
    /// that it touches.
    fn play(&self, cluster: &Cluster, prior: &Factor) -> Result<Vec<(Sight, f64, Factor)>, Error> {
        let (ground, senses) = (self.before.ground, self.before.ground.senses());
        let all = Row::new(prior.facts.iter().chain(&cluster.written).copied(), 0.0).holding;
        let (in_sight, hidden): (Facts, Facts) = all.into_iter().partition(|&fact| senses.is_in_sight(fact));
        let mut effect = cluster.effect.clone();
        (effect.literals, effect.updates) = (self.sure.literals.clone(), self.sure.updates.clone());
        let (mut sights, mut world) = (BTreeMap::<Sight, Vec<Row>>::new(), self.before.bits.clone());
        for row in &prior.rows {
            prior.facts.iter().for_each(|&fact| world.set(fact, false));
            row.holding.iter().for_each(|&fact| world.set(fact, true));
            ground.complete(&mut world, &[], None);
            let setting = ground.setting(&world, &self.before.numbers, self.controls);
            for branch in effect.branches(&setting, self.blame)?.iter().filter(|it| !self.fails(it)) {
                let (bits, numbers) = branch.apply(&setting);
                let holding = |facts: &Facts| facts.iter().copied().filter(|&fact| bits.get(fact)).collect();
                let sight = (holding(&in_sight), cluster.keys.contains(&NUMBERS).then_some(numbers));
                let weight = row.weight * branch.probability;
                sights.entry(sight).or_default().push(Row { holding: holding(&hidden), weight, ..*row });
            }
        }
        if senses.is_blind && sights.len() > 1 {
            let cause = "under `:contingent` nothing is seen but by sensing, so no number may change by chance or by a hidden fact";
            return Err(self.blame.error(cause));
        }
        let total = |rows: &[Row]| rows.iter().map(|row| row.weight).sum::<f64>();
        let sights = sights.into_iter().filter(|(_, rows)| total(rows) > 0.0);
        Ok(sights.map(|(sight, rows)| (sight, total(&rows), Factor::new(hidden.clone(), rows))).collect())
    }

    fn fails(&self, branch: &Branch) -> bool {
        branch.literals.iter().any(|it| it.is_positive() && self.before.ground.senses().is_fatal(it.fact()))
    }

    fn outcomes(&self, probability: f64) -> Result<Vec<Outcome<'a>>, Error> {
        let (mut after, setting) = (self.before.clone(), self.before.setting(self.controls));
        let sure = self.sure.branches(&setting, self.blame)?.remove(0);
        if self.fails(&sure) {
            return Ok(Vec::new());
        }
        let mut plays = Vec::new();
        for cluster in &self.clusters {
            plays.push(self.play(cluster, &after.take(&[&cluster.read[..], &cluster.written].concat()))?);
        }
        let set: Facts = sure.literals.iter().map(|literal| literal.fact()).collect();
        if set.iter().any(|&fact| after.doubts.unsure.get(fact)) {
            after.clear(&set);
        }
        (after.bits, after.numbers) = sure.apply(&setting);
        let mut outcomes = vec![Outcome { probability, saw: None, after }];
        for (cluster, sights) in self.clusters.iter().zip(plays) {
            OUTCOMES.check(outcomes.len() * sights.len(), self.blame)?;
            outcomes = outcomes.into_iter().flat_map(|it| std::iter::repeat_n(it, sights.len())).collect();
            for (outcome, ((holding, numbers), chance, factor)) in
                outcomes.iter_mut().zip(sights.iter().cycle())
            {
                outcome.probability *= chance;
                cluster
                    .written
                    .iter()
                    .for_each(|&fact| outcome.after.bits.set(fact, holding.contains(&fact)));
                outcome.after.insert(factor.clone());
                numbers.iter().for_each(|numbers| outcome.after.numbers.clone_from(numbers));
            }
        }
        Ok(outcomes)
    }
}

impl<'a> Belief<'a> {
    /// What the robot may see come of `subgoal`, with its sensor's reading if it `senses`. The rest of the probability is
    /// failure: a world in which the precondition was false, or which is in the failure set afterwards.
    pub fn outcomes(
        mut self,
        subgoal: &Subgoal,
        controls: &'a [f64],
        senses: bool,
        blame: &'a Place,
    ) -> Result<Vec<Outcome<'a>>, Error> {
        let mut probability = 1.0;
        for condition in
            [&subgoal.precondition].into_iter().chain(subgoal.constraint.iter().map(|it| &it.condition))
        {
            probability *= self.require(&self.residual(condition, controls, blame)?);
            if probability == 0.0 {
                return Ok(Vec::new());
            }
        }
        let mut outcomes = Vec::new();
        if subgoal.effect.is_empty() {
            outcomes.push(Outcome { probability, saw: None, after: self });
        } else {
            let mut step =
                Step { before: self, controls, blame, sure: Effect::default(), clusters: Vec::new() };
            step.sort(&subgoal.effect)?;
            for mut outcome in step.outcomes(probability)? {
                let Belief { ground, bits, numbers, .. } = &mut outcome.after;
                let is_finite = numbers.iter().all(|number| !number.get().is_infinite());
                ground.numeric.compare(bits, numbers, Some(&step.before.numbers));
                outcome.after.derive();
                let always = outcome.after.residual(&outcome.after.ground.always, &[], blame)?;
                outcome.probability *= outcome.after.require(&always);
                outcomes.extend((is_finite && outcome.probability > 0.0).then_some(outcome));
            }
        }
        let Some(sensor) = subgoal.sensor.as_deref().filter(|_| senses) else { return Ok(outcomes) };
        let seen = Condition::of_fact(sensor.fact);
        let mut readings = Vec::new();
        for outcome in outcomes {
            let seen = outcome.after.residual(&seen, &[], blame)?;
            for (mut reading, saw) in std::iter::repeat_n(outcome, 2).zip([true, false]) {
                let right = if saw { sensor.accuracy } else { 1.0 - sensor.accuracy };
                reading.probability *= reading.after.weigh(&seen, [1.0 - right, right]);
                readings.extend((reading.probability > 0.0).then_some(Outcome { saw: Some(saw), ..reading }));
            }
        }
        Ok(readings)
    }
}
