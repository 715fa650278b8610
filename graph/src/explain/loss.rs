//! How a step may lose the episode.

use subgoal_engine::Status;

use super::judge::Fault;
use super::{Cause, Explainer, MOST_FAULTS};
use crate::condition::{Condition, Literal};
use crate::effect::Branch;
use crate::pddl::{Atom, Formula, Term};
use crate::{State, SubgoalId, Task};

/// In a belief, so many conditions in doubt are weighed, and so many of an effect's outcomes.
const MOST_DOUBTS: usize = 64;

impl Task {
    /// Why a try at `subgoal` in `state` has `lost` the episode, an outcome of this `probability`. A belief may leave several causes open.
    pub fn cause_of_loss(&self, state: &State, subgoal: SubgoalId, lost: &State, probability: f64) -> Cause {
        let causes = Explainer::new(self, None).loss(state, subgoal, lost, probability);
        Cause::joined(causes.into_iter().map(|it| it.1), ", or ").unwrap_or_default()
    }
}

impl Explainer<'_> {
    /// How a try at `subgoal` in `state` has come to be `lost`. Its shares of that probability sum to 1.
    pub fn loss(
        &self,
        state: &State,
        subgoal: SubgoalId,
        lost: &State,
        probability: f64,
    ) -> Vec<(f64, Cause)> {
        let cause = match lost.status() {
            Status::Failed if subgoal == SubgoalId::STOP => {
                Cause::new("it stops, and the goal does not hold")
            }
            Status::Failed if self.task.has_beliefs() || !self.task.ground.deviations.is_empty() => {
                return self.unseen_loss(state, subgoal, probability);
            }
            Status::Failed if self.task.ground.always.holds(lost.bits()) => Cause::new("a number overflows"),
            Status::Failed => {
                self.broken_rules(lost).unwrap_or(Cause::new("a rule of the failure set is broken"))
            }
            _ => self.out_of_reach(lost, false).unwrap_or(Cause::new("no way to the goal is left")),
        };
        vec![(1.0, cause)]
    }

    /// A belief keeps nothing of the worlds that failed, so these causes are read off the subgoal.
    fn unseen_loss(&self, state: &State, subgoal: SubgoalId, probability: f64) -> Vec<(f64, Cause)> {
        let otherwise = match self.task.ground.deviations.is_empty() {
            true => "a rule of the failure set is broken",
            false => "an error in a number breaks a rule of the failure set, or misses the goal",
        };
        let unmet = self.doubted_conditions(state, subgoal);
        let unmet = unmet.unwrap_or(Cause::new("an error in a number makes its precondition false"));
        let rules = self.endangered_rules(state, subgoal).unwrap_or(Cause::new(otherwise));
        let share = (self.task.chance_of_misfit(state, subgoal).unwrap_or(0.0) / probability).min(1.0);
        [(share, unmet), (1.0 - share, rules)].into_iter().filter(|it| it.0 > 1e-6).collect()
    }

    /// The parts of its precondition that are likeliest to be false.
    fn doubted_conditions(&self, state: &State, subgoal: SubgoalId) -> Option<Cause> {
        let (task, call) = (self.task, &self.task.subgoal(subgoal).call);
        let (skill, confidences) = (&task.skills().parts.skills[call[0] as usize], task.confidences(state));
        // Only a plain fact's probability is at hand, so any other part is always named.
        let doubt = |fault: &Fault| match fault.formula {
            Formula::Atom { atom, positive } => {
                let fact = task.frame.describe_fact(&atom.bound(&fault.binding));
                Some((f64::from(*positive) - confidences.get(&fact)?).abs())
            }
            _ => None,
        };
        let mut faults = self.judge(state).fearful().faults(&skill.precondition, &call[1..], MOST_DOUBTS);
        let most = faults.iter().filter_map(doubt).fold(0.0, f64::max);
        faults.retain(|it| doubt(it).is_none_or(|own| 10.0 * own >= most));
        faults.sort_by(|a, b| doubt(b).unwrap_or(1.0).total_cmp(&doubt(a).unwrap_or(1.0)));
        let more = (faults.len() > MOST_FAULTS).then(|| Cause::new("another"));
        let named = faults.iter().take(MOST_FAULTS).map(|it| self.condition(it, Some(skill)));
        Cause::joined(named.chain(more), " or ").map(|it| it.within("its precondition {} is false"))
    }

    /// The rules that one of its outcomes works against, and leaves in doubt or broken.
    fn endangered_rules(&self, state: &State, subgoal: SubgoalId) -> Option<Cause> {
        let (task, ground) = (self.task, &self.task.ground);
        let setting = ground.setting(state.bits(), state.numbers(), task.control(subgoal));
        let may_hold = |it: &Condition| {
            state.doubts().map_or(it.holds_in(&setting), |own| it.may_hold(&setting, &own.unsure))
        };
        let branches = task
            .subgoal(subgoal)
            .effect
            .settled_by(&may_hold)
            .branches(&setting, task.skill_place(subgoal))
            .ok()?;
        let touches = |branch: &Branch, fault: &Fault| {
            let is_about = |atom: &Atom, literal: &Literal| {
                let fact = &ground.facts.list[literal.fact() as usize];
                let fits = |(&term, &object): (&Term, &u32)| fault.object(term).is_none_or(|it| it == object);
                fact[0] == atom.symbol && atom.terms.iter().zip(&fact[1..]).all(fits)
            };
            fault
                .formula
                .atoms()
                .iter()
                .any(|it| !it.1 && branch.literals.iter().any(|own| is_about(it.0, own)))
        };
        let mut rules = Vec::new();
        for branch in branches.iter().take(MOST_DOUBTS) {
            let judge = self.judge(state).fearful().after(&branch.literals);
            for fault in
                judge.faults(&task.frame.always, &[], MOST_DOUBTS).iter().filter(|it| touches(branch, it))
            {
                let rule = self.condition(fault, None).within("the rule {} may be broken");
                rules.extend((!rules.contains(&rule)).then_some(rule));
            }
        }
        Cause::joined(rules.into_iter().take(MOST_FAULTS), "; ")
    }
}
