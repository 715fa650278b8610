//! Making a task from skills and a scene.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use subgoal_engine::Status;

use super::Task;
use crate::bound::Bound;
use crate::controls::Cells;
use crate::expression::Real;
use crate::ground::{self, Frame, Ground, Scope, Start, choose_focus};
use crate::limits::{MODERATE_SCENE, SMALL_SCENE, SUBGOALS};
use crate::relax::Relaxation;
use crate::state::Bits;
use crate::{Error, Loading, Scene, Skills, State, Warning};

impl Task {
    /// Grounds `skills` in `scene`.
    pub fn new(skills: Skills, scene: &Scene) -> Result<Self, Error> {
        Self::load(skills, scene, &Loading::default())
    }

    /// Grounds `skills` in `scene`, with a deadline or other settings.
    pub fn load(skills: Skills, scene: &Scene, loading: &Loading) -> Result<Self, Error> {
        let mut scene = scene.read_flags(&skills)?;
        if let Some(threshold) = loading.cut.filter(|_| !scene.doubts.is_empty()) {
            scene = Cow::Owned(scene.into_owned().cut_at(threshold));
        }
        let scene = &*scene;
        let (frame, start) = Frame::new(skills, scene, None)?;
        // Any object may be in the way of a control, a simulator may change any, and any may tell of a hidden fact.
        let may_focus = !frame.skills.has_controls()
            && !frame.skills.is_simulated()
            && !frame.is_partly_observed()
            && frame.deviations.is_empty();
        let mut scope = if may_focus { loading.scope.clone() } else { Scope::Whole };
        let mut refusal = None;
        if matches!(scope, Scope::Needed) {
            match ground::ground(&frame, &start, SMALL_SCENE, loading) {
                Err(Error::TooLarge { limit, .. }) if limit == SMALL_SCENE.most => {}
                Err(error @ Error::TooLarge { .. }) => refusal = Some(error),
                grounded => return Self::assemble(frame, &start, grounded?, scene, loading),
            }
        }
        while let Some(focus) = choose_focus(&frame, &start, &scope, loading)? {
            let (frame, start) = Frame::new(frame.skills.clone(), scene, Some(Arc::clone(&focus)))?;
            let grounded = ground::ground(&frame, &start, SUBGOALS, loading)?;
            let task = Self::assemble(frame, &start, grounded, scene, loading)?;
            if !task.is_beyond_focus(&task.start) {
                return Ok(task);
            }
            scope = Scope::Wider(focus);
        }
        if let Some(error) = refusal {
            return Err(error);
        }
        let most = if matches!(scope, Scope::Moderate) { MODERATE_SCENE } else { SUBGOALS };
        let grounded = ground::ground(&frame, &start, most, loading)?;
        Self::assemble(frame, &start, grounded, scene, loading)
    }

    fn assemble(
        mut frame: Frame,
        start: &Start,
        (ground, bits, numbers): (Ground, Bits, Vec<Real>),
        scene: &Scene,
        loading: &Loading,
    ) -> Result<Self, Error> {
        let ground = Arc::new(ground);
        frame.warnings.extend(ground.warnings.iter().cloned());
        frame.warnings.extend(false_claim(&frame, start, &ground, &bits));

        let ground_digest =
            (&ground.facts.list, &ground.numeric.is_given, &ground.exclusions, loading.keep_all_facts);
        // A fact that nothing in focus reads may matter in a wider one.
        let relaxing = loading.keeping_all_facts_if(frame.focus.is_some());
        let setting = ground.setting(&bits, &numbers, &[]);
        let relaxation = Arc::new(Relaxation::new(&ground, &setting, &relaxing)?);
        let careful =
            relaxation.careful(&setting, loading)?.map_or_else(|| Arc::clone(&relaxation), Arc::new);
        let belief = ground.senses.as_ref().and_then(|_| ground.believe(start));
        // A simulator may do what the skills do not say, and so may a number that is off.
        let bound = if ground.is_simulated || !ground.deviations.is_empty() {
            Bound::default()
        } else {
            Bound::new(&ground, &setting, belief.as_ref().map(|it| &it.doubts), &relaxation.fatal, loading)?
        };
        let mut task = Self {
            relaxation,
            careful,
            bound: Arc::new(bound),
            triggers: triggers(&ground, &bits, frame.skills.parts.fluent.len()).into(),
            draws: Arc::default(),
            cells: None,
            scene: scene.clone(),
            start: State::new(Bits::new(0), Vec::new(), Status::Open),
            keeps_all_facts: loading.keep_all_facts,
            ground_digest: FxBuildHasher.hash_one(ground_digest),
            frame,
            ground: Arc::clone(&ground),
        };
        task.start = match belief {
            Some(belief) => task.first_state(belief)?.0,
            None => task.keep_if_simulated(task.settle(bits, numbers, None), scene),
        };
        task.cells = task.skills().has_controls().then(|| Arc::new(Cells::new(&task.ground, &task.start)));
        Ok(task)
    }
}

/// A warning for the first derived fact that the scene lists and the rules deny.
fn false_claim(frame: &Frame, start: &Start, ground: &Ground, bits: &Bits) -> Option<Warning> {
    let (fact, line) =
        start.claims.iter().find(|(fact, _)| !ground.facts.get(fact).is_some_and(|it| bits.get(it)))?;
    let fact = frame.describe_fact(fact);
    let message = format!("the scene lists {fact}, but its rules do not derive it, so it is false");
    Some(frame.place.at(*line).warning(message))
}

/// Files each subgoal under the precondition whose predicate holds least often, judged by the start.
fn triggers(ground: &Ground, start: &Bits, predicates: usize) -> Vec<Vec<u32>> {
    let facts = &ground.facts.list;
    let mut tallies = vec![(1.0_f64, 1.0_f64); predicates];
    for (fact, number) in facts.iter().zip(0..) {
        let (holding, all) = &mut tallies[fact[0] as usize];
        (*holding, *all) = (*holding + f64::from(u8::from(start.get(number))), *all + 1.0);
    }
    let frequency = |fact: u32| {
        let (holding, all) = tallies[facts[fact as usize][0] as usize];
        holding / all
    };
    let mut triggers = vec![Vec::new(); facts.len() + 1];
    for (subgoal, number) in ground.subgoals.iter().zip(0..) {
        let needed = subgoal.precondition.literals.iter().filter(|literal| literal.is_positive());
        let needed = needed.filter(|literal| literal.fact() < ground.numeric.first_bit);
        let rarest =
            needed.map(|literal| literal.fact()).min_by(|&a, &b| frequency(a).total_cmp(&frequency(b)));
        triggers[rarest.map_or(facts.len(), |fact| fact as usize)].push(number);
    }
    triggers
}
