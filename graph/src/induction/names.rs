//! The types, predicates and functions that a log speaks of, where no domain declares them.

use std::collections::BTreeSet;

use crate::limits::LOGGED_NAMES;
use crate::node_link::checked;
use crate::pddl::{Expr, TALLIES, Typed, folded};
use crate::skills::Parts;
use crate::{Episode, Error, Place, Skills};

/// The words that no predicate of a learned domain may have for its name.
const KEYWORDS: [&str; 11] =
    ["and", "or", "not", "imply", "exists", "forall", "when", "probabilistic", "always", "oneof", "="];

/// `name` as PDDL can write it. A scene may go on spelling it with spaces.
pub(super) fn writable(name: &str, place: &Place) -> Result<String, Error> {
    let name = checked(&folded(name.trim()).replace(' ', "-"), place)?;
    match name.contains([',', '?']) || name.starts_with([':', '-']) || name.ends_with('-') {
        true => Err(place.error(format!("PDDL cannot write the name {name:?}; rename it"))),
        false => Ok(name),
    }
}

impl Parts {
    pub(super) fn declare_predicate(
        &mut self,
        name: &str,
        arity: usize,
        place: &Place,
    ) -> Result<u32, Error> {
        let vocabulary = &mut self.vocabulary;
        if let Some(known) =
            vocabulary.predicates.get(name).filter(|&it| vocabulary.arities[it as usize] == arity)
        {
            return Ok(known);
        }
        let name = writable(name, place)?;
        if KEYWORDS.contains(&&*name) {
            return Err(
                place.error(format!("`{name}` is a word of PDDL, and cannot be a predicate; rename it"))
            );
        }
        LOGGED_NAMES.check(vocabulary.predicates.len(), place)?;
        let any = || Typed { name: "?x", types: Vec::new(), line: place.line };
        vocabulary.add_predicate(&name, &Vec::from_iter(std::iter::repeat_with(any).take(arity)), place)
    }

    /// Declares what a goal or a failure set mentions, and adds the types that it ranges over to `ranges`.
    fn declare_mentioned(
        &mut self,
        expr: &Expr,
        place: &Place,
        ranges: &mut Vec<(String, Place)>,
    ) -> Result<(), Error> {
        match expr.split() {
            Some(("forall" | "exists", [variables, body])) => {
                let types = Expr::typed_list(variables.items(), place)?.into_iter().flat_map(|it| it.types);
                ranges.extend(types.map(|name| (name.to_owned(), place.clone())));
                self.declare_mentioned(body, place, ranges)
            }
            Some(("and" | "or" | "not" | "imply" | "always", parts)) => {
                parts.iter().try_for_each(|part| self.declare_mentioned(part, place, ranges))
            }
            Some(("=" | "<" | ">" | "<=" | ">=" | "+" | "-" | "*" | "/", _)) => {
                self.declare_functions(expr);
                Ok(())
            }
            Some((name, arguments)) => self.declare_predicate(name, arguments.len(), place).map(drop),
            None => Ok(()),
        }
    }

    fn declare_functions(&mut self, expr: &Expr) {
        match expr.split().filter(|_| expr.word().is_none()) {
            Some(("=" | "<" | ">" | "<=" | ">=" | "+" | "-" | "*" | "/", operands)) => {
                operands.iter().for_each(|it| self.declare_functions(it));
            }
            Some((name, arguments)) => self.vocabulary.add_function(name, arguments.len()),
            None => {}
        }
    }
}

/// A domain with no skills, which declares all that `episodes` state facts of, and what their goals mention.
pub(super) fn blank_domain(episodes: &[Episode]) -> Result<Skills, Error> {
    let name = episodes.iter().find_map(|it| Some(writable(it.domain.as_ref()?, &it.place)));
    let (mut parts, mut ranges) = (Parts::new(&name.unwrap_or(Ok("learned".into()))?), Vec::new());
    TALLIES.iter().for_each(|name| parts.vocabulary.add_function(name, 0));
    for episode in episodes {
        let place = &episode.place;
        let scenes = || [&episode.scene].into_iter().chain(episode.steps.iter().flat_map(|it| &it.scene));
        let kinds: BTreeSet<&str> = scenes().flat_map(|it| &it.objects).map(|it| &*it.kind).collect();
        for kind in kinds.into_iter().filter(|it| !it.is_empty()) {
            LOGGED_NAMES.check(parts.vocabulary.add_type(&writable(kind, place)?) as usize, place)?;
        }
        for scene in scenes() {
            for fact in scene.facts().chain(scene.doubts.iter().flat_map(|it| &it.facts)) {
                parts.declare_predicate(&fact.predicate, fact.arguments.len(), place)?;
            }
            for (name, arity) in scene.remarked_predicates() {
                if !parts.vocabulary.stems.contains_key(&crate::spelling::stem(name)) {
                    parts.declare_predicate(name, arity, place)?;
                }
            }
            for (name, arity) in scene.remarked_functions() {
                if parts.vocabulary.functions.get(name).is_none() {
                    let name = writable(name, place)?;
                    parts.vocabulary.add_function(&name, arity);
                    parts.vocabulary.spell_function(&name, arity);
                    LOGGED_NAMES.check(parts.vocabulary.functions.len(), place)?;
                }
            }
        }
        for formula in episode.scene.goal.iter().chain(&episode.scene.constraints) {
            parts.declare_mentioned(&formula.expr, place, &mut ranges)?;
        }
        episode.scene.metric.iter().flat_map(|it| it.expr.items()).for_each(|it| parts.declare_functions(it));
    }
    // A formula over a type with no objects would hold of any scene.
    match ranges.iter().find(|(name, _)| parts.vocabulary.types.get(name).is_none()) {
        Some((name, place)) => Err(place.error(format!(
            "the goal or the failure set ranges over `{name}`, but no object of the log has that type; \
             if other types descend from it, start from a domain that declares them"
        ))),
        None => Ok(parts.finish(&[])),
    }
}
