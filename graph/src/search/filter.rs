//! The belief from one scene to the next: Bayes' filter, over scenes and the subgoals between them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::belief::{Belief, Outcome};
use crate::scene::Doubt;
use crate::{Error, Fact, Loading, Numbers, Place, Scene, Skills, SubgoalId, Task, Warning};

/// A fresh reading of a fact that a subgoal has just set overrules the skills if it is this far from what they say.
const CONTRADICTION: f64 = 0.75;

/// One of several cases may move by this much from frame to frame, and its detector have seen nothing new.
const JITTER: f64 = 0.1;

/// What the robot sees of the scene.
#[derive(Clone, Debug)]
pub enum Sight {
    /// All of it, with any confidences.
    Scene(Box<Scene>),
    /// The changeable facts that are in sight and hold, and the numbers that skills change.
    Facts(Vec<Fact>, Numbers),
}

impl From<Scene> for Sight {
    fn from(scene: Scene) -> Self {
        Self::Scene(Box::new(scene))
    }
}

/// A subgoal that has been tried.
#[derive(Clone, Debug)]
pub struct Tried {
    /// The subgoal.
    pub did: Fact,
    /// What its sensor said, if its skill observes.
    pub saw: Option<bool>,
}

/// Bayes' filter: it keeps what a robot has learned of the hidden facts, from one scene to the next.
#[derive(Clone, Debug)]
pub struct Filter {
    /// The last whole scene, and the same with the facts that were last in sight.
    origin: Scene,
    frame: Scene,
    /// The last scene, with all that has been learned of its hidden facts.
    belief: Scene,
    /// The hidden facts that a subgoal may have changed, for which the scene's confidences are out of date.
    touched: BTreeSet<Fact>,
    /// Those of the last subgoal.
    just_touched: BTreeSet<Fact>,
    surprises: Vec<Warning>,
}

impl Filter {
    /// One that believes what `scene` says. A scene in which all is seen needs none.
    pub fn of(skills: &Skills, scene: &Scene) -> Result<Option<Self>, Error> {
        let scene = scene.read_flags(skills)?;
        Ok((!scene.doubts.is_empty() || skills.is_blind()).then(|| Self::new(&scene)))
    }

    /// The flags of `scene` must have been read.
    pub(super) fn new(scene: &Scene) -> Self {
        let (origin, frame, belief) = (scene.clone(), scene.clone(), scene.clone());
        let (touched, just_touched, surprises) = Default::default();
        Self { origin, frame, belief, touched, just_touched, surprises }
    }

    /// One that is back at the belief of the last whole scene.
    pub(super) fn restarted(&self) -> Self {
        Self::new(&self.origin)
    }

    /// The last scene, with all that has been learned of its hidden facts.
    pub fn belief(&self) -> &Scene {
        &self.belief
    }

    /// What the belief had ruled out, and the last update saw all the same.
    pub fn surprises(&self) -> &[Warning] {
        &self.surprises
    }

    /// Whether `scene` gives each hidden fact the confidence that the last whole scene did.
    pub fn is_unmoved_by(&self, skills: &Skills, scene: &Scene) -> bool {
        scene.read_flags(skills).is_ok_and(|scene| scene.confidences() == self.origin.confidences())
    }

    /// Takes in a step, if one was `tried`, and what is in `sight` after it. `task` is any with the skills, and saves a
    /// grounding if it has the belief among its states. `place` names the facts in errors.
    pub fn update(
        &mut self,
        task: &Task,
        tried: Option<&Tried>,
        sight: Sight,
        place: &Place,
    ) -> Result<(), Error> {
        self.surprises.clear();
        self.just_touched.clear();
        let skills = task.skills();
        let (mut frame, listed) = match sight {
            Sight::Scene(mut scene) => {
                scene.inherit_goal(&self.frame);
                self.origin = scene.read_flags(skills).map(Cow::into_owned)?;
                (Some(self.origin.clone()), None)
            }
            Sight::Facts(facts, numbers) if skills.is_blind() => {
                facts.iter().try_for_each(|fact| task.frame.resolve(fact, place).map(drop))?;
                (None, Some((facts, numbers)))
            }
            Sight::Facts(facts, numbers) => {
                task.scene_with(&facts, &numbers, place)?;
                let mut frame = self.frame.with_facts(skills, facts).with_numbers(numbers);
                frame.facts.sort();
                frame.facts.dedup_by(|a, b| a.0 == b.0);
                (Some(frame), None)
            }
        };
        if let Some(tried) = tried {
            task.check_call(&tried.did)?;
            self.predict(task, tried, frame.as_ref(), place)?;
            self.heed(task, tried, place);
        }
        if let Some((facts, numbers)) = listed {
            for fact in facts.into_iter().map(Fact::folded) {
                self.settle(&fact, true, place);
                self.belief.add_fact(fact);
            }
            self.belief = std::mem::take(&mut self.belief).with_numbers(numbers);
        }
        frame.take().into_iter().for_each(|frame| self.see(frame, place));
        Ok(())
    }

    fn surprise(&mut self, place: &Place, what: String) {
        self.surprises
            .push(place.warning(format!("the belief ruled out that {what}; it goes on from what was seen")));
    }

    /// Moves the belief on by the outcome of a subgoal that is most like `frame`.
    fn predict(
        &mut self,
        task: &Task,
        tried: &Tried,
        frame: Option<&Scene>,
        place: &Place,
    ) -> Result<(), Error> {
        let (own_frame, mut start) = task.frame_of(&self.belief)?;
        if !own_frame.is_partly_observed() {
            return Ok(());
        }
        let own;
        let task = if own_frame.shape == task.frame.shape && task.ground.believe(&start).is_some() {
            task
        } else {
            own = Task::load(task.skills().clone(), &self.belief, &Loading::default())?;
            start = own.frame_of(&self.belief)?.1;
            &own
        };
        let Some(before) = task.ground.believe(&start) else { return Ok(()) };
        let named = task.subgoals_named(&tried.did);
        let mut outcomes = outcomes_of(task, &before, &named, tried.saw)?;
        if outcomes.is_empty() {
            self.surprise(place, format!("{} could be done", tried.did));
            let mut assuming = before.clone();
            for literal in named.iter().take(1).flat_map(|&it| &task.subgoal(it).precondition.literals) {
                if task.ground.is_basic(literal.fact()) {
                    assuming.clear(&[literal.fact()]);
                    assuming.bits.set(literal.fact(), literal.is_positive());
                }
            }
            assuming.derive();
            outcomes = outcomes_of(task, &assuming, &named, tried.saw)?;
        }
        let gap = |belief: &Belief| frame.map_or((0, 0.0), |frame| task.gap(belief, frame));
        let ranked = outcomes.into_iter().map(|outcome| (gap(&outcome.after), outcome));
        let nearest = ranked.min_by(|(a, one), (b, other)| {
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(other.probability.total_cmp(&one.probability))
        });
        let Some(((unlike, _), Outcome { after, .. })) = nearest else { return Ok(()) };
        // A try that shows no sign of having happened tells nothing.
        if unlike > 0 && gap(&before).0 == 0 {
            return Ok(());
        }
        if unlike > 0 {
            self.surprise(place, format!("{} could lead to these facts", tried.did));
        }
        for &subgoal in &named {
            let effect = &task.subgoal(subgoal).effect;
            effect.visit(&mut |part| {
                self.just_touched.extend(part.literals.iter().map(|it| task.fact(it.fact())))
            });
        }
        self.touched.extend(self.just_touched.iter().cloned());
        let state = crate::State::believing(after.clone(), subgoal_engine::Status::Open);
        self.belief =
            self.belief.with_facts(task.skills(), task.facts(&state)).with_numbers(task.numbers(&state));
        self.belief.doubts = task.named_doubts(&after);
        Ok(())
    }

    /// Makes the belief agree with a sensor that is never wrong. Where the belief had ruled its reading out, the facts that go
    /// with the one sensed are as the scene had them again, so a search for a thing that has been moved starts over.
    fn heed(&mut self, task: &Task, tried: &Tried, place: &Place) {
        let Some(((fact, accuracy), saw)) = task.skills().sensed_by(&tried.did).zip(tried.saw) else {
            return;
        };
        let (holds, is_hidden) = (saw == (accuracy == 1.0), self.belief.is_hidden(&fact));
        let chance = self.belief.confidences().remove(&fact);
        let chance = chance.unwrap_or_else(|| f64::from(self.belief.facts().any(|it| *it == fact)));
        let is_out_of_sight =
            is_hidden || task.skills().is_blind() && !task.skills().derives(&fact.predicate);
        if accuracy.fract() != 0.0 || chance != f64::from(!holds) || !is_out_of_sight {
            return;
        }
        self.surprise(place, format!("{fact} is {holds}"));
        let prior = self.frame.doubts.iter().find(|it| it.place_of(&fact).is_some());
        let prior = prior.filter(|prior| prior.facts.iter().all(|fact| !self.touched.contains(fact)));
        let doubt = prior.and_then(|prior| prior.given(&fact, [f64::from(!holds), f64::from(holds)]));
        self.replace(doubt.unwrap_or_else(|| Doubt::of_fact(fact, f64::from(holds), 0)));
    }

    fn replace(&mut self, doubt: Doubt) {
        self.belief.facts.retain(|(fact, _)| doubt.place_of(fact).is_none());
        self.belief.retain_doubts(|fact| doubt.place_of(fact).is_none());
        self.belief.doubts.push(doubt);
    }

    /// Weighs evidence about a hidden fact, with these likelihoods if it is false and if it is true. Returns whether that was possible.
    fn weigh(&mut self, fact: &Fact, likelihoods: [f64; 2]) -> bool {
        let Some(doubt) = self.belief.doubts.iter_mut().find(|it| it.place_of(fact).is_some()) else {
            return true;
        };
        doubt.given(fact, likelihoods).map(|given| *doubt = given).is_some()
    }

    /// Learns from a hidden fact that has come into sight.
    fn settle(&mut self, fact: &Fact, holds: bool, place: &Place) {
        if !self.weigh(fact, [f64::from(!holds), f64::from(holds)]) {
            self.surprise(place, format!("{fact} is {holds}"));
        }
    }

    /// Takes all that is in sight from `frame`. A confidence is evidence only as far as it differs from the last frame's.
    fn see(&mut self, frame: Scene, place: &Place) {
        let (believed, reported) = (self.belief.confidences(), frame.confidences());
        let in_sight: BTreeSet<&Fact> = frame.facts().collect();
        for fact in believed.keys().filter(|fact| !reported.contains_key(fact)) {
            self.settle(fact, in_sight.contains(fact), place);
        }
        self.belief.retain_doubts(|fact| reported.contains_key(fact));
        let last = std::mem::take(&mut self.frame.doubts);
        let last: BTreeMap<&Fact, &Doubt> =
            last.iter().flat_map(|it| it.facts.iter().map(move |fact| (fact, it))).collect();
        for doubt in frame.doubts.iter().filter(|doubt| last.get(&doubt.facts[0]) != Some(doubt)) {
            self.revise(doubt, &last, &believed, place);
        }
        self.belief = Scene { doubts: std::mem::take(&mut self.belief.doubts), ..frame.clone() };
        self.frame = frame;
    }

    /// Takes in a `doubt` that has changed since the `last` frame. Each of its cases counts by how much likelier it has become.
    fn revise(
        &mut self,
        doubt: &Doubt,
        last: &BTreeMap<&Fact, &Doubt>,
        believed: &BTreeMap<Fact, f64>,
        place: &Place,
    ) {
        let earlier = |fact: &Fact| {
            let (own, known) = (last.get(fact)?, believed.get(fact)?);
            let place = own.place_of(fact)?;
            Some((own.worlds.chance(|row| row.has(place)), own.rest(), *known))
                .filter(|it| it.0.fract() != 0.0)
        };
        let (rest_now, mut evidence) = (doubt.rest(), Vec::new());
        for (fact, now) in doubt.confidences() {
            let Some((then, rest_then, known)) = earlier(fact) else { continue };
            // No evidence moves a certainty, but a detector that changes its mind has seen the world change.
            let (is_fresh, [off_now, off_then]) =
                (self.just_touched.contains(fact), [now, then].map(|it| (it - known).abs()));
            let has_turned =
                if is_fresh { off_now >= CONTRADICTION } else { off_now > 0.5 && off_then <= 0.5 };
            if has_turned && known.fract() == 0.0 && (doubt.facts.len() == 1 || (now - then).abs() >= JITTER)
            {
                self.surprise(place, format!("{fact} is {}", now > 0.5));
                return self.replace(doubt.clone());
            }
            let of_rest = rest_now
                .zip(rest_then)
                .map(|(now, then)| if then > 0.0 { (now / then).max(1e-9) } else { 1.0 });
            // The last reading of a fact that has just been set was of another state.
            evidence.push((
                fact,
                known,
                of_rest.map(|rest| if is_fresh { [1.0 - now, now] } else { [rest, now / then] }),
            ));
        }
        let is_comparable = evidence.iter().all(|it| it.2.is_some())
            && evidence.len()
                == doubt.confidences().filter(|it| it.1 > 0.0 || earlier(it.0).is_some()).count()
            && !evidence.is_empty();
        if !is_comparable {
            self.replace(doubt.clone());
        }
        for (fact, known, likelihoods) in evidence {
            let certainty = (known.fract() == 0.0).then_some([1.0 - known, known]);
            if likelihoods.filter(|_| is_comparable).or(certainty).is_some_and(|it| !self.weigh(fact, it)) {
                self.surprise(place, format!("{fact} has the confidence that it is given"));
                return self.replace(doubt.clone());
            }
        }
    }
}

/// The outcomes of a subgoal that agree with what its sensor `saw`, or all if none does.
fn outcomes_of<'a>(
    task: &'a Task,
    before: &Belief<'a>,
    named: &[SubgoalId],
    saw: Option<bool>,
) -> Result<Vec<Outcome<'a>>, Error> {
    for senses in [saw.is_some(), false] {
        for &subgoal in named {
            let mut outcomes = task.sightings(before.clone(), subgoal, senses)?;
            outcomes.retain(|outcome| outcome.saw.is_none() || outcome.saw == saw);
            if !outcomes.is_empty() {
                return Ok(outcomes);
            }
        }
    }
    Ok(Vec::new())
}

impl Task {
    /// How many of the facts in sight `belief` and `frame` differ in, and how far apart their numbers are.
    fn gap(&self, belief: &Belief, frame: &Scene) -> (usize, f64) {
        let (seen, senses): (BTreeSet<&Fact>, _) = (frame.facts().collect(), self.ground.senses());
        let facts = (0..self.ground.numeric.first_bit)
            .filter(|&it| self.ground.is_basic(it) && senses.is_in_sight(it));
        let facts = facts.map(|fact| (self.fact(fact), belief.bits.get(fact)));
        let numbers = self
            .number_terms()
            .zip(&belief.numbers)
            .filter_map(|(term, own)| Some(frame.number(&term)? - own.get()));
        (
            facts.filter(|(fact, holds)| seen.contains(fact) != *holds && !frame.is_hidden(fact)).count(),
            numbers.filter(|gap| !gap.is_nan()).map(f64::abs).sum(),
        )
    }
}
