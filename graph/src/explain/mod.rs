//! Why a scene has failed, why it has no plan, and how a step may be lost, in the words of the skills and the goal.
//!
//! Grounding drops what can never hold, which is just what an explanation must name. So `judge.rs` reads the formulas as they
//! were written, and `obstacle.rs` works back from the goal through the skills' effects.

mod judge;
mod loss;
mod obstacle;

use std::fmt;
use std::time::Instant;

use rustc_hash::FxHashSet;
use serde::Serialize;
use subgoal_engine::Status;

use crate::pddl::{Formula, Writer};
use crate::skills::{Names, Skill};
use crate::{Error, State, Task};
use judge::{Effort, Fault, Judge};

/// The parts of a goal or a failure set that one sentence names.
const MOST_FAULTS: usize = 3;

/// The steps of a way that are tried, in search of what stops it.
const LONGEST_WALK: usize = 1000;

/// Why something happened, or may.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Cause {
    /// A clause, such as "the cup fell off the tray".
    #[serde(rename = "cause")]
    pub words: String,
    /// The objects that it is about.
    pub objects: Vec<String>,
}

impl Cause {
    /// A cause in `words`, which is about no object.
    pub fn new(words: impl Into<String>) -> Self {
        Self { words: words.into(), objects: Vec::new() }
    }

    /// Adds to its [`objects`](Self::objects).
    pub fn about(mut self, objects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        for object in objects.into_iter().map(Into::into) {
            if !self.objects.contains(&object) {
                self.objects.push(object);
            }
        }
        self
    }

    /// `frame` has `{}` where its words go.
    pub(crate) fn within(self, frame: &str) -> Self {
        let (before, after) = frame.rsplit_once("{}").unwrap_or((frame, ""));
        Self { words: format!("{before}{}{after}", self.words), ..self }
    }

    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>, separator: &str) -> Option<Self> {
        parts.into_iter().reduce(|all, it| {
            Self { words: [&all.words, separator, &it.words].concat(), ..all }.about(it.objects)
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.words)
    }
}

/// Explains the states of one task. Once its effort or its time is spent, it says less.
pub(crate) struct Explainer<'a> {
    task: &'a Task,
    /// The objects as the scene spells them.
    names: Names,
    effort: Effort,
}

impl<'a> Explainer<'a> {
    pub fn new(task: &'a Task, deadline: Option<Instant>) -> Self {
        let mut names = Names::default();
        for object in 0..task.frame.objects.len() {
            names.add(task.object_name(object));
        }
        Self { task, names, effort: Effort::new(deadline) }
    }

    pub fn is_spent(&self) -> bool {
        self.effort.spend(0)
    }

    fn judge<'j>(&'j self, state: &'j State) -> Judge<'j> {
        Judge::new(self.task, state, &self.effort)
    }

    fn call(&self, name: &str, objects: &[u32]) -> Cause {
        let objects = || objects.iter().map(|&it| self.names.name(it));
        Cause::new(format!("({})", Vec::from_iter([name].into_iter().chain(objects())).join(" ")))
            .about(objects())
    }

    /// The condition that `fault` is, with its objects in place of its variables.
    fn condition(&self, fault: &Fault, skill: Option<&Skill>) -> Cause {
        let Fault { formula, binding } = fault;
        let writer = Writer::new(&self.task.skills().parts, &self.names, skill).bound(binding);
        let is_denial = |part: &Formula| matches!(part, Formula::Atom { positive: false, .. });
        let text = match formula {
            Formula::Join { all: false, parts } if parts.len() > 1 && parts.iter().all(is_denial) => {
                format!("(not {})", writer.formula(&formula.negated()))
            }
            _ => writer.formula(formula),
        };
        Cause::new(text)
            .about(formula.terms().into_iter().filter_map(|it| Some(self.names.name(fault.object(it)?))))
    }

    /// What the numbers of a comparison are, as in "(battery) is 2".
    fn numbers(&self, judge: &Judge, Fault { formula, binding }: &Fault) -> Option<String> {
        let functions = &self.task.skills().parts.vocabulary.functions;
        let atoms = matches!(formula, Formula::Comparison { .. }).then(|| formula.atoms())?;
        let mut all = Vec::new();
        for term in atoms.into_iter().map(|it| it.0.bound(binding)) {
            let (name, value) = (self.call(functions.name(term[0]), &term[1..]), judge.number(&term));
            let text = match value.is_nan() {
                true => format!("{name} has no value"),
                false => format!("{name} is {}", format!("{value:.12e}").parse().unwrap_or(value)),
            };
            all.extend((!all.contains(&text)).then_some(text));
        }
        (!all.is_empty()).then(|| all.join(" and "))
    }

    /// The rules of the failure set that `state` breaks.
    pub fn broken_rules(&self, state: &State) -> Option<Cause> {
        let judge = (state.status() == Status::Failed).then(|| self.judge(state))?;
        let rule = |fault: &Fault| {
            let numbers = self.numbers(&judge, fault).map(|it| format!(", as {it}")).unwrap_or_default();
            let Cause { words, objects } = self.condition(fault, None);
            Cause { words: format!("the rule {words} is broken{numbers}"), objects }
        };
        Cause::joined(judge.faults(&self.task.frame.always, &[], MOST_FAULTS).iter().map(rule), "; ")
    }

    /// The parts of the goal that `state` has put out of reach. If it is `thorough`, the first has the condition that blocks it.
    pub fn out_of_reach(&self, state: &State, thorough: bool) -> Option<Cause> {
        let judge = self.judge(state).hopeful();
        let faults = judge.faults(&self.task.frame.goal, &[], MOST_FAULTS);
        let part = |(place, fault): (usize, &Fault)| {
            let part = self.condition(fault, None).within("{} is out of reach");
            let blocker = (thorough && place == 0).then(|| self.blocker(&judge, fault)).flatten();
            Cause::joined([part].into_iter().chain(blocker), ": ")
        };
        Cause::joined(faults.iter().enumerate().filter_map(part), "; ")
    }

    /// What ends the way that the relaxed plans from `state` take. `whole` has the facts that `state` has dropped too.
    pub fn end_of_direct_way(&self, state: &State, whole: &State) -> Result<Option<Cause>, Error> {
        let task = self.task;
        let (mut state, mut whole, mut way) = (state.clone(), whole.clone(), Vec::new());
        let mut seen = FxHashSet::from_iter([state.clone()]);
        while state.status() == Status::Open {
            if way.len() == LONGEST_WALK || self.effort.is_late() {
                return Ok(None);
            }
            let mut moves = Vec::new();
            for subgoal in task.relaxed_plan(&state).into_iter().flat_map(|plan| plan.subgoals) {
                if task.is_applicable(&state, subgoal) {
                    let outcomes = task.successors(&state, subgoal)?.into_iter();
                    moves.extend(outcomes.filter(|it| !seen.contains(&it.0)).map(|it| (subgoal, it.0)));
                }
                if moves.last().is_some_and(|it| it.1.status() == Status::Open) {
                    break;
                }
            }
            let order = [Status::Goal, Status::Open, Status::Failed, Status::DeadEnd];
            let best = moves.into_iter().min_by_key(|it| order.iter().position(|&own| own == it.1.status()));
            let Some((subgoal, after)) = best else { return Ok(None) };
            whole = task.whole_after([&state, &whole], subgoal, &after)?;
            way.push(task.named(subgoal).to_string());
            seen.insert(after.clone());
            state = after;
        }
        let end = match state.status() {
            Status::DeadEnd => self.out_of_reach(&whole, true),
            _ => self.broken_rules(&whole),
        };
        let steps = match &way[..] {
            [] => return Ok(end),
            [only] => only.clone(),
            [.., last] => format!("{} steps that end with {last}", way.len()),
        };
        Ok(end.map(|end| end.within(&format!("on the most direct way, after {steps}, {{}}"))))
    }
}
