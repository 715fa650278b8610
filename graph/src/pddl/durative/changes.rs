//! An effect as a flat list of what it changes.

use crate::pddl::Expr;

pub(super) const UPDATES: [&str; 5] = ["increase", "decrease", "assign", "scale-up", "scale-down"];

pub(super) fn head(expr: &Expr) -> &str {
    expr.split().map_or("", |(head, _)| head)
}

/// One fact or number that an effect changes, with the `forall`s and `when`s around it.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub variables: Vec<Expr>,
    pub conditions: Vec<Expr>,
    pub is_by_chance: bool,
    /// The fact or the number.
    pub subject: Expr,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Add,
    Delete,
    Update { verb: String, amount: Expr },
}

impl Change {
    /// The condition under which it happens to `subject`, unless the names differ.
    pub fn is_of(&self, subject: &Expr) -> Option<Expr> {
        let ((name, own), (other_name, others)) = (self.subject.split()?, subject.split()?);
        if name != other_name || own.len() != others.len() {
            return None;
        }
        let different = own.iter().zip(others).filter(|(own, other)| own.word() != other.word());
        let equalities = different.map(|(own, other)| subject.form("=", [own.clone(), other.clone()]));
        let body = subject.form("and", equalities.chain(self.conditions.iter().cloned()));
        Some(self.variables.iter().rfold(body, |body, list| subject.form("exists", [list.clone(), body])))
    }
}

/// Lists the changes of an effect that has no times in it. `around` are the effects that hold it.
pub(super) fn flatten<'a>(effect: &'a Expr, around: &mut Vec<&'a Expr>, changes: &mut Vec<Change>) {
    let Some((word, rest)) = effect.split().filter(|_| effect.number().is_none()) else { return };
    let (subject, kind) = match (word, rest) {
        ("and" | "probabilistic" | "oneof", inner) | ("forall" | "when", [_, inner @ ..]) => {
            around.push(effect);
            inner.iter().for_each(|part| flatten(part, around, changes));
            around.pop();
            return;
        }
        ("not", [fact]) => (fact, Kind::Delete),
        (verb, [number, amount]) if UPDATES.contains(&verb) => {
            (number, Kind::Update { verb: verb.to_owned(), amount: amount.clone() })
        }
        _ => (effect, Kind::Add),
    };
    let firsts =
        |name: &'static str| around.iter().filter(move |it| head(it) == name).map(|it| it.items()[1].clone());
    changes.push(Change {
        variables: firsts("forall").collect(),
        conditions: firsts("when").collect(),
        is_by_chance: around.iter().any(|it| matches!(head(it), "probabilistic" | "oneof")),
        subject: subject.clone(),
        kind,
    });
}
