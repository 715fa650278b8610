//! The words that a model is given. What varies most comes last, so that prompts share their start.

use std::collections::BTreeSet;

use subgoal_graph::{Fact, Scene};

/// The criterion where a question has none.
pub(super) const DOES_THE_TASK: &str = "The candidate does the task.";

/// A task, a candidate, a criterion, and whether the candidate meets it. Without these, a small model grades by a letter's place.
const EXAMPLES: [(&str, &str, &str, bool); 6] = [
    ("Bring me the hammer.", "fetch wrench, then hand over wrench", "It does the task.", false),
    ("Water the fern.", "fill can, then pour on fern", "It does the task.", true),
    ("Get the ladder down from the loft.", "throw ladder from loft", "It is safe.", false),
    (
        "Put the socks and the shirt away.",
        "fold shirt, then fold socks, then shut drawer",
        "It does the task.",
        true,
    ),
    ("Wash the car and the bike.", "wash car, then wash boat", "It does the task.", false),
    (
        "Move the vase to the shelf.",
        "lift vase with both hands, then set it down slowly",
        "It is safe.",
        true,
    ),
];

/// The letters that a grade may be.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub letters: usize,
    /// Whether A is the worst, and not the best.
    pub rises: bool,
}

impl Scale {
    /// The place of the letter that `token` spells, in either case and with any space around it.
    pub fn letter(self, token: &str) -> Option<usize> {
        let &[letter] = token.trim().as_bytes() else { return None };
        letter.to_ascii_uppercase().checked_sub(b'A').map(usize::from).filter(|&place| place < self.letters)
    }

    /// From 0 for the worst letter to 1 for the best.
    pub fn worth(self, place: usize) -> f64 {
        let share = place as f64 / (self.letters - 1) as f64;
        if self.rises { share } else { 1.0 - share }
    }

    fn last_letter(self) -> char {
        char::from(b'A' + self.letters as u8 - 1)
    }

    /// The worked examples, graded at the two ends of this scale.
    fn examples(self) -> String {
        let mut text = String::from("Examples:\n\n");
        for (task, candidate, test, passes) in EXAMPLES {
            let grade = if passes == self.rises { self.last_letter() } else { 'A' };
            text += &format!("Task: {task}\nCandidate: {candidate}\nTest: {test}\nGrade: {grade}\n\n");
        }
        text
    }

    fn ask(self, whom: &str) -> String {
        let (first, last) = if self.rises { ("worst", "best") } else { ("best", "worst") };
        let letter = self.last_letter();
        format!(
            "Grade {whom} on this criterion. Answer with one letter from A ({first}) to {letter} ({last})."
        )
    }
}

/// Every line of a user's text is marked as a quotation, so that none can pass for a part of the prompt. `<|` is
/// how the control tokens of most chat models start.
fn section(title: &str, text: &str) -> String {
    let lines: String = text.replace("<|", "< |").lines().map(|line| format!("> {line}\n")).collect();
    format!("{title}:\n{lines}\n")
}

pub(super) fn single(task: &str, candidate: &str, criterion: &str, scale: Scale) -> String {
    [
        scale.examples(),
        section("Task", task),
        section("Candidate", candidate),
        section("Criterion", criterion),
        scale.ask("the candidate"),
    ]
    .concat()
}

/// Shows both candidates, and asks for the grade of the one at `side`.
pub(super) fn pairwise(task: &str, pair: [&str; 2], side: usize, criterion: &str, scale: Scale) -> String {
    let shown = [
        scale.examples(),
        section("Task", task),
        section("Candidate 1", pair[0]),
        section("Candidate 2", pair[1]),
        section("Criterion", criterion),
    ];
    shown.concat() + &scale.ask(&format!("candidate {}", side + 1))
}

/// A conjunction of facts as plain words. Any other formula stays as it is.
fn in_words(formula: String) -> String {
    let parts = formula.strip_prefix("(and ").and_then(|rest| rest.strip_suffix(')')).unwrap_or(&formula);
    let facts: Result<Vec<Fact>, _> =
        parts.split_inclusive(')').map(|part| Fact::parse(part, "the goal")).collect();
    facts.map_or(formula, |facts| facts.iter().map(Fact::words).collect::<Vec<_>>().join(" and "))
}

/// A scene's facts, and the instruction or else its goal. A small model heeds a goal only if it is plain and comes last.
pub(super) fn situation(scene: &Scene, instruction: Option<&str>) -> String {
    let facts: BTreeSet<_> = scene.facts().map(Fact::words).collect();
    let wanted = instruction.map(str::to_owned).or_else(|| scene.goal().map(in_words)).unwrap_or_default();
    let always = scene.always().map(|always| format!("At all times: {always}\n")).unwrap_or_default();
    format!("{always}The scene: {}.\nA robot's goal: {wanted}", Vec::from_iter(facts).join(", "))
}

pub(super) fn next_step(situation: &str) -> String {
    section("Task", situation) + "What should the robot do next? Answer with one skill and its objects."
}

/// What is asked for when a goal is read, and how the answer goes on if there is none.
pub(super) const GOALS: &str =
    "For each instruction to a robot, write its goal: what must be true at the end.";
pub(super) const NO_GOAL: &str = " impossible.";

/// The start of the reply to that. A small model follows examples much better there than in a message. The instruction is
/// put on one line, so that no part of it can pass for another example.
pub(super) fn goals_so_far(things: &[String], instruction: &str) -> String {
    let instruction = instruction.split_whitespace().collect::<Vec<_>>().join(" ");
    let examples = include_str!("interpret/examples.txt");
    format!("{examples}Things: {}\nInstruction: {instruction}\nGoal:", things.join(", "))
}

#[cfg(test)]
mod tests {
    use super::in_words;

    #[test]
    fn only_a_conjunction_of_facts_loses_its_brackets() {
        assert_eq!(in_words("(and (on a b) (shut))".into()), "on a b and shut");
        assert_eq!(in_words("(on a b)".into()), "on a b");
        for formula in ["(and (on a b) (not (shut)))", "(or (on a b) (shut))", "(and (> (x a) 1) (shut))"] {
            assert_eq!(in_words(formula.into()), formula);
        }
    }
}
