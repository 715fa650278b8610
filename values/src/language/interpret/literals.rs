//! What a goal can ask of a scene, in the words that a model is to choose among.

use std::collections::{BTreeMap, BTreeSet};

use subgoal_graph::{Fact, Loading, Scene, Skills, Task};

use crate::Error;

/// The most things that can be named to a model.
const MOST_THINGS: usize = 200;

/// A fact that is to hold, or not to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct GoalLiteral {
    pub fact: Fact,
    pub holds: bool,
    /// The two halves of its sentence: `red cup`, and `not on shelf`.
    pub subject: String,
    pub rest: String,
}

pub(super) struct GoalLiterals {
    /// Everything that a literal names.
    pub things: Vec<String>,
    pub all: Vec<GoalLiteral>,
}

impl GoalLiterals {
    /// Every fact that the skills can bring about, and the negation of one that is about one thing.
    pub fn of(skills: &Skills, scene: &Scene, instruction: &str, loading: &Loading) -> Result<Self, Error> {
        if scene.objects().len() > MOST_THINGS {
            return Err(Error::Setting(format!(
                "the scene has {} objects, and a goal in words can be read among {MOST_THINGS} at most",
                scene.objects().len()
            )));
        }
        let mut scene = scene.clone();
        scene.set_goal("(and)")?;
        let task = Task::load(skills.clone(), &scene, &loading.clone().keep_all_facts(true).focus(false))?;
        let start: BTreeSet<Fact> = task.scene(task.start()).facts().cloned().collect();
        let facts = task.attainable_facts();
        let names: BTreeSet<&str> =
            facts.iter().flat_map(|fact| &fact.arguments).map(String::as_str).collect();
        let labels = labels(&names, &start, instruction.contains(char::is_numeric));

        let mut all = Vec::new();
        for fact in &facts {
            let named: Vec<&str> = fact.arguments.iter().map(|name| &*labels[&**name]).collect();
            let (subject, others) = named.split_first().unwrap_or((&"the scene", &[]));
            let rest = format!("{} {}", spaced(&fact.predicate), others.join(" and "));
            let literal = |holds: bool| GoalLiteral {
                fact: fact.clone(),
                holds,
                subject: (*subject).to_owned(),
                rest: format!("{}{}", if holds { "" } else { "not " }, rest.trim_end()),
            };
            if !start.contains(fact) {
                all.push(literal(true));
            }
            if others.is_empty() {
                all.push(literal(false));
            }
        }
        Ok(Self { things: labels.into_values().collect(), all })
    }
}

fn spaced(name: &str) -> String {
    name.split(['_', '-']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// What a person would call each thing. Unless the instruction `has_numbers`, `cup_2` is the cup, or among several cups
/// the one that is somewhere or other.
fn labels<'a>(
    names: &BTreeSet<&'a str>,
    start: &BTreeSet<Fact>,
    has_numbers: bool,
) -> BTreeMap<&'a str, String> {
    let plain =
        |name: &str| if has_numbers { spaced(name) } else { spaced(&name.replace(char::is_numeric, "")) };
    let facts_of = |name: &str| -> BTreeSet<String> {
        let own = start.iter().filter(|fact| fact.arguments.first().is_some_and(|first| first == name));
        let words = |fact: &Fact| {
            let others = fact.arguments[1..].iter().map(|other| plain(other));
            [spaced(&fact.predicate)].into_iter().chain(others).collect::<Vec<_>>().join(" ")
        };
        own.map(words).collect()
    };
    let described = |name: &str| {
        let twins: Vec<_> =
            names.iter().filter(|other| plain(other) == plain(name)).map(|twin| facts_of(twin)).collect();
        let mut telling = facts_of(name);
        telling.retain(|fact| twins.iter().any(|twin| !twin.contains(fact)));
        if telling.is_empty() {
            plain(name)
        } else {
            format!("{} ({})", plain(name), Vec::from_iter(telling).join(", "))
        }
    };
    let described: BTreeMap<_, _> = names.iter().map(|&name| (name, described(name))).collect();
    let is_clear =
        |label: &String| !label.is_empty() && described.values().filter(|other| *other == label).count() == 1;
    described
        .iter()
        .map(|(&name, label)| (name, if is_clear(label) { label.clone() } else { name.to_owned() }))
        .collect()
}
