use std::fmt;
use std::hash::BuildHasher;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::error::unknown;
use crate::pddl::{self, Atom, Effect, Expr, Formula, Located, Onset, Term, Typed, Variable};
use crate::scene::list_element;
use crate::spelling::stem;
use crate::{Error, Fact, Loading, Place, Sampler, Simulator, Warning};

/// The type that every object has.
pub(crate) const OBJECT: u32 = 0;

/// Names, numbered in the order first seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    list: Vec<String>,
    numbers: FxHashMap<String, u32>,
}

impl Names {
    pub fn add(&mut self, name: &str) -> u32 {
        self.get(name).unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.list.len() as u32);
            self.list.push(name.to_owned());
            self.list.len() as u32 - 1
        })
    }

    pub fn get(&self, name: &str) -> Option<u32> {
        self.numbers.get(name).copied()
    }

    /// The same for a name that may be in any case.
    pub fn find(&self, name: &str) -> Option<u32> {
        self.get(name).or_else(|| self.get(&pddl::folded(name)))
    }

    pub fn name(&self, number: u32) -> &str {
        &self.list[number as usize]
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.list.iter().map(String::as_str)
    }
}

/// A domain's types, predicates and functions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Vocabulary {
    pub types: Names,
    pub parents: Vec<Vec<u32>>,
    pub predicates: Names,
    pub arities: Vec<usize>,
    /// For each predicate, the types that it declares for its arguments.
    pub parameters: Vec<Vec<Variable>>,
    /// The predicates and the types by their [`stem`]s.
    pub stems: FxHashMap<String, u32>,
    pub type_stems: FxHashMap<String, u32>,
    /// The same for the functions that the domain declares, and for the lists that they index. Each has its arity.
    pub function_stems: FxHashMap<String, (String, usize)>,
    pub functions: Names,
    pub function_arities: Vec<usize>,
    /// For each predicate that rules derive, its stratum. A rule negates only predicates of lower strata.
    pub strata: FxHashMap<u32, u32>,
}

/// The number of the predicate or function `name`, if it takes so many arguments.
fn resolve(
    (kind, names, arities): (&str, &Names, &[usize]),
    name: &str,
    arguments: usize,
    place: &Place,
) -> Result<u32, Error> {
    let symbol = names.get(name).ok_or_else(|| place.error(unknown(kind, name, names.iter())))?;
    match arities[symbol as usize] {
        arity if arity == arguments => Ok(symbol),
        1 => Err(place.error(format!("`{name}` takes 1 argument, not {arguments}"))),
        arity => Err(place.error(format!("`{name}` takes {arity} arguments, not {arguments}"))),
    }
}

impl Vocabulary {
    pub fn add_type(&mut self, name: &str) -> u32 {
        let kind = self.types.add(name);
        self.type_stems.entry(stem(name)).or_insert(kind);
        self.parents.resize(self.types.len(), Vec::new());
        kind
    }

    pub fn resolve_types(&self, names: &[&str], place: &Place) -> Result<Vec<u32>, Error> {
        let resolve = |name: &&str| {
            self.types.get(name).ok_or_else(|| place.error(unknown("type", name, self.types.iter())))
        };
        if names.is_empty() { Ok(vec![OBJECT]) } else { names.iter().map(resolve).collect() }
    }

    pub fn resolve_predicate(&self, name: &str, arguments: usize, place: &Place) -> Result<u32, Error> {
        resolve(("predicate", &self.predicates, &self.arities), name, arguments, place)
    }

    pub fn resolve_function(&self, name: &str, arguments: usize, place: &Place) -> Result<u32, Error> {
        resolve(("function", &self.functions, &self.function_arities), name, arguments, place)
    }

    /// Declares a predicate. It may be declared again with as many arguments. An unknown type in it stands for any.
    pub fn add_predicate(&mut self, name: &str, parameters: &[Typed], place: &Place) -> Result<u32, Error> {
        if self.predicates.add(name) as usize == self.arities.len() {
            self.stems.entry(stem(name)).or_insert(self.arities.len() as u32);
            self.arities.push(parameters.len());
            let types = |typed: &Typed| self.resolve_types(&typed.types, place).unwrap_or(vec![OBJECT]);
            let types = parameters.iter().map(types).collect();
            self.parameters.push(types);
        }
        self.resolve_predicate(name, parameters.len(), place)
    }

    /// Whether one of `some` types descends from one of `others`, or the other way round.
    pub fn overlap(&self, some: &[u32], others: &[u32]) -> bool {
        [(some, others), (others, some)].into_iter().any(|(below, above)| {
            let mut lineage = Vec::new();
            below.iter().for_each(|&kind| self.add_lineage(kind, &mut lineage));
            above.iter().any(|kind| lineage.contains(kind))
        })
    }

    /// Declares a function, unless it is declared.
    pub fn add_function(&mut self, name: &str, arity: usize) {
        if self.functions.add(name) as usize == self.function_arities.len() {
            self.function_arities.push(arity);
        }
    }

    /// Lets a scene spell a function in any of the usual styles.
    pub fn spell_function(&mut self, name: &str, arity: usize) {
        for name in [name].into_iter().chain(list_element(name).filter(|_| arity == 1).map(|it| it.0)) {
            self.function_stems.entry(stem(name)).or_insert_with(|| (name.to_owned(), arity));
        }
    }

    pub fn is_derived(&self, predicate: u32) -> bool {
        !self.strata.is_empty() && self.strata.contains_key(&predicate)
    }

    /// Adds `kind` and all that it descends from to `types`.
    pub fn add_lineage(&self, kind: u32, types: &mut Vec<u32>) {
        let mut stack = vec![OBJECT, kind];
        while let Some(kind) = stack.pop() {
            if let Err(place) = types.binary_search(&kind) {
                types.insert(place, kind);
                stack.extend(&self.parents[kind as usize]);
            }
        }
    }
}

/// A skill, or a rule. A rule's effect is the fact that it derives from its precondition.
#[derive(Clone, Debug)]
pub(crate) struct Skill {
    pub name: String,
    pub parameters: Vec<Variable>,
    /// The names of a skill's parameters, such as `?cup`.
    pub variables: Vec<String>,
    /// The variables of its quantifiers, with their types.
    pub quantified: Vec<(String, Variable)>,
    /// The names of its controls, such as `?x`.
    pub controls: Vec<String>,
    pub precondition: Formula,
    pub effect: Effect,
    /// The fact that it observes after its effect, and how often that reading is right.
    pub sensor: Option<(Atom, f64)>,
    /// If it is durative, its place among [`Parts::onsets`].
    pub onset: Option<usize>,
    pub place: Place,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Parts {
    pub name: String,
    /// The text that they were read from.
    pub text: Arc<str>,
    pub vocabulary: Vocabulary,
    /// The objects that the domain names. They keep these numbers in every task.
    pub constants: Names,
    pub constant_types: Vec<(u32, u32)>,
    /// Constants that skills use and the domain does not declare.
    pub undeclared: Vec<(u32, Place)>,
    pub skills: Vec<Skill>,
    pub rules: Vec<Skill>,
    /// Each rule's variables and condition, as they are written.
    pub rule_texts: Vec<[Expr; 2]>,
    /// What each durative skill does at its start.
    pub onsets: Vec<Onset>,
    pub constraints: Vec<Located>,
    /// For each predicate, whether some skill changes it or some rule derives it.
    pub fluent: Vec<bool>,
    /// For each predicate, whether a subgoal changes its facts only about its own arguments and the constants.
    pub local: Vec<bool>,
    /// For each function, whether some skill changes it.
    pub updated: Vec<bool>,
    /// Whether some outcomes have no stated odds.
    pub has_oneof: bool,
    /// Whether nothing is seen but by sensing, as under the requirement `:contingent`.
    pub is_blind: bool,
    /// The types that the domain uses and does not declare.
    pub implied_types: Vec<(u32, Place)>,
    pub warnings: Vec<Warning>,
    pub digest: u64,
}

impl Parts {
    pub fn new(name: &str) -> Self {
        let mut parts = Self { name: name.to_owned(), ..Self::default() };
        parts.vocabulary.add_type("object");
        parts
    }

    pub fn finish(mut self, source: &[Expr]) -> Skills {
        self.fluent = vec![false; self.vocabulary.arities.len()];
        self.updated = vec![false; self.vocabulary.function_arities.len()];
        self.local = (0..self.fluent.len() as u32).map(|it| !self.vocabulary.is_derived(it)).collect();
        for skill in self.skills.iter().chain(&self.rules) {
            let is_quantified =
                |term: &Term| matches!(*term, Term::Variable(slot) if slot >= skill.parameters.len());
            skill.effect.visit(&mut |effect| match effect {
                Effect::Set { atom, .. } => {
                    self.fluent[atom.symbol as usize] = true;
                    self.local[atom.symbol as usize] &= !atom.terms.iter().any(is_quantified);
                }
                Effect::Update(update, _) => self.updated[update.target.symbol as usize] = true,
                _ => {}
            });
        }
        self.has_oneof = source.iter().any(|section| section.mentions("oneof"));
        self.digest = FxBuildHasher.hash_one(source.iter().map(Expr::to_string).collect::<Vec<_>>());
        Skills { parts: Arc::new(self), sampler: None, simulator: None }
    }
}

/// A user's code. The skills only call it, so they are as safe to unwind as they are without it.
type Shared<T> = Arc<AssertUnwindSafe<Box<T>>>;

/// What a robot can do: a PDDL or PPDDL domain, with any [`Sampler`] and [`Simulator`] of the user's. Clones share one
/// copy.
#[derive(Clone)]
pub struct Skills {
    pub(crate) parts: Arc<Parts>,
    sampler: Option<Shared<dyn Sampler>>,
    simulator: Option<Shared<dyn Simulator>>,
}

impl fmt::Debug for Skills {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Skills").field(&self.parts).finish()
    }
}

/// The names that a domain declares, in the order that a [`Task`](crate::Task) numbers them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Signature {
    /// The domain's name.
    pub name: String,
    /// The types, `object` first.
    pub types: Vec<String>,
    /// Each predicate with its number of arguments.
    pub predicates: Vec<(String, usize)>,
    /// Each skill with its number of parameters.
    pub skills: Vec<(String, usize)>,
}

impl Skills {
    /// Reads the one domain in `text`. `place` names the text in errors.
    pub fn from_pddl(text: &str, place: impl Into<Place>) -> Result<Self, Error> {
        let place = place.into();
        crate::files::only_domain(&pddl::definitions(text, &place, &Loading::default())?, &place)
    }

    /// The domain's name.
    pub fn name(&self) -> &str {
        &self.parts.name
    }

    /// The text that they were read from, with any problem that stood beside them.
    pub fn pddl(&self) -> &str {
        &self.parts.text
    }

    /// Whether `name` is the domain's, however its case and accents are written.
    pub fn is_named(&self, name: &str) -> bool {
        crate::pddl::folded(name) == self.parts.name
    }

    /// A number that tells these skills from others.
    pub fn fingerprint(&self) -> u64 {
        self.parts.digest
    }

    /// The likely slips in the domain.
    pub fn warnings(&self) -> &[Warning] {
        &self.parts.warnings
    }

    /// The names that the domain declares.
    pub fn signature(&self) -> Signature {
        let vocabulary = &self.parts.vocabulary;
        Signature {
            name: self.parts.name.clone(),
            types: vocabulary.types.iter().map(str::to_owned).collect(),
            predicates: vocabulary
                .predicates
                .iter()
                .map(str::to_owned)
                .zip(vocabulary.arities.iter().copied())
                .collect(),
            skills: self
                .parts
                .skills
                .iter()
                .map(|skill| (skill.name.clone(), skill.parameters.len()))
                .collect(),
        }
    }

    /// Whether some skill changes facts of `predicate`. With a simulator any may change, but for those that rules derive.
    pub fn changes(&self, predicate: &str) -> bool {
        let vocabulary = &self.parts.vocabulary;
        vocabulary
            .predicates
            .get(predicate)
            .is_some_and(|it| self.is_fluent(it) && !vocabulary.is_derived(it))
    }

    /// Whether rules derive the facts of `predicate`.
    pub fn derives(&self, predicate: &str) -> bool {
        let vocabulary = &self.parts.vocabulary;
        vocabulary.predicates.get(predicate).is_some_and(|predicate| vocabulary.is_derived(predicate))
    }

    /// The names of a skill's controls, such as `?x`. `skill` is its place in the [`Signature`].
    pub fn controls(&self, skill: usize) -> &[String] {
        &self.parts.skills[skill].controls
    }

    /// Whether `call` is of a skill that has `:observe`.
    pub fn observes(&self, call: &Fact) -> bool {
        self.sensed_by(call).is_some()
    }

    /// The fact that `call` observes, and how often that reading is right.
    pub(crate) fn sensed_by(&self, call: &Fact) -> Option<(Fact, f64)> {
        let fits = |it: &&Skill| it.parameters.len() + it.controls.len() == call.arguments.len();
        let mut skills = self.parts.skills.iter().filter(|it| it.name == call.predicate);
        let (atom, accuracy) = skills.find(fits)?.sensor.as_ref()?;
        let name = |term: &Term| match *term {
            Term::Variable(slot) => &*call.arguments[slot],
            Term::Object(object) => self.parts.constants.name(object),
        };
        Some((
            Fact::new(self.parts.vocabulary.predicates.name(atom.symbol), atom.terms.iter().map(name)),
            *accuracy,
        ))
    }

    /// Whether nothing is seen but by sensing, as under the requirement `:contingent`.
    pub fn is_blind(&self) -> bool {
        self.parts.is_blind
    }

    /// Whether any skill has controls.
    pub fn has_controls(&self) -> bool {
        self.parts.skills.iter().any(|skill| !skill.controls.is_empty())
    }

    /// The same skills, with their control values from `sampler`.
    pub fn with_sampler(self, sampler: impl Sampler + 'static) -> Self {
        Self { sampler: Some(Arc::new(AssertUnwindSafe(Box::new(sampler)))), ..self }
    }

    /// The same skills, with `simulator` in place of their effects. Those still guide the heuristic.
    pub fn with_simulator(self, simulator: impl Simulator + 'static) -> Self {
        Self { simulator: Some(Arc::new(AssertUnwindSafe(Box::new(simulator)))), ..self }
    }

    /// Whether they have a [`Sampler`] of the user's.
    pub fn has_sampler(&self) -> bool {
        self.sampler.is_some()
    }

    /// Whether a [`Simulator`] says what comes of them.
    pub fn is_simulated(&self) -> bool {
        self.simulator.is_some()
    }

    /// Another domain with the same sampler and simulator.
    pub(crate) fn with_parts(&self, parts: Arc<Parts>) -> Self {
        Self { parts, ..self.clone() }
    }

    pub(crate) fn sampler(&self) -> Option<&dyn Sampler> {
        self.sampler.as_ref().map(|sampler| &*sampler.0)
    }

    pub(crate) fn simulator(&self) -> Option<&dyn Simulator> {
        self.simulator.as_ref().map(|simulator| &*simulator.0)
    }

    /// Whether the facts of `predicate` may differ from one state to the next.
    #[inline]
    pub(crate) fn is_fluent(&self, predicate: u32) -> bool {
        self.parts.fluent[predicate as usize] || self.is_simulated()
    }

    /// The same for the numbers of `function`.
    pub(crate) fn is_updated(&self, function: u32) -> bool {
        self.parts.updated[function as usize] || self.is_simulated()
    }
}
