//! Conditions and effects as PDDL text.

use super::{Atom, Effect, Expr, Formula, Located, Term, Variable};
use crate::expression::{Expression, Operation, Relation};
use crate::skills::{Names, OBJECT, Parts, Skill, Vocabulary};

/// The columns of a line.
const WIDTH: usize = 110;

/// Writes the formulas of one skill, each on one line.
#[derive(Clone)]
pub(crate) struct Writer<'a> {
    vocabulary: &'a Vocabulary,
    /// Whether equal odds may be ones that no one has stated.
    has_oneof: bool,
    objects: &'a Names,
    scope: Vec<String>,
    controls: &'a [String],
    quantified: &'a [(String, Variable)],
}

fn form(head: &str, rest: impl IntoIterator<Item = String>) -> String {
    format!("({})", [head.to_owned()].into_iter().chain(rest).collect::<Vec<_>>().join(" "))
}

/// One part needs no `and` around it.
fn joined(head: &str, mut parts: Vec<String>) -> String {
    if parts.len() == 1 { parts.remove(0) } else { form(head, parts) }
}

fn signed(text: String, positive: bool) -> String {
    if positive { text } else { form("not", [text]) }
}

impl<'a> Writer<'a> {
    pub fn new(parts: &'a Parts, objects: &'a Names, skill: Option<&'a Skill>) -> Self {
        let scope = skill.map_or(Vec::new(), |it| it.variables.clone());
        Self {
            vocabulary: &parts.vocabulary,
            has_oneof: parts.has_oneof,
            objects,
            scope,
            controls: skill.map_or(&[], |it| &it.controls),
            quantified: skill.map_or(&[], |it| &it.quantified),
        }
    }

    /// The same writer, with these objects in place of its first variables.
    pub fn bound(self, binding: &[u32]) -> Self {
        Self { scope: binding.iter().map(|&it| self.objects.name(it).to_owned()).collect(), ..self }
    }

    /// `a - t b c - (either u v)`.
    pub fn typed(&self, names: &[String], types: &[Variable]) -> String {
        let mut words = Vec::new();
        for (place, (name, own)) in names.iter().zip(types).enumerate() {
            words.push(name.clone());
            if types.get(place + 1) != Some(own) && types[place..].iter().any(|it| *it != [OBJECT]) {
                let names = own.iter().map(|&it| self.vocabulary.types.name(it).to_owned()).collect();
                words.extend(["-".to_owned(), joined("either", names)]);
            }
        }
        words.join(" ")
    }

    /// The writer for what lies within a quantifier, and that one's list of variables.
    fn within(&self, variables: &[Variable]) -> (Self, String) {
        let mut inner = self.clone();
        for types in variables {
            let own = self.quantified.iter().filter(|it| it.1 == *types).map(|it| it.0.clone());
            let fresh =
                (1..).map(|number| if number == 1 { "?other".to_owned() } else { format!("?other{number}") });
            let name =
                own.chain(fresh).find(|name| !inner.scope.contains(name) && !self.controls.contains(name));
            inner.scope.extend(name);
        }
        let list = format!("({})", self.typed(&inner.scope[self.scope.len()..], variables));
        (inner, list)
    }

    /// The writer for the part of `effect` that is at `place` in the order of [`Effect::visit`].
    pub fn at(&self, effect: &Effect, place: usize) -> Self {
        let (mut writer, mut start) = (self.clone(), 0);
        effect.visit(&mut |part| {
            if let Effect::Forall(variables, _) = part
                && (start + 1..start + part.size()).contains(&place)
            {
                writer = writer.within(variables).0;
            }
            start += 1;
        });
        writer
    }

    fn term(&self, term: &Term) -> String {
        match *term {
            Term::Variable(slot) => self.scope[slot].clone(),
            Term::Object(object) => self.objects.name(object).to_owned(),
        }
    }

    fn atom(&self, names: &Names, atom: &Atom) -> String {
        form(names.name(atom.symbol), atom.terms.iter().map(|term| self.term(term)))
    }

    fn expression(&self, expression: &Expression<Atom>) -> String {
        match expression {
            Expression::Constant(value) => value.get().to_string(),
            Expression::Number(atom) => self.atom(&self.vocabulary.functions, atom),
            Expression::Control(control) => self.controls[*control].clone(),
            Expression::Apply(operation, operands) => {
                form(["+", "-", "*", "/"][*operation as usize], operands.iter().map(|it| self.expression(it)))
            }
        }
    }

    pub fn formula(&self, formula: &Formula) -> String {
        match formula {
            Formula::Atom { atom, positive } => {
                signed(self.atom(&self.vocabulary.predicates, atom), *positive)
            }
            Formula::Equal { terms, positive } => {
                signed(form("=", terms.iter().map(|it| self.term(it))), *positive)
            }
            Formula::Comparison { comparison, .. } => {
                let sign = match comparison.relation {
                    Relation::Less => "<",
                    Relation::AtMost => "<=",
                    Relation::Equal | Relation::Unequal => "=",
                    Relation::AtLeast => ">=",
                    Relation::Greater => ">",
                };
                let sides = [&comparison.left, &comparison.right].map(|it| self.expression(it));
                signed(form(sign, sides), comparison.relation != Relation::Unequal)
            }
            Formula::Join { all, parts } => {
                joined(if *all { "and" } else { "or" }, parts.iter().map(|it| self.formula(it)).collect())
            }
            Formula::Quantified { all, variables, body } => {
                let (inner, list) = self.within(variables);
                form(if *all { "forall" } else { "exists" }, [list, inner.formula(body)])
            }
        }
    }

    pub fn effect(&self, effect: &Effect) -> String {
        joined("and", self.effects(effect))
    }

    /// The parts of a conjunction, however it is nested. Those that do nothing are left out.
    fn effects(&self, effect: &Effect) -> Vec<String> {
        vec![match effect {
            _ if effect.is_empty() => return Vec::new(),
            Effect::All(parts) => return parts.iter().flat_map(|it| self.effects(it)).collect(),
            Effect::Set { atom, positive } => signed(self.atom(&self.vocabulary.predicates, atom), *positive),
            Effect::Update(update, _) => {
                let verb = match update.operation {
                    None => "assign",
                    Some(Operation::Add) => "increase",
                    Some(Operation::Subtract) => "decrease",
                    Some(Operation::Multiply) => "scale-up",
                    Some(Operation::Divide) => "scale-down",
                };
                form(
                    verb,
                    [self.atom(&self.vocabulary.functions, &update.target), self.expression(&update.amount)],
                )
            }
            Effect::When { condition, effect, .. } => {
                form("when", [self.formula(condition), self.effect(effect)])
            }
            Effect::Forall(variables, body) => {
                let (inner, list) = self.within(variables);
                form("forall", [list, inner.effect(body)])
            }
            Effect::Chance(branches) if self.has_oneof && branches.iter().all(|it| it.0 == branches[0].0) => {
                form("oneof", branches.iter().map(|it| self.effect(&it.1)))
            }
            Effect::Chance(branches) => {
                let branch = |(chance, effect): &(f64, Effect)| [decimal(*chance), self.effect(effect)];
                form("probabilistic", branches.iter().filter(|it| !it.1.is_empty()).flat_map(branch))
            }
        }]
    }
}

/// A probability with no dust of binary rounding. It is rounded down, so that branches never pass 1 in sum.
fn decimal(chance: f64) -> String {
    ((chance * 1e9 + 1e-3).floor() / 1e9).to_string()
}

/// The expression `text`, broken into lines that fit where it starts at `column`.
pub(crate) fn laid_out(text: &str, column: usize) -> String {
    Located::parse(text, &"".into()).map_or_else(|_| text.to_owned(), |it| lay_out(&it.expr, column))
}

fn lay_out(expr: &Expr, column: usize) -> String {
    let flat = expr.to_string();
    let Some((head, rest)) = expr.split().filter(|_| column + flat.len() > WIDTH && expr.word().is_none())
    else {
        return flat;
    };
    let is_list = head == "and" || head.starts_with([':', '?']);
    let (mut text, mut at) = (format!("({head}"), column + head.len() + 2);
    let margin = if head.starts_with('?') {
        column + 1
    } else if is_list {
        at
    } else {
        column + 2
    };
    for (place, item) in rest.iter().enumerate() {
        let is_literal =
            |it: &Expr| it.items().iter().all(|it| it.items().iter().all(|it| it.word().is_some()));
        let is_joined =
            || {
                let is_type = [item, &rest[place - 1]].iter().any(|it| it.word() == Some("-"));
                let typed = rest[place..]
                    .iter()
                    .take(if rest.get(place + 1).and_then(Expr::word) == Some("-") { 3 } else { 1 });
                let fits = at + typed.map(|it| it.to_string().len() + 1).sum::<usize>() <= WIDTH;
                is_list && (is_type || fits && is_literal(item) && is_literal(&rest[place - 1]))
            };
        if place == 0 || head == "probabilistic" && place % 2 == 1 || is_joined() {
            text.push(' ');
        } else {
            at = margin;
            text += &format!("\n{}", " ".repeat(at));
        }
        let own = lay_out(item, at);
        at += own.len() + 1;
        text += &own;
    }
    text + ")"
}
