//! The baseline: for each clause of an instruction, the fact whose names share the most words with it.

use std::collections::BTreeSet;

use subgoal::{BoxError, Fact, Loading, Scene, Skills, Task};

type Words = BTreeSet<String>;

/// Words that say nothing of which thing is meant.
const FILLERS: [&str; 12] =
    ["the", "a", "of", "to", "up", "and", "it", "both", "region", "init", "main", "contain"];

const VERBS: [&str; 16] = [
    "put", "place", "pick", "take", "move", "push", "set", "drop", "slide", "stack", "open", "close", "shut",
    "turn", "switch", "lift",
];
const PREPOSITIONS: [&str; 8] = ["on", "onto", "in", "into", "inside", "to", "at", "behind"];

/// What a word of a name costs if the clause lacks it, against 1 for one that it has.
const UNSAID: f64 = 0.15;

/// The weight of the words that say where a thing is now.
const WHEREABOUTS: f64 = 0.4;

fn words<'a>(parts: impl IntoIterator<Item = &'a str>) -> Words {
    let all = parts.into_iter().flat_map(|part| part.split(|letter: char| !letter.is_alphabetic()));
    let telling = all.filter(|word| !word.is_empty() && !FILLERS.contains(word));
    telling.map(|word| word.strip_suffix('s').unwrap_or(word).to_owned()).collect()
}

fn overlap(name: &str, said: &Words) -> f64 {
    words([name]).iter().map(|word| if said.contains(word) { 1.0 } else { -UNSAID }).sum()
}

fn has(clause: &[&str], any: &[&str]) -> bool {
    clause.iter().any(|word| any.contains(word))
}

/// Splits at an `and` before a verb, or after a clause that already says where its thing goes.
fn clauses<'a>(instruction: &[&'a str]) -> Vec<Vec<&'a str>> {
    let mut clauses = vec![Vec::new()];
    for (place, &word) in instruction.iter().enumerate() {
        let last = clauses.len() - 1;
        let (so_far, rest) = (&clauses[last], &instruction[place + 1..]);
        let is_picking =
            has(so_far, &["pick", "take", "lift"]) && !has(so_far, &["put", "place", "set", "drop"]);
        let is_new =
            has(&rest[..rest.len().min(1)], &VERBS) || has(so_far, &PREPOSITIONS) && has(rest, &PREPOSITIONS);
        if matches!(word, "and" | "then") && is_new && !is_picking {
            clauses.push(Vec::new());
        } else {
            clauses[last].push(word);
        }
    }
    clauses
}

struct Matcher<'a> {
    scene: &'a Scene,
    facts: Vec<Fact>,
    /// The words of the whole instruction. They break ties, and stand in for `it`.
    context: Words,
}

impl Matcher<'_> {
    fn score(&self, name: &str, said: &Words) -> f64 {
        let places = self
            .scene
            .facts()
            .filter(|fact| matches!(&*fact.predicate, "on" | "in") && fact.arguments[0] == name);
        let own = words([name]);
        let others = said.difference(&own).cloned().collect();
        let whereabouts: f64 = places.map(|fact| overlap(&fact.arguments[1], &others).max(0.0)).sum();
        // What a name ends with is what the thing is.
        let noun = name.rsplit('_').flat_map(|word| words([word])).next();
        let is_named = noun.is_some_and(|noun| said.contains(&noun));
        overlap(name, said)
            + if is_named { 1.0 + WHEREABOUTS * whereabouts } else { 0.0 }
            + 0.1 * overlap(name, &self.context)
    }

    fn best(&self, score: impl Fn(&Fact) -> Option<f64>) -> Option<&Fact> {
        let scored = self.facts.iter().filter_map(|fact| Some((fact, score(fact)?)));
        scored.min_by(|a, b| b.1.total_cmp(&a.1)).map(|best| best.0)
    }

    fn literals(&self, clause: &[&str]) -> Vec<String> {
        let said = words(clause.iter().copied());
        let unary = |predicate: &str, holds: bool| {
            let fact = self
                .best(|fact| (fact.predicate == predicate).then(|| self.score(&fact.arguments[0], &said)));
            Vec::from_iter(fact.map(|fact| if holds { fact.to_string() } else { format!("(not {fact})") }))
        };
        match clause.first().copied() {
            Some("open") => unary("open", true),
            Some("close" | "shut") => unary("open", false),
            Some("turn" | "switch") => unary("turnon", !has(clause, &["off"])),
            _ => self.placings(clause),
        }
    }

    /// The things come before the first preposition after the last verb, and their place after it.
    fn placings(&self, clause: &[&str]) -> Vec<String> {
        let verb = clause.iter().rposition(|word| VERBS.contains(word)).unwrap_or(0);
        let split =
            (verb..clause.len()).find(|&place| PREPOSITIONS.contains(&clause[place])).unwrap_or(clause.len());
        let (things, place) = clause.split_at(split);
        let relation = if has(&place[..place.len().min(1)], &["in", "into", "inside"]) { "in" } else { "on" };
        let place = words(place.iter().copied());
        let mut groups = vec![things];
        if verb == 0 && has(things, &["and"]) {
            groups = things.split(|word| *word == "and").collect();
        } else if has(things, &["both"]) {
            groups.push(things);
        }

        let mut chosen: Vec<&Fact> = Vec::new();
        for group in groups {
            let said = words(group.iter().copied());
            let score = |fact: &Fact| {
                let [thing, target] = &fact.arguments[..] else { return None };
                let is_new = chosen.iter().all(|other| other.arguments[0] != *thing)
                    && self.scene.facts().all(|old| old != fact);
                let of_target = overlap(target, &place) + 0.1 * overlap(target, &self.context);
                let score =
                    self.score(thing, &said) + of_target + 0.5 * f64::from(fact.predicate == relation);
                (matches!(&*fact.predicate, "on" | "in") && is_new).then_some(score)
            };
            chosen.extend(self.best(score));
        }
        chosen.iter().map(|fact| fact.to_string()).collect()
    }
}

pub fn goal(instruction: &str, skills: &Skills, scene: &Scene) -> Result<BTreeSet<String>, BoxError> {
    let mut scene = scene.clone();
    scene.set_goal("(and)")?;
    let facts =
        Task::load(skills.clone(), &scene, &Loading::default().keep_all_facts(true))?.attainable_facts();
    let instruction = instruction.to_lowercase();
    let instruction: Vec<&str> =
        instruction.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty()).collect();
    let matcher = Matcher { scene: &scene, facts, context: words(instruction.iter().copied()) };
    Ok(clauses(&instruction).iter().flat_map(|clause| matcher.literals(clause)).collect())
}
