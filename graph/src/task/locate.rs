//! Finding, in a task, the states and subgoals that are given by name.

use std::sync::Arc;

use super::{SubgoalId, Task};
use crate::ground::{Frame, Tuple};
use crate::state::Bits;
use crate::{Error, Fact, Place, Scene, State};

/// What a scene is to a task.
pub(crate) enum Located {
    /// One of its states.
    At(State),
    /// The start of this other task, which shares its grounding.
    WithOtherAttributes(Box<Task>),
    /// It needs grounding anew.
    Outside,
}

impl Task {
    /// The state in which `facts` are the changeable facts that hold. `place` names them in errors.
    ///
    /// It is `None` if grounding found them out of reach from the start. That needs a new task, from
    /// [`Scene::with_facts`].
    pub fn state(&self, facts: &[Fact], place: &Place) -> Result<Option<State>, Error> {
        let mut tuples = Vec::with_capacity(facts.len());
        for fact in facts {
            let tuple = self.frame.resolve(fact, place)?;
            if self.frame.is_fluent(tuple[0]) {
                tuples.push(tuple);
            } else if self.frame.fixed.get(&tuple).is_none() {
                return Err(place.error(format!(
                    "{fact} is false in the scene and no skill changes it; give a new scene"
                )));
            }
        }
        Ok(self.state_from(&tuples))
    }

    /// The state of `scene`, or `None` if it needs a new task: its objects, attributes, fixed facts, goal or
    /// failure set differ, or its facts are out of reach from the start.
    pub fn state_of(&self, scene: &Scene) -> Result<Option<State>, Error> {
        let (frame, facts) = Frame::new(self.skills().clone(), scene)?;
        Ok((frame.digest == self.frame.digest).then(|| self.state_from(&facts)).flatten())
    }

    fn state_from(&self, facts: &[Tuple]) -> Option<State> {
        Some(self.settle(self.ground.bits(facts)?, None))
    }

    pub(crate) fn locate(&self, scene: &Scene) -> Result<Located, Error> {
        let (frame, facts) = Frame::new(self.skills().clone(), scene)?;
        if frame.shape != self.frame.shape {
            return Ok(Located::Outside);
        }
        Ok(match self.state_from(&facts) {
            None => Located::Outside,
            Some(state) if frame.digest == self.frame.digest => Located::At(state),
            Some(start) => Located::WithOtherAttributes(Box::new(self.reframed(frame, scene.clone(), start))),
        })
    }

    /// The task that starts in `scene` and shares this one's grounding. `frame` and `start` are those of `scene`.
    pub(crate) fn reframed(&self, frame: Frame, scene: Scene, start: State) -> Self {
        Self {
            frame,
            scene,
            start,
            ground: Arc::clone(&self.ground),
            relaxation: Arc::clone(&self.relaxation),
            triggers: Arc::clone(&self.triggers),
            keeps_all_facts: self.keeps_all_facts,
            ground_digest: self.ground_digest,
        }
    }

    /// The same task with another start, which is the state of `scene`.
    pub(crate) fn starting_at(self, scene: Scene, start: State) -> Self {
        Self { scene, start, ..self }
    }

    /// Whether its states and subgoals mean the same in `other`.
    pub(crate) fn shares_ground_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.ground, &other.ground)
    }

    /// The names of the attributes in which an object differs from itself in `other`, which shares the grounding.
    pub(crate) fn attributes_that_differ<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        self.frame.attributes.iter().zip(&other.frame.attributes).flat_map(|(own, other)| {
            let names = own.keys().chain(other.keys());
            names.filter(|&name| own.get(name) != other.get(name)).map(String::as_str)
        })
    }

    /// Those facts of a state of `other` that this task has too.
    pub(crate) fn translate(&self, other: &Self, state: &State) -> Bits {
        if self.shares_ground_with(other) {
            return state.bits.clone();
        }
        let mut bits = Bits::new(self.ground.facts.list.len());
        for fact in other.facts(state) {
            let tuple = self.frame.tuple(self.skills().0.vocabulary.predicates.get(&fact.predicate), &fact);
            if let Some(number) = tuple.and_then(|tuple| self.ground.facts.get(&tuple)) {
                bits.set(number, true);
            }
        }
        bits
    }

    /// The subgoals that are written as `call`. There are several only if skills share a name.
    pub(crate) fn subgoals_named(&self, call: &Fact) -> Vec<SubgoalId> {
        let skills = self.skills().0.skills.iter().zip(0..).filter(|(skill, _)| skill.name == call.predicate);
        let tuples = skills.filter_map(|(_, number)| self.frame.tuple(Some(number), call));
        let find = |tuple: Tuple| self.ground.subgoals.binary_search_by(|it| it.call.cmp(&tuple)).ok();
        tuples.filter_map(find).map(|number| SubgoalId(number as u32)).collect()
    }

    /// The subgoal that is written as `call`, if it is applicable in `state`.
    pub fn applicable_named(&self, state: &State, call: &Fact) -> Option<SubgoalId> {
        self.subgoals_named(call).into_iter().find(|&it| self.subgoal(it).precondition.holds(&state.bits))
    }
}
