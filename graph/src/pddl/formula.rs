//! Conditions and effects with their names resolved, but their variables still free.

use super::Expr;
use crate::error::unknown;
use crate::expression::{Comparison, Input, Update};
use crate::ground::Tuple;
use crate::limits::VARIABLES;
use crate::skills::{Names, Vocabulary};
use crate::{Error, Place};

/// Decimal probabilities such as 0.333 + 0.333 + 0.334 may miss 1 by rounding alone.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Term {
    /// A place in the binding: parameters first, then quantified variables from the outside in.
    Variable(usize),
    Object(u32),
}

/// The types that a variable may take.
pub(crate) type Variable = Vec<u32>;

/// A predicate or a function, with its terms.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Atom {
    pub symbol: u32,
    pub terms: Vec<Term>,
}

impl Term {
    pub fn bound(self, binding: &[u32]) -> u32 {
        match self {
            Self::Variable(slot) => binding[slot],
            Self::Object(object) => object,
        }
    }
}

impl Atom {
    /// Its symbol and the objects that its terms stand for.
    pub fn bound(&self, binding: &[u32]) -> Tuple {
        std::iter::once(self.symbol).chain(self.terms.iter().map(|term| term.bound(binding))).collect()
    }
}

/// A condition with its negations pushed down to the atoms.
#[derive(Clone, Debug)]
pub(crate) enum Formula {
    Atom {
        atom: Atom,
        positive: bool,
    },
    Equal {
        terms: [Term; 2],
        positive: bool,
    },
    Comparison {
        comparison: Box<Comparison<Atom>>,
        place: Place,
    },
    /// A conjunction if `all`, else a disjunction.
    Join {
        all: bool,
        parts: Vec<Formula>,
    },
    /// `forall` if `all`, else `exists`.
    Quantified {
        all: bool,
        variables: Vec<Variable>,
        body: Box<Formula>,
    },
}

impl Formula {
    pub fn all(parts: Vec<Formula>) -> Self {
        Self::Join { all: true, parts }
    }

    /// The formula that holds just where this one does not, if all its numbers are defined.
    pub fn negated(&self) -> Self {
        match self.clone() {
            Self::Atom { atom, positive } => Self::Atom { atom, positive: !positive },
            Self::Equal { terms, positive } => Self::Equal { terms, positive: !positive },
            Self::Comparison { mut comparison, place } => {
                comparison.relation = comparison.relation.opposite();
                Self::Comparison { comparison, place }
            }
            Self::Join { all, parts } => {
                Self::Join { all: !all, parts: parts.iter().map(Self::negated).collect() }
            }
            Self::Quantified { all, variables, body } => {
                Self::Quantified { all: !all, variables, body: Box::new(body.negated()) }
            }
        }
    }

    /// The parts of a conjunction, however it is nested.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::Join { all: true, parts } => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// Its facts and its numbers, each with whether it is a number.
    pub fn atoms(&self) -> Vec<(&Atom, bool)> {
        let mut atoms = Vec::new();
        self.visit(&mut |part| match part {
            Self::Atom { atom, .. } => atoms.push((atom, false)),
            Self::Comparison { comparison, .. } => comparison.visit(&mut |input| {
                if let Input::Number(atom) = input {
                    atoms.push((atom, true));
                }
            }),
            _ => {}
        });
        atoms
    }

    /// The variables and the objects that it mentions.
    pub fn terms(&self) -> Vec<Term> {
        let mut terms: Vec<Term> = self.atoms().into_iter().flat_map(|it| it.0.terms.clone()).collect();
        self.visit(&mut |part| {
            if let Self::Equal { terms: both, .. } = part {
                terms.extend(both);
            }
        });
        terms
    }

    /// Visits this formula and all within it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::Join { parts, .. } => parts.iter().for_each(|part| part.visit(visit)),
            Self::Quantified { body, .. } => body.visit(visit),
            _ => {}
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Effect {
    Set {
        atom: Atom,
        positive: bool,
    },
    Update(Box<Update<Atom>>, Place),
    All(Vec<Effect>),
    When {
        condition: Formula,
        /// Its negation. Where neither holds, an undefined number decides it.
        otherwise: Formula,
        effect: Box<Effect>,
    },
    Forall(Vec<Variable>, Box<Effect>),
    /// Branches with probabilities above 0 that sum to 1.
    Chance(Vec<(f64, Effect)>),
}

impl Effect {
    pub const NOTHING: Self = Self::All(Vec::new());

    /// `effect` where all of `tests` hold.
    pub fn when(tests: Vec<Formula>, effect: Self) -> Self {
        if tests.is_empty() {
            return effect;
        }
        let condition = Formula::all(tests);
        Self::When { otherwise: condition.negated(), condition, effect: Box::new(effect) }
    }

    /// `effect` with this probability, and else nothing.
    pub fn maybe(probability: f64, effect: Self) -> Self {
        Self::Chance(vec![(probability, effect), (1.0 - probability, Self::NOTHING)])
    }

    /// The conditions of its `when`s.
    pub fn conditions(&self) -> Vec<&Formula> {
        let mut conditions = Vec::new();
        self.visit(&mut |part| {
            if let Self::When { condition, .. } = part {
                conditions.push(condition);
            }
        });
        conditions
    }

    /// The facts that it sets, and the numbers that it changes or computes from, each with whether it is a number.
    pub fn atoms(&self) -> Vec<(&Atom, bool)> {
        let mut atoms = Vec::new();
        self.visit(&mut |part| match part {
            Self::Set { atom, .. } => atoms.push((atom, false)),
            Self::Update(update, _) => {
                atoms.push((&update.target, true));
                update.amount.visit(&mut |input| {
                    if let Input::Number(atom) = input {
                        atoms.push((atom, true));
                    }
                });
            }
            _ => {}
        });
        atoms
    }

    /// How many effects [`visit`](Self::visit) comes to.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.visit(&mut |_| size += 1);
        size
    }

    /// Whether it has no fact or number in it.
    pub fn is_empty(&self) -> bool {
        self.atoms().is_empty()
    }

    /// Changes this effect and all within it, in the order of [`visit`](Self::visit). What `edit` puts in is not visited.
    pub fn edit(&mut self, edit: &mut impl FnMut(&Self) -> Option<Self>) {
        let edited = edit(self);
        match self {
            Self::All(parts) => parts.iter_mut().for_each(|part| part.edit(edit)),
            Self::When { effect, .. } | Self::Forall(_, effect) => effect.edit(edit),
            Self::Chance(branches) => branches.iter_mut().for_each(|branch| branch.1.edit(edit)),
            Self::Set { .. } | Self::Update(..) => {}
        }
        if let Some(edited) = edited {
            *self = edited;
        }
    }

    /// Visits this effect and all within it.
    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        match self {
            Self::All(parts) => parts.iter().for_each(|part| part.visit(visit)),
            Self::When { effect, .. } | Self::Forall(_, effect) => effect.visit(visit),
            Self::Chance(branches) => branches.iter().for_each(|branch| branch.1.visit(visit)),
            Self::Set { .. } | Self::Update(..) => {}
        }
    }
}

pub(crate) struct Compiler<'a> {
    pub vocabulary: &'a Vocabulary,
    pub objects: &'a mut Names,
    /// Where to note an undeclared object, which a domain may leave to its problems. With none, it is an error.
    pub undeclared: Option<&'a mut Vec<(u32, Place)>>,
    pub file: &'a Place,
    pub scope: Vec<String>,
    /// Each variable that a quantifier has had so far.
    pub quantified: Vec<(String, Variable)>,
    /// The controls of the skill that is being read. Outside a skill there is no list.
    pub controls: Option<Vec<String>>,
}

impl<'a> Compiler<'a> {
    /// For a scene's formulas, which have no controls and may name only its objects.
    pub fn for_scene(vocabulary: &'a Vocabulary, objects: &'a mut Names, file: &'a Place) -> Self {
        Self {
            vocabulary,
            objects,
            undeclared: None,
            file,
            scope: Vec::new(),
            quantified: Vec::new(),
            controls: None,
        }
    }

    pub(super) fn error(&self, at: &Expr, cause: impl Into<String>) -> Error {
        self.file.at(at.line).error(cause)
    }

    pub(super) fn malformed(&self, at: &Expr, expected: &str) -> Error {
        self.error(at, format!("expected {expected}, found `{}`", at.brief()))
    }

    /// Brings a list of typed variables into scope.
    pub fn declare(&mut self, list: &Expr) -> Result<Vec<Variable>, Error> {
        if list.word().is_some() {
            return Err(self.malformed(list, "a bracketed list of variables"));
        }
        let outer = self.scope.len();
        let mut variables = Vec::new();
        for typed in Expr::typed_list(list.items(), self.file)? {
            let place = self.file.at(typed.line);
            if !typed.name.starts_with('?') {
                return Err(place.error(format!("expected a variable such as `?x`, found `{}`", typed.name)));
            }
            if self.scope[outer..].iter().any(|name| name == typed.name) {
                return Err(place.error(format!("the variable `{}` is declared twice", typed.name)));
            }
            self.scope.push(typed.name.to_owned());
            VARIABLES.check(self.scope.len(), &place)?;
            variables.push(self.vocabulary.resolve_types(&typed.types, &place)?);
        }
        Ok(variables)
    }

    fn scoped<T>(
        &mut self,
        list: &Expr,
        body: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<(Vec<Variable>, Box<T>), Error> {
        let outer = self.scope.len();
        let variables = self.declare(list)?;
        self.quantified.extend(self.scope[outer..].iter().cloned().zip(variables.clone()));
        let body = body(self)?;
        self.scope.truncate(outer);
        Ok((variables, Box::new(body)))
    }

    pub(super) fn term(&mut self, expr: &Expr) -> Result<Term, Error> {
        let Some(name) = expr.word() else {
            return Err(
                self.error(expr, format!("function terms such as `{}` are not supported here", expr.brief()))
            );
        };
        if self.control(name).is_some() {
            return Err(
                self.error(expr, format!("the control `{name}` is a number, but an object belongs here"))
            );
        }
        if name.starts_with('?') {
            let slot = self.scope.iter().rposition(|variable| variable == name);
            let known = self.scope.iter().map(String::as_str);
            return slot
                .map(Term::Variable)
                .ok_or_else(|| self.error(expr, unknown("variable", name, known)));
        }
        match (self.objects.get(name), &mut self.undeclared) {
            (Some(object), _) => Ok(Term::Object(object)),
            (None, Some(undeclared)) => {
                let object = self.objects.add(name);
                undeclared.push((object, self.file.at(expr.line)));
                Ok(Term::Object(object))
            }
            (None, None) => Err(self.error(expr, unknown("object", name, self.objects.iter()))),
        }
    }

    fn atom(&mut self, expr: &Expr) -> Result<Atom, Error> {
        let (name, arguments) = expr.split().ok_or_else(|| self.malformed(expr, "a fact"))?;
        let symbol = self.vocabulary.resolve_predicate(name, arguments.len(), &self.file.at(expr.line))?;
        Ok(Atom { symbol, terms: arguments.iter().map(|term| self.term(term)).collect::<Result<_, _>>()? })
    }

    fn set(&mut self, expr: &Expr, positive: bool) -> Result<Effect, Error> {
        let atom = self.atom(expr)?;
        if self.vocabulary.is_derived(atom.symbol) {
            let name = self.vocabulary.predicates.name(atom.symbol);
            return Err(self.error(expr, format!("rules derive `{name}`, so no effect may change it")));
        }
        Ok(Effect::Set { atom, positive })
    }

    /// The condition `expr`, or its negation if not `positive`.
    pub fn formula(&mut self, expr: &Expr, positive: bool) -> Result<Formula, Error> {
        if expr.is_empty_list() {
            return Ok(Formula::Join { all: positive, parts: Vec::new() });
        }
        Ok(match expr.split().ok_or_else(|| self.malformed(expr, "a condition"))? {
            (word @ ("and" | "or"), parts) if expr.word().is_none() => Formula::Join {
                all: (word == "and") == positive,
                parts: parts.iter().map(|part| self.formula(part, positive)).collect::<Result<_, _>>()?,
            },
            ("not", [inner]) => self.formula(inner, !positive)?,
            ("imply", [premise, conclusion]) => Formula::Join {
                all: !positive,
                parts: vec![self.formula(premise, !positive)?, self.formula(conclusion, positive)?],
            },
            (word @ ("forall" | "exists"), [list, body]) => {
                let (variables, body) = self.scoped(list, |inner| inner.formula(body, positive))?;
                Formula::Quantified { all: (word == "forall") == positive, variables, body }
            }
            ("=", [left, right]) if self.are_objects(left, right) => {
                Formula::Equal { terms: [self.term(left)?, self.term(right)?], positive }
            }
            ("=" | "<" | ">" | "<=" | ">=", _) => self.comparison(expr, positive)?,
            ("preference", [_, inner]) if inner.word().is_none() => {
                return Err(self.error(expr, "`preference` is not supported"));
            }
            ("not", _) => return Err(self.malformed(expr, "`(not CONDITION)`")),
            ("imply", _) => return Err(self.malformed(expr, "`(imply CONDITION CONDITION)`")),
            (word @ ("forall" | "exists"), _) => {
                return Err(self.malformed(expr, &format!("`({word} (VARIABLE...) CONDITION)`")));
            }
            _ => Formula::Atom { atom: self.atom(expr)?, positive },
        })
    }

    /// What stands after `:observe`: the fact, and how often its reading is right.
    pub fn sensor(&mut self, expr: &Expr) -> Result<(Atom, f64), Error> {
        let (accuracy, fact) = match expr.split() {
            Some(("and", [only])) => return self.sensor(only),
            Some(("probabilistic", [accuracy, fact])) => (accuracy.number(), fact),
            _ => (Some(1.0), expr),
        };
        let is_fact = fact.split().is_some_and(|(_, terms)| terms.iter().all(|term| term.word().is_some()));
        match accuracy.filter(|accuracy| is_fact && (0.0..=1.0).contains(accuracy)) {
            Some(accuracy) => Ok((self.atom(fact)?, accuracy)),
            None => {
                Err(self
                    .malformed(expr, "one fact to observe, or `(probabilistic P FACT)` with P from 0 to 1"))
            }
        }
    }

    /// What a `:constraints` entry demands of every state.
    pub fn constraint(&mut self, expr: &Expr) -> Result<Formula, Error> {
        match expr.split() {
            Some(("always", [condition])) => self.formula(condition, true),
            Some(("and", parts)) => {
                parts.iter().map(|part| self.constraint(part)).collect::<Result<_, _>>().map(Formula::all)
            }
            Some(("forall", [list, body])) => {
                let (variables, body) = self.scoped(list, |inner| inner.constraint(body))?;
                Ok(Formula::Quantified { all: true, variables, body })
            }
            Some((other, _)) if other != "always" => {
                Err(self.error(expr, format!("the constraint `{other}` is not supported; only `always` is")))
            }
            _ => Err(self.malformed(expr, "`(always CONDITION)`")),
        }
    }

    pub fn effect(&mut self, expr: &Expr) -> Result<Effect, Error> {
        if expr.is_empty_list() {
            return Ok(Effect::All(Vec::new()));
        }
        let (head, rest) = expr.split().ok_or_else(|| self.malformed(expr, "an effect"))?;
        Ok(match (head, rest) {
            ("and", parts) if expr.word().is_none() => {
                Effect::All(parts.iter().map(|part| self.effect(part)).collect::<Result<_, _>>()?)
            }
            ("not", [inner]) => self.set(inner, false)?,
            ("when", [condition, effect]) => Effect::When {
                condition: self.formula(condition, true)?,
                otherwise: self.formula(condition, false)?,
                effect: Box::new(self.effect(effect)?),
            },
            ("forall", [list, body]) => {
                let (variables, body) = self.scoped(list, |inner| inner.effect(body))?;
                Effect::Forall(variables, body)
            }
            ("probabilistic", branches) => self.chance(expr, branches)?,
            ("not", _) => return Err(self.malformed(expr, "`(not FACT)`")),
            ("when", _) => return Err(self.malformed(expr, "`(when CONDITION EFFECT)`")),
            ("forall", _) => return Err(self.malformed(expr, "`(forall (VARIABLE...) EFFECT)`")),
            _ if self.vocabulary.predicates.get(head).is_some() => self.set(expr, true)?,
            ("increase" | "decrease" | "assign" | "scale-up" | "scale-down", _) => self.update(expr)?,
            ("or" | "exists" | "imply" | "=" | "<" | ">" | "<=" | ">=", _) => {
                let cause = format!(
                    "`{head}` is a condition, and no effect; write chance with `probabilistic`, cases with `when`, and a new value with `assign`"
                );
                return Err(self.error(expr, cause));
            }
            ("oneof", []) => return Err(self.malformed(expr, "`(oneof EFFECT...)`")),
            ("oneof", branches) => {
                let branch = |it| Ok((1.0 / branches.len() as f64, self.effect(it)?));
                Effect::Chance(branches.iter().map(branch).collect::<Result<_, Error>>()?)
            }
            _ => self.set(expr, true)?,
        })
    }

    fn chance(&mut self, expr: &Expr, items: &[Expr]) -> Result<Effect, Error> {
        let (mut branches, mut impossible, mut total) = (Vec::new(), Vec::new(), 0.0);
        for pair in items.chunks(2) {
            let probability = pair[0]
                .number()
                .ok_or_else(|| self.malformed(&pair[0], "a probability such as 0.25 or 1/4"))?;
            if probability < 0.0 {
                return Err(
                    self.error(&pair[0], format!("the probability {} is negative; use 0 to 1", pair[0]))
                );
            }
            let effect =
                pair.get(1).ok_or_else(|| self.error(&pair[0], "this probability has no effect after it"))?;
            let effect = self.effect(effect)?;
            total += probability;
            if probability > 0.0 {
                branches.push((probability, effect));
            } else {
                impossible.push(effect);
            }
        }
        if total > 1.0 + ROUNDING {
            let total = (total * 1e9).round() / 1e9;
            return Err(self
                .error(expr, format!("these probabilities sum to {total}; lower them to sum to 1 or less")));
        }
        if total < 1.0 - f64::EPSILON * items.len() as f64 {
            branches.push((1.0 - total, Effect::All(Vec::new())));
        }
        if impossible.is_empty() {
            return Ok(Effect::Chance(branches));
        }
        // What a branch of probability 0 mentions still counts as changeable, so that a scene may report it changed.
        let [condition, otherwise] = [false, true].map(|all| Formula::Join { all, parts: Vec::new() });
        let never = Effect::When { condition, otherwise, effect: Box::new(Effect::All(impossible)) };
        Ok(Effect::All(vec![Effect::Chance(branches), never]))
    }
}
