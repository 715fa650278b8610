//! Finding, in a task, the states and subgoals that are given by name.

use std::sync::Arc;

use super::{SubgoalId, Task};
use crate::controls::Draws;
use crate::ground::{Frame, Start, Tuple};
use crate::state::Bits;
use crate::{Error, Fact, Numbers, Place, Scene, State, Warning};

/// What a scene is to a task.
pub(crate) enum Located {
    /// One of its states, with the likely slips in that scene.
    At(State, Vec<Warning>),
    /// The start of this other task, which shares its grounding.
    WithOtherAttributes(Box<Task>),
    /// It needs grounding anew.
    Outside,
}

impl Task {
    /// The state in which `facts` are the changeable facts that hold, and the numbers are those of the start. `place`
    /// names them in errors.
    ///
    /// It is `None` if grounding found them out of reach from the start. That needs a new task, from
    /// [`Scene::with_facts`].
    pub fn state(&self, facts: &[Fact], place: &Place) -> Result<Option<State>, Error> {
        if self.has_numbers() || self.ground.is_simulated || self.has_beliefs() {
            return self.state_of(&self.scene_with(facts, &self.numbers(&self.start), place)?);
        }
        let is_frozen = |fact: &Tuple| self.frame.is_fixed(fact[0], fact[1..].iter().copied());
        let (mut frozen, facts): (Vec<_>, _) =
            self.changeable(facts, place)?.into_iter().partition(is_frozen);
        frozen.sort_unstable();
        frozen.dedup();
        if !self.frame.frozen().eq(&frozen) {
            return Ok(None);
        }
        Ok(self.state_from(&Start { facts, ..Start::default() }, &self.scene))
    }

    /// The frame of `scene` under this task's focus.
    pub(crate) fn frame_of(&self, scene: &Scene) -> Result<(Frame, Start), Error> {
        Frame::new(self.skills().clone(), scene, self.frame.focus.clone())
    }

    fn changeable(&self, facts: &[Fact], place: &Place) -> Result<Vec<Tuple>, Error> {
        let mut tuples = Vec::with_capacity(facts.len());
        for fact in facts {
            let tuple = self.frame.resolve(fact, place)?;
            if !self.frame.is_fluent(tuple[0]) && self.frame.fixed.get(&tuple).is_none() {
                let cause = format!("{fact} is false in the scene and no skill changes it; give a new scene");
                return Err(place.error(cause));
            }
            if self.frame.is_fluent(tuple[0]) && !self.skills().parts.vocabulary.is_derived(tuple[0]) {
                tuples.push(tuple);
            }
        }
        Ok(tuples)
    }

    /// The start scene with these changeable facts and numbers. `place` names them in errors. Each number that a state
    /// holds must be among them, as a stale value would be planned on without a word.
    pub fn scene_with(&self, facts: &[Fact], numbers: &Numbers, place: &Place) -> Result<Scene, Error> {
        self.changeable(facts, place)?;
        for (term, &value) in numbers {
            if !value.is_finite() || self.scene.number(term).is_none() {
                self.frame.resolve_number(term, value, place)?;
            }
        }
        let numbers: Numbers = numbers.iter().map(|(term, &value)| (term.clone().folded(), value)).collect();
        let functions = &self.skills().parts.vocabulary.functions;
        let is_changed =
            |term: &Fact| functions.get(&term.predicate).is_some_and(|it| self.skills().is_updated(it));
        if let Some(missing) =
            self.numbers(&self.start).into_keys().find(|term| is_changed(term) && !numbers.contains_key(term))
        {
            return Err(place.error(format!("`numbers` lacks {missing}, which a skill changes")));
        }
        let scene = self.scene.with_facts(self.skills(), facts.iter().cloned());
        Ok(scene.with_numbers(numbers))
    }

    /// The state of `scene`, or `None` if it needs a new task: its objects, attributes, fixed facts, goal or
    /// failure set differ, or its facts are out of reach from the start.
    pub fn state_of(&self, scene: &Scene) -> Result<Option<State>, Error> {
        let (frame, start) = self.frame_of(scene)?;
        Ok((frame.digest == self.frame.digest).then(|| self.state_from(&start, scene)).flatten())
    }

    /// The state of `scene`, whose changeable part is `start`.
    pub(super) fn state_from(&self, start: &Start, scene: &Scene) -> Option<State> {
        if self.has_beliefs() {
            return Some(self.first_state(self.ground.believe(start)?).ok()?.0);
        }
        let (bits, numbers) = self.ground.read(start)?;
        let state = self.settle(bits, numbers, None);
        (!self.is_beyond_focus(&state)).then(|| self.keep_if_simulated(state, scene))
    }

    pub(crate) fn locate(&self, scene: &Scene) -> Result<Located, Error> {
        let (frame, start) = self.frame_of(scene)?;
        let is_foreseen = || self.ground.believe(&start).is_some_and(|it| self.bound.foresees(it.point()));
        if frame.shape != self.frame.shape || self.has_beliefs() && !is_foreseen() {
            return Ok(Located::Outside);
        }
        Ok(match self.state_from(&start, scene) {
            None => Located::Outside,
            Some(state) if frame.digest == self.frame.digest => Located::At(state, frame.warnings),
            Some(start) => Located::WithOtherAttributes(Box::new(self.reframed(frame, scene.clone(), start))),
        })
    }

    /// The task that starts in `scene` and shares this one's grounding. `frame` and `start` are those of `scene`.
    pub(crate) fn reframed(&self, mut frame: Frame, scene: Scene, start: State) -> Self {
        frame.warnings.extend(self.ground.warnings.iter().cloned());
        Self {
            frame,
            scene,
            start,
            ground: Arc::clone(&self.ground),
            relaxation: Arc::clone(&self.relaxation),
            careful: Arc::clone(&self.careful),
            bound: Arc::clone(&self.bound),
            triggers: Arc::clone(&self.triggers),
            draws: Arc::clone(&self.draws),
            cells: self.cells.clone(),
            keeps_all_facts: self.keeps_all_facts,
            ground_digest: self.ground_digest,
        }
    }

    /// The same task with another start, which is the state of `scene`.
    pub(crate) fn starting_at(self, scene: Scene, start: State) -> Self {
        Self { scene, start, ..self }
    }

    /// The bytes that its drawn subgoals take. They last as long as the task does.
    pub(crate) fn drawn_bytes(&self) -> usize {
        self.draws.len() * Draws::BYTES
    }

    /// The same task with no subgoal drawn yet.
    pub(crate) fn without_draws(self) -> Self {
        Self { draws: Arc::default(), ..self }
    }

    /// Whether its states and subgoals mean the same in `other`.
    pub(crate) fn shares_ground_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ground, &other.ground) && Arc::ptr_eq(&self.draws, &other.draws)
    }

    /// The names of the attributes in which an object in focus differs from itself in `other`, which shares the grounding.
    pub(crate) fn attributes_that_differ<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        self.frame.attributes.iter().zip(&other.frame.attributes).take(self.frame.in_focus).flat_map(
            |(own, other)| {
                let names = own.keys().chain(other.keys());
                names.filter(|&name| own.get(name) != other.get(name)).map(String::as_str)
            },
        )
    }

    /// Those facts of a state of `other` that this task has too.
    pub(crate) fn translate(&self, other: &Self, state: &State) -> Bits {
        if self.shares_ground_with(other) {
            return state.bits().clone();
        }
        let mut bits = Bits::new(self.ground.bit_count());
        for fact in other.facts(state).into_iter().chain(other.derived_facts(state)) {
            let tuple =
                self.frame.tuple(self.skills().parts.vocabulary.predicates.get(&fact.predicate), &fact);
            if let Some(number) = tuple.and_then(|tuple| self.ground.facts.get(&tuple)) {
                bits.set(number, true);
            }
        }
        bits
    }

    /// The subgoals that are written as `call`. There are several only if skills share a name.
    pub(crate) fn subgoals_named(&self, call: &Fact) -> Vec<SubgoalId> {
        let mut named = Vec::new();
        for (skill, number) in self.skills().parts.skills.iter().zip(0..) {
            if skill.name != call.predicate
                || call.arguments.len() != skill.parameters.len() + skill.controls.len()
            {
                continue;
            }
            let (arguments, values) = call.arguments.split_at(skill.parameters.len());
            let objects = arguments.iter().map(|name| self.frame.objects.find(name));
            let tuple: Option<Tuple> = std::iter::once(Some(number)).chain(objects).collect();
            let control: Option<Vec<f64>> =
                values.iter().map(|value| value.parse().ok().filter(|it: &f64| it.is_finite())).collect();
            if let (Some(tuple), Some(control)) = (tuple, control)
                && let Ok(ground) = self.ground.subgoals.binary_search_by(|it| it.call.cmp(&tuple))
            {
                let ground = SubgoalId(ground as u32);
                named.push(if control.is_empty() { ground } else { self.with_control(ground, &control) });
            }
        }
        named
    }

    /// The subgoal that is written as `call`, if it is applicable in `state`.
    pub fn applicable_named(&self, state: &State, call: &Fact) -> Option<SubgoalId> {
        self.subgoals_named(call).into_iter().find(|&subgoal| self.is_applicable(state, subgoal))
    }
}
