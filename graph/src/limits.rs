use std::time::Instant;

use subgoal_engine::Cancel;

use crate::ground::Scope;
use crate::pddl::folded;
use crate::{Error, Place};

/// A bound on input. docs/limits.md lists them all.
#[derive(Clone, Copy)]
pub(crate) struct Limit {
    pub most: usize,
    what: &'static str,
}

pub(crate) const FILE_BYTES: Limit = Limit { most: 32 << 20, what: "bytes in a task file" };
pub(crate) const TERMS: Limit = Limit { most: 4_000_000, what: "words and lists in a PDDL text" };
pub(crate) const OBJECTS: Limit = Limit { most: 200_000, what: "objects in a scene" };
pub(crate) const NESTING: Limit = Limit { most: 128, what: "nested brackets" };
pub(crate) const VARIABLES: Limit = Limit { most: 64, what: "variables in scope" };
pub(crate) const SUBGOALS: Limit = Limit { most: 1_000_000, what: "ground subgoals" };
pub(crate) const BINDINGS: Limit = Limit { most: 100_000_000, what: "bindings tried while grounding" };
pub(crate) const LITERALS: Limit = Limit { most: 12_000_000, what: "ground conditions and effects" };
pub(crate) const FACTS: Limit = Limit { most: 2_000_000, what: "ground facts" };
pub(crate) const NUMBERS: Limit = Limit { most: 100_000, what: "numbers in a state" };
pub(crate) const CONTROLS: Limit = Limit { most: 16, what: "controls of one skill" };
pub(crate) const DRAWS: Limit = Limit { most: 65_536, what: "subgoals drawn at once" };
pub(crate) const BDDL_THINGS: Limit =
    Limit { most: 2000, what: "objects, fixtures and regions in a BDDL task" };
pub(crate) const REWRITING: Limit = Limit { most: 1_000_000, what: "terms in a rewritten durative action" };
pub(crate) const OUTCOMES: Limit = Limit { most: 65_536, what: "outcomes of one subgoal" };
pub(crate) const WORLDS: Limit =
    Limit { most: 65_536, what: "possible worlds of facts that depend on each other" };
pub(crate) const WORLD_STEPS: Limit =
    Limit { most: 100_000_000, what: "steps to list the worlds that `:init` allows" };
pub(crate) const DOUBTS: Limit = Limit { most: 10_000, what: "uncertain facts in a scene" };
pub(crate) const RESIDUAL: Limit =
    Limit { most: 100_000, what: "steps to unfold the rules over uncertain facts" };
pub(crate) const LOGGED_BINDINGS: Limit =
    Limit { most: 10_000_000, what: "bindings tried for one condition or effect in a logged scene" };
pub(crate) const LOGGED_ARGUMENTS: Limit = Limit { most: 16, what: "arguments of a skill that is learned" };
pub(crate) const LOGGED_NAMES: Limit =
    Limit { most: 1000, what: "skills, types, predicates or functions to learn about" };

/// A scene with more ground subgoals is searched in a focus, if one is found within the next two limits.
pub(crate) const SMALL_SCENE: Limit = Limit { most: 8192, ..SUBGOALS };
pub(crate) const REGRESSION_WAYS: Limit = Limit { most: 200_000, what: "ways to the goal" };
pub(crate) const REGRESSION_STEPS: Limit = Limit { most: 20_000_000, what: "steps back from the goal" };

/// A scene with no more ground subgoals is searched whole once a focus has had its chance.
pub(crate) const MODERATE_SCENE: Limit = Limit { most: 4 * SMALL_SCENE.most, ..SUBGOALS };

impl Limit {
    pub fn check(self, count: usize, place: &Place) -> Result<(), Error> {
        if count > self.most {
            return Err(Error::TooLarge { place: place.clone(), what: self.what, limit: self.most });
        }
        Ok(())
    }
}

/// How to read and ground a task.
#[derive(Clone, Debug, Default)]
pub struct Loading {
    deadline: Option<Instant>,
    cancel: Cancel,
    pub(crate) problem: Option<String>,
    pub(crate) keep_all_facts: bool,
    pub(crate) scope: Scope,
    pub(crate) cut: Option<f64>,
}

impl Loading {
    /// Gives up with [`Error::Interrupted`] at `deadline`. A task that loads in well under a millisecond
    /// is never interrupted.
    pub fn deadline(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// Gives up with [`Error::Interrupted`] once `cancel` is set.
    pub fn cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Picks a problem by name, where the files hold several.
    pub fn problem(self, name: &str) -> Self {
        Self { problem: Some(folded(name)), ..self }
    }

    /// Keeps facts in states even when no skill, goal or constraint can read them again. Dropping them
    /// merges states, but learned risk may depend on any fact. Default: off.
    pub fn keep_all_facts(self, keep_all_facts: bool) -> Self {
        Self { keep_all_facts, ..self }
    }

    /// Grounds a large scene only for the objects that the goal can need. A [`SceneSearch`](crate::SceneSearch) widens
    /// that focus when it must. Tasks with controls, hidden facts or a simulator are always grounded whole. Default: off.
    pub fn focus(self, focus: bool) -> Self {
        self.scope(if focus { Scope::Needed } else { Scope::Whole })
    }

    /// Takes each hidden fact for true from this probability on, and else for false. An answer that rests on that is not
    /// certified. Default: none, so confidences are probabilities.
    pub fn cut(self, cut: Option<f64>) -> Self {
        Self { cut, ..self }
    }

    pub(crate) fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// The same, which keeps all facts also if `is_needed`.
    pub(crate) fn keeping_all_facts_if(&self, is_needed: bool) -> Self {
        self.clone().keep_all_facts(self.keep_all_facts || is_needed)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.is_cancelled()
    }

    /// Call with a count that grows by one for each small piece of work.
    pub(crate) fn poll(&self, count: usize) -> Result<(), Error> {
        if count % 4096 == 4095 { self.check() } else { Ok(()) }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let is_late = self.cancel.is_cancelled() || self.deadline.is_some_and(|at| Instant::now() >= at);
        if is_late { Err(Error::Interrupted) } else { Ok(()) }
    }
}
