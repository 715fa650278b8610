//! Whether a task's drawn subgoals can be undone and made again, without end.

use crate::pddl::{Effect, Formula};
use crate::skills::{Skill, Skills};

fn sets(skill: &Skill, predicate: u32, value: bool) -> bool {
    let mut found = false;
    skill.effect.visit(&mut |part| {
        found |= matches!(part, Effect::Set { atom, positive } if (atom.symbol, *positive) == (predicate, value));
    });
    found
}

/// Whether `skill` uses something up that none of `others` gives back. A number that it counts on is taken to be such.
fn runs_out(skill: &Skill, others: &[&Skill]) -> bool {
    let mut counts = false;
    skill.effect.visit(&mut |part| {
        if let Effect::Update(update, _) = part {
            let is_tested = skill
                .precondition
                .atoms()
                .iter()
                .any(|it| (it.0.symbol, it.1) == (update.target.symbol, true));
            counts |= update.operation.is_some() && is_tested;
        }
    });
    let is_spent = |condition: &&Formula| {
        matches!(condition, Formula::Atom { atom, positive }
            if sets(skill, atom.symbol, !positive) && !others.iter().any(|it| sets(it, atom.symbol, *positive)))
    };
    counts || skill.precondition.conjuncts().iter().any(is_spent)
}

/// Whether a skill with controls may be taken any number of times, as far as the skills' text shows.
pub(super) fn can_undo_draws(skills: &Skills) -> bool {
    let mut endless = Vec::from_iter(&skills.parts.skills);
    while let Some(place) = endless.iter().position(|skill| runs_out(skill, &endless)) {
        endless.swap_remove(place);
    }
    endless.iter().any(|skill| !skill.controls.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_can_be_undone_unless_something_runs_out() {
        for (needs, effect, expected) in [
            ("(not (busy))", "(and)", true),
            ("(loose ?b)", "(not (loose ?b))", false),
            ("(not (moved ?b))", "(moved ?b)", false),
            ("(> (charge) 0)", "(decrease (charge) 1)", false),
        ] {
            let text = format!(
                "(define (domain d) (:predicates (busy) (held ?b) (loose ?b) (moved ?b)) (:functions (x ?b) (charge))
                   (:action pick :parameters (?b) :precondition {needs} :effect (and (busy) (held ?b) {effect}))
                   (:action put :parameters (?b) :control (?x) :precondition (and (held ?b) (>= ?x 0) (<= ?x 1))
                     :effect (and (not (busy)) (not (held ?b)) (assign (x ?b) ?x))))"
            );
            assert_eq!(can_undo_draws(&Skills::from_pddl(&text, "d").unwrap()), expected, "{needs}");
        }
    }
}
