//! The distances that a domain's own comparisons measure, for a network to read.
//!
//! `(<= (+ ?x (width ?b)) (x ?o))`, in a skill that assigns `?x` to `(x ?b)`, measures the gap between two boxes along x.
//! Reading gaps off the skills needs no convention on names, on corners or centres, or on shapes.

use serde::{Deserialize, Serialize};

use crate::Skills;
use crate::expression::{Arithmetic, Comparison, Expression, Operation, Relation};
use crate::pddl::{Atom, Effect, Formula, Term};
use crate::skills::Skill;

/// A function of one object, or of none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reading {
    /// Its name, such as `x` or `box-2`.
    pub function: String,
    /// Whether it is read of the second of a measure's two objects.
    pub of_other: bool,
}

/// Arithmetic on the numbers of an object, and perhaps of another. It is above 0 where its comparison has room to spare.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure<Number = Reading>(Node<Number>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Node<Number> {
    Constant(f64),
    Number(Number),
    Apply(Operation, Vec<Self>),
    /// The margin of a disjunction.
    Largest(Vec<Self>),
}

impl<Number> Node<Number> {
    /// Most nodes are leaves, and cost no call.
    #[inline(always)]
    fn evaluate(&self, read: &impl Fn(&Number) -> f64) -> f64 {
        if let Self::Number(number) = self { read(number) } else { self.evaluate_inner(read) }
    }

    fn evaluate_inner(&self, read: &impl Fn(&Number) -> f64) -> f64 {
        let value = match self {
            Self::Constant(value) => return *value,
            Self::Number(number) => return read(number),
            Self::Apply(operation, operands) => match &operands[..] {
                [left, right] => return left.evaluate(read).combine(*operation, right.evaluate(read)),
                _ => operands.iter().map(|it| it.evaluate(read)).reduce(|a, b| a.combine(*operation, b)),
            },
            Self::Largest(parts) => parts
                .iter()
                .map(|it| it.evaluate(read))
                .reduce(|a, b| if a.is_nan() || a > b { a } else { b }),
        };
        value.unwrap_or(f64::NAN)
    }

    fn map<Other>(&self, find: &mut impl FnMut(&Number) -> Option<Other>) -> Option<Node<Other>> {
        Some(match self {
            Self::Constant(value) => Node::Constant(*value),
            Self::Number(number) => Node::Number(find(number)?),
            Self::Apply(operation, operands) => {
                Node::Apply(*operation, operands.iter().map(|it| it.map(find)).collect::<Option<_>>()?)
            }
            Self::Largest(parts) => {
                Node::Largest(parts.iter().map(|it| it.map(find)).collect::<Option<_>>()?)
            }
        })
    }

    fn difference(from: Self, less: Self) -> Self {
        Self::Apply(Operation::Subtract, vec![from, less])
    }
}

impl<Number> Measure<Number> {
    /// Its value, which is NaN if `read` gives NaN for a number.
    pub fn evaluate(&self, read: &impl Fn(&Number) -> f64) -> f64 {
        self.0.evaluate(read)
    }

    /// The same with each number as `find` names it, if it finds all.
    pub fn map<Other>(&self, mut find: impl FnMut(&Number) -> Option<Other>) -> Option<Measure<Other>> {
        self.0.map(&mut find).map(Measure)
    }

    /// Whether it is the largest of several gaps. Between two objects, that is how far apart they are.
    pub fn is_clearance(&self) -> bool {
        matches!(self.0, Node::Largest(_))
    }
}

impl Measure {
    /// Whether it reads a second object.
    pub fn is_of_a_pair(&self) -> bool {
        self.map(|reading| (!reading.of_other).then_some(())).is_none()
    }

    /// How far the other object's `function` is above the first one's.
    pub fn offset(function: &str) -> Self {
        let read = |of_other| Node::Number(Reading { function: function.to_owned(), of_other });
        Self(Node::difference(read(true), read(false)))
    }

    /// The clearance, the gaps and the sizes of boxes in so many `dimensions`. The list `attribute` has a box's lowest
    /// corner, and then its highest.
    pub fn of_boxes(attribute: &str, dimensions: usize) -> Vec<Self> {
        let read = |index: usize, of_other| {
            Node::Number(Reading { function: format!("{attribute}-{index}"), of_other })
        };
        let (mut gaps, mut rest) = (Vec::new(), Vec::new());
        for (low, high) in (0..dimensions).zip(dimensions..) {
            gaps.push(Node::difference(read(low, true), read(high, false)));
            gaps.push(Node::difference(read(low, false), read(high, true)));
            rest.push(Node::difference(read(low, false), read(low, true)));
            rest.push(Node::difference(read(high, true), read(high, false)));
            rest.push(Node::difference(read(high, false), read(low, false)));
        }
        [Node::Largest(gaps.clone())].into_iter().chain(gaps).chain(rest).map(Self).collect()
    }
}

impl Skills {
    /// The margin of each comparison in the skills and the rules that reads one object or two, each once. A skill with
    /// controls is read as of the scene that it brings about, and the object that it moves is the first.
    pub fn measures(&self) -> Vec<Measure> {
        let mut measures = Vec::new();
        for skill in self.parts.skills.iter().chain(&self.parts.rules) {
            let reader = Reader::new(self, skill);
            let mut conditions = vec![&skill.precondition];
            skill.effect.visit(&mut |effect| {
                if let Effect::When { condition, .. } = effect {
                    conditions.push(condition);
                }
            });
            for condition in conditions {
                condition.visit(&mut |formula| {
                    measures.extend(reader.measure(formula).filter(|new| !measures.contains(new)));
                });
            }
        }
        measures
    }

    /// The functions of one object that controls set, which are taken to be its place.
    pub fn placed_functions(&self) -> Vec<String> {
        let mut placed = Vec::new();
        for skill in &self.parts.skills {
            let reader = Reader::new(self, skill);
            let targets =
                reader.results.iter().filter(|(result, it)| result.has_control() && it.terms.len() == 1);
            placed.extend(targets.map(|(_, it)| self.parts.vocabulary.functions.name(it.symbol).to_owned()));
        }
        placed.sort_unstable();
        placed.dedup();
        placed
    }

    /// Each function with its number of arguments, in the order that a [`Task`](crate::Task) numbers them.
    pub fn functions(&self) -> impl Iterator<Item = (&str, usize)> {
        let vocabulary = &self.parts.vocabulary;
        vocabulary.functions.iter().zip(vocabulary.function_arities.iter().copied())
    }
}

/// Reads the comparisons of one skill or rule.
struct Reader<'a> {
    skills: &'a Skills,
    /// With controls: the new value of each number that the skill changes, and that number.
    results: Vec<(Expression<Atom>, &'a Atom)>,
}

impl<'a> Reader<'a> {
    fn new(skills: &'a Skills, skill: &'a Skill) -> Self {
        let mut results = Vec::new();
        skill.effect.visit(&mut |effect| {
            if let Effect::Update(update, _) = effect
                && !skill.controls.is_empty()
            {
                results.push((update.result(Expression::Number(update.target.clone())), &update.target));
            }
        });
        Self { skills, results }
    }

    fn measure(&self, formula: &'a Formula) -> Option<Measure> {
        let margin = |formula: &'a Formula| match formula {
            Formula::Comparison { comparison, .. } => self.margin(comparison),
            _ => None,
        };
        let node = match formula {
            Formula::Join { all: false, parts } => Node::Largest(
                Some(parts.iter().filter_map(margin).collect::<Vec<_>>()).filter(|it| it.len() > 1)?,
            ),
            _ => margin(formula)?,
        };
        self.named(&node)
    }

    fn margin(&self, comparison: &'a Comparison<Atom>) -> Option<Node<&'a Atom>> {
        let (left, right) = (self.afterwards(&comparison.left)?, self.afterwards(&comparison.right)?);
        Some(match comparison.relation {
            Relation::Less | Relation::AtMost => Node::difference(right, left),
            _ => Node::difference(left, right),
        })
    }

    /// `expression` in the numbers after the skill. It is none if it reads a control that no number keeps.
    fn afterwards(&self, expression: &'a Expression<Atom>) -> Option<Node<&'a Atom>> {
        let kept = self.results.iter().find(|(result, _)| result == expression);
        Some(match (expression, kept) {
            (Expression::Constant(value), _) => {
                Node::Constant(Some(value.get()).filter(|it| it.is_finite())?)
            }
            (_, Some(&(_, target))) => Node::Number(target),
            (Expression::Number(atom), _) => Node::Number(atom),
            (Expression::Control(_), _) => return None,
            (Expression::Apply(operation, operands), _) => {
                Node::Apply(*operation, operands.iter().map(|it| self.afterwards(it)).collect::<Option<_>>()?)
            }
        })
    }

    /// The measure with its objects as first and other. It is none if it reads nothing, or more than that can say.
    fn named(&self, node: &Node<&Atom>) -> Option<Measure> {
        let (mut objects, mut numbers): (Vec<Term>, _) = (Vec::new(), 0);
        node.map(&mut |atom| {
            numbers += 1;
            objects.extend(atom.terms.first().filter(|term| !objects.contains(term)));
            (atom.terms.len() < 2).then_some(())
        })?;
        if numbers == 0 || objects.len() > 2 {
            return None;
        }
        objects.sort_by_key(|term| {
            let is_moved =
                self.results.iter().any(|(result, it)| result.has_control() && it.terms == [*term]);
            (!is_moved, if let Term::Variable(slot) = term { *slot } else { usize::MAX })
        });
        let functions = &self.skills.parts.vocabulary.functions;
        Measure(node.clone()).map(|atom| {
            let of_other = atom.terms.first().is_some_and(|term| *term != objects[0]);
            Some(Reading { function: functions.name(atom.symbol).to_owned(), of_other })
        })
    }
}
