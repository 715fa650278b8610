//! The PDDL, PPDDL and BDDL reader: text to expressions, and expressions to skills and scenes.

mod bddl;
mod domain;
mod doubts;
mod durative;
mod expr;
mod formula;
mod metric;
mod numeric;
mod problem;
mod rules;
mod write;

pub(crate) use bddl::{is_bddl, read_bddl, tabletop_skills};
pub(crate) use domain::read_domain;
pub(crate) use durative::{DURATION, Onset};
pub(crate) use expr::{Expr, Located, Typed, folded, is_separator, parse};
pub(crate) use formula::{Atom, Compiler, Effect, Formula, Term, Variable};
pub(crate) use metric::Metric;
pub(crate) use numeric::{REWARD, TALLIES, TOTAL_COST, TOTAL_TIME};
pub(crate) use problem::read_problem;
pub(crate) use write::{Writer, laid_out};

use std::sync::Arc;

use crate::{Error, Place};

/// A `(define (domain|problem NAME) SECTION...)` form.
pub(crate) struct Definition {
    pub is_domain: bool,
    pub name: String,
    pub sections: Vec<Expr>,
    pub place: Place,
    /// The whole text that it stands in.
    pub text: Arc<str>,
}

/// Splits a text into its definitions.
pub(crate) fn definitions(
    text: &str,
    start: &Place,
    loading: &crate::Loading,
) -> Result<Vec<Definition>, Error> {
    let whole = Arc::<str>::from(text);
    let definition = |form: Expr| {
        let place = start.at(form.line);
        let header = match form.items() {
            [define, header, ..] if define.word() == Some("define") => header.items(),
            _ => return Err(place.error(format!("expected `(define ...)`, found `{}`", form.brief()))),
        };
        let (is_domain, name) = match header.iter().map(Expr::word).collect::<Vec<_>>()[..] {
            [Some(kind @ ("domain" | "problem")), Some(name)] => (kind == "domain", name.to_owned()),
            _ => return Err(place.error("expected `(domain NAME)` or `(problem NAME)` after `define`")),
        };
        Ok(Definition {
            is_domain,
            name,
            sections: form.into_items().split_off(2),
            place,
            text: Arc::clone(&whole),
        })
    };
    parse(text, start, loading)?.into_iter().map(definition).collect()
}
