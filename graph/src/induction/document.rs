//! The text of a learned domain, and of what a mended one gains.

use std::collections::{BTreeMap, BTreeSet};

use super::failure::UNEXPLAINED;
use super::learner::{Draft, Learner, Record};
use super::log::Log;
use super::tries::{count, less};
use crate::pddl::{Atom, Formula, Term, Variable, laid_out};
use crate::skills::{OBJECT, Skill};

/// The columns of a comment.
const WIDTH: usize = 110;

/// `text` as comment lines, each with its line break.
pub(super) fn comment(text: &str, indent: &str) -> String {
    let mut lines = vec![format!("{indent};")];
    for word in text.split_whitespace() {
        let last = lines.len() - 1;
        match lines[last].len() + word.len() < WIDTH {
            true => lines[last] += &format!(" {word}"),
            false => lines.push(format!("{indent};   {word}")),
        }
    }
    lines.join("\n") + "\n"
}

/// The keys of a skill's text, with their values.
pub(super) fn entries(log: &Log, skill: &Skill) -> Vec<(&'static str, String)> {
    let writer = log.writer(Some(skill));
    let controls = (!skill.controls.is_empty())
        .then(|| (":control", format!("({} - number)", skill.controls.join(" "))));
    let parameters = (":parameters", format!("({})", writer.typed(&skill.variables, &skill.parameters)));
    let rest =
        [(":precondition", writer.formula(&skill.precondition)), (":effect", writer.effect(&skill.effect))];
    [parameters].into_iter().chain(controls).chain(rest).collect()
}

/// The requirements that the text of some skills has.
pub(super) fn requirements(log: &Log, skills: &[&Skill]) -> Vec<String> {
    let text: String = skills.iter().flat_map(|it| entries(log, it)).map(|it| it.1).collect();
    let needs = [
        (":negative-preconditions", &["(not "][..]),
        (":equality", &["(= "]),
        (":disjunctive-preconditions", &["(or "]),
        (":quantified-preconditions", &["(exists ", "(forall "]),
        (":conditional-effects", &["(when ", "(forall "]),
        (":probabilistic-effects", &["(probabilistic "]),
        (":numeric-fluents", &["(< ", "(> ", "(<= ", "(>= ", "(assign ", "(increase ", "(decrease "]),
        (":constraints", &[UNEXPLAINED]),
    ];
    let needed = needs.into_iter().filter(|it| it.1.iter().any(|word| text.contains(word))).map(|it| it.0);
    (log.parts.vocabulary.types.len() > 1)
        .then_some(":typing")
        .into_iter()
        .chain(needed)
        .map(str::to_owned)
        .collect()
}

/// What some skills name.
#[derive(Default)]
pub(super) struct Used {
    pub constants: BTreeSet<u32>,
    pub predicates: BTreeSet<u32>,
    pub functions: BTreeSet<u32>,
}

impl Used {
    pub fn by(skills: &[&Skill]) -> Self {
        let mut used = Self::default();
        for skill in skills {
            let conditions = [vec![&skill.precondition], skill.effect.conditions()].concat();
            let terms = conditions
                .iter()
                .flat_map(|it| it.terms())
                .chain(skill.effect.atoms().into_iter().flat_map(|it| it.0.terms.clone()));
            used.constants.extend(
                terms.filter_map(|it| if let Term::Object(object) = it { Some(object) } else { None }),
            );
            used.add(conditions.into_iter().flat_map(Formula::atoms).chain(skill.effect.atoms()));
        }
        used
    }

    fn add<'a>(&mut self, atoms: impl Iterator<Item = (&'a Atom, bool)>) {
        for (atom, is_number) in atoms {
            if is_number { &mut self.functions } else { &mut self.predicates }.insert(atom.symbol);
        }
    }

    /// The sections that declare them, each with its entries.
    pub fn sections(&self, log: &Log) -> Vec<(&'static str, Vec<String>)> {
        let (vocabulary, writer) = (&log.parts.vocabulary, log.writer(None));
        let mut kinds: BTreeMap<(bool, u32, usize), BTreeSet<u32>> = BTreeMap::new();
        for trace in &log.traces {
            let facts = trace.scenes.iter().flat_map(|it| &it.facts).map(|it| (false, it));
            let all: rustc_hash::FxHashSet<_> =
                facts.chain(trace.scenes[0].numbers.iter().map(|it| (true, &it.0))).collect();
            for (is_number, tuple) in all {
                (1..tuple.len()).for_each(|place| {
                    _ = kinds
                        .entry((is_number, tuple[0], place))
                        .or_default()
                        .insert(trace.kinds[&tuple[place]])
                });
            }
        }
        let declare = |is_number: bool, symbol: u32| {
            let (names, arities) = if is_number {
                (&vocabulary.functions, &vocabulary.function_arities)
            } else {
                (&vocabulary.predicates, &vocabulary.arities)
            };
            let places = 1..=arities[symbol as usize];
            let variables: Vec<_> = places
                .clone()
                .map(|it| ["?x", "?y", "?z"].get(it - 1).map_or(format!("?x{it}"), |&it| it.to_owned()))
                .collect();
            let types: Vec<Variable> = places
                .map(|it| log.variable(kinds.get(&(is_number, symbol, it)).into_iter().flatten().copied()))
                .collect();
            format!("({})", format!("{} {}", names.name(symbol), writer.typed(&variables, &types)).trim_end())
        };
        let constant = |&object: &u32| {
            let kind = log.traces.iter().find_map(|it| it.kinds.get(&object)).copied().unwrap_or(OBJECT);
            format!("{} - {}", log.objects.name(object), vocabulary.types.name(kind))
        };
        let fails = self.predicates.iter().any(|&it| vocabulary.predicates.name(it) == UNEXPLAINED);
        let sections = [
            (":constants", self.constants.iter().map(constant).collect()),
            (":predicates", self.predicates.iter().map(|&it| declare(false, it)).collect()),
            (":functions", self.functions.iter().map(|&it| declare(true, it)).collect()),
            (":constraints", Vec::from_iter(fails.then(|| format!("(always (not ({UNEXPLAINED})))")))),
        ];
        sections.into_iter().filter(|it: &(_, Vec<_>)| !it.1.is_empty()).collect()
    }
}

pub(super) fn section(name: &str, entries: &[String]) -> String {
    format!("  {}\n", laid_out(&format!("({name} {})", entries.join(" ")), 2))
}

impl Learner<'_> {
    /// The whole domain. `drafts` has a skill for each of the log's shapes.
    pub fn document(&self, drafts: &[Draft]) -> String {
        let (log, skills) = (self.log, Vec::from_iter(drafts.iter().map(|it| &it.0)));
        let (vocabulary, mut used) = (&log.parts.vocabulary, Used::by(&skills));
        // A problem may state any fact, and its goal may read any number.
        used.predicates
            .extend((0..).zip(vocabulary.predicates.iter()).filter(|it| it.1 != UNEXPLAINED).map(|it| it.0));
        used.add(
            log.traces
                .iter()
                .flat_map(|it| [&it.goal, &it.always])
                .flat_map(Formula::atoms)
                .filter(|it| it.1),
        );
        used.functions
            .extend(vocabulary.function_stems.values().filter_map(|it| vocabulary.functions.get(&it.0)));
        let tries: usize = log.traces.iter().map(|it| it.calls.len()).sum();
        let mut text = format!("{} {} episodes, with {tries} tries.\n", super::HEADING, log.traces.len());
        if used.predicates.iter().any(|&it| vocabulary.predicates.name(it) == UNEXPLAINED) {
            text += &comment(
                &format!(
                    "({UNEXPLAINED}) is a risk that the log can only estimate: it has few tries, or the facts do not say why they failed."
                ),
                "",
            );
        }
        text += &format!("(define (domain {})\n", log.parts.name);
        let types = Vec::from_iter(vocabulary.types.iter().skip(1).map(str::to_owned));
        let sections = [(":requirements", requirements(log, &skills)), (":types", types)]
            .into_iter()
            .chain(used.sections(log));
        text.extend(sections.filter(|it| !it.1.is_empty()).map(|it| section(it.0, &it.1)));
        let mut actions: Vec<_> = drafts.iter().zip(0..).collect();
        actions.sort_by_key(|it| &it.0.0.name);
        text.extend(actions.into_iter().map(|(draft, shape)| format!("\n{}\n", self.action(shape, draft))));
        text.trim_end().to_owned() + ")\n"
    }

    /// A learned skill, after a comment with its evidence.
    pub fn action(&self, shape: usize, draft: &Draft) -> String {
        let entry = |(key, value): (&str, String)| format!("\n    {key} {}", laid_out(&value, 5 + key.len()));
        let entries: String = entries(self.log, &draft.0).into_iter().map(entry).collect();
        format!("{}  (:action {}{entries})", self.evidence(shape, draft), draft.0.name)
    }

    fn evidence(&self, shape: usize, (skill, cases): &Draft) -> String {
        let (record @ Record { tries, worked, failed, .. }, writer) =
            (&self.records[shape], self.log.writer(Some(skill)));
        let found = record.examine(skill, &tries.rows(|_| true));
        let [worked, failed] = [worked, failed].map(|it| it.intersection_count(&found.applicable));
        let (applicable, unmet) = (count(&found.applicable), less(&tries.rows(|_| true), &found.applicable));
        let mut lines = vec![format!(
            "Of {applicable} tries, {worked} worked, {} changed nothing and {failed} failed.",
            applicable - worked - failed
        )];
        if !unmet.is_clear() {
            lines[0] += &format!(" Before {} more, a condition was false.", count(&unmet));
        }
        for case in cases.iter().filter(|_| cases.len() > 1) {
            let ([failed, safe], text) = (case.counts(), writer.formula(&Formula::all(case.tests.clone())));
            lines.push(format!("{failed} of {} failed where {text}.", failed + safe));
        }
        let untested: Vec<_> = found.untested(skill).map(|it| writer.formula(&it.0)).collect();
        match untested.len() {
            0 => {}
            all if all == skill.precondition.conjuncts().len() => {
                lines.push("That log tested none of its conditions.".into())
            }
            _ => lines.push(format!("That log did not test {}.", untested.join(", "))),
        }
        lines.iter().map(|it| comment(it, "  ")).collect()
    }
}
