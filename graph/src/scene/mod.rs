mod doubts;
mod flags;
mod graphs;
mod numbers;
mod remarks;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) use doubts::{Doubt, check_chances};
pub(crate) use flags::Remark;
pub use numbers::Numbers;
pub(crate) use numbers::list_element;
pub(crate) use remarks::{is_label_key, stated_confidence};

use crate::expression::Real;
use crate::pddl::{self, Expr, Located, folded};
use crate::{Error, Loading, Place, Skills, Warning};

/// A relation that holds among objects, such as `(on can table)`. Names are in lower case, but a subgoal and its
/// [`Change`](crate::Change) spell each object [as the scene does](Scene::id).
///
/// A number's name, such as `(x can)`, and a subgoal's text have the same form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Fact {
    /// The relation's name.
    pub predicate: String,
    /// The objects' names.
    pub arguments: Vec<String>,
}

impl Fact {
    /// A fact from its names.
    pub fn new<'a>(predicate: &str, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        Self { predicate: folded(predicate), arguments: arguments.into_iter().map(folded).collect() }
    }

    /// Reads `(on can table)`. `place` names the text in errors.
    pub fn parse(text: &str, place: impl Into<Place>) -> Result<Self, Error> {
        let located = Located::parse(text, &place.into())?;
        Self::from_expr(&located.expr, &located.place)
    }

    /// The same with its objects' names in lower case.
    pub(crate) fn folded(mut self) -> Self {
        let is_plain = |name: &str| name.bytes().all(|it| it.is_ascii() && !it.is_ascii_uppercase());
        self.arguments.iter_mut().filter(|name| !is_plain(name)).for_each(|name| *name = folded(name));
        self
    }

    /// The fact without its brackets, as a prompt has it: `on can table`.
    pub fn words(&self) -> String {
        [&self.predicate].into_iter().chain(&self.arguments).cloned().collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn from_expr(expr: &Expr, file: &Place) -> Result<Self, Error> {
        let fact = expr.split().and_then(|(predicate, arguments)| {
            Some(Self::new(predicate, arguments.iter().map(Expr::word).collect::<Option<Vec<_>>>()?))
        });
        let cause = || format!("expected a fact such as `(on a b)`, found `{}`", expr.brief());
        fact.ok_or_else(|| file.at(expr.line).error(cause()))
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "({}", self.predicate)?;
        self.arguments.iter().try_for_each(|argument| write!(formatter, " {argument}"))?;
        formatter.write_str(")")
    }
}

impl Serialize for Fact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Fact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?, "").map_err(|error| match error {
            Error::Invalid { cause, .. } => serde::de::Error::custom(cause),
            _ => serde::de::Error::custom("expected a fact such as `(on a b)`"),
        })
    }
}

/// A thing in a scene.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Object {
    /// Its name, in lower case.
    pub name: String,
    /// Its type.
    pub kind: String,
    /// Its numbers by name: one for a height, four for a box.
    pub attributes: BTreeMap<String, Vec<f64>>,
    /// Its name as it was spelt, if that differs.
    id: Option<String>,
    /// They become facts as it joins a scene.
    flags: Vec<String>,
    pub(crate) line: u32,
}

impl Object {
    /// An object with no attributes.
    pub fn new(name: &str, kind: &str) -> Self {
        let own = folded(name);
        Self {
            id: (own != name).then(|| name.to_owned()),
            name: own,
            kind: folded(kind),
            attributes: BTreeMap::new(),
            flags: Vec::new(),
            line: 0,
        }
    }

    /// Adds an attribute.
    pub fn with(mut self, attribute: &str, numbers: impl IntoIterator<Item = f64>) -> Self {
        self.attributes.insert(folded(attribute), numbers.into_iter().collect());
        self
    }

    /// Says that a predicate holds of it, as `held` does in `(held cup)`.
    pub fn flag(mut self, predicate: &str) -> Self {
        self.flags.push(predicate.to_owned());
        self
    }

    pub(crate) fn at(self, line: u32) -> Self {
        Self { line, ..self }
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.kind, &self.attributes) == (&other.name, &other.kind, &other.attributes)
    }
}

/// A scene graph with a goal and a failure set. It serializes as node-link JSON.
#[derive(Clone, Debug)]
pub struct Scene {
    pub(crate) objects: Vec<Object>,
    /// The objects' names as they were spelt, where that differs.
    pub(crate) ids: BTreeMap<String, String>,
    /// Each with its line.
    pub(crate) facts: Vec<(Fact, u32)>,
    pub(crate) doubts: Vec<Doubt>,
    /// The numbers that are no object's attribute, each with its line.
    pub(crate) numbers: BTreeMap<Fact, (f64, u32)>,
    /// The functions to which a PDDL problem gives values, each with its first line.
    pub(crate) functions: Vec<(String, u32)>,
    pub(crate) goal: Option<Located>,
    /// `:constraints` entries, such as `(always ...)`.
    pub(crate) constraints: Vec<Located>,
    /// `(minimize ...)` or `(maximize ...)`.
    pub(crate) metric: Option<Located>,
    /// What only the skills can make sense of.
    pub(crate) remarks: Vec<Remark>,
    /// The name of the domain that the scene says it belongs to.
    pub(crate) domain: Option<Located>,
    /// Whether an unknown type or predicate is an error. Perception reports more than skills care about,
    /// so only PDDL problems are strict.
    pub(crate) strict: bool,
    pub(crate) place: Place,
    pub(crate) warnings: Vec<Warning>,
}

impl Default for Scene {
    fn default() -> Self {
        Self::at(Place::new("the scene", 0))
    }
}

impl Scene {
    pub(crate) fn at(place: Place) -> Self {
        Self {
            objects: Vec::new(),
            ids: BTreeMap::new(),
            functions: Vec::new(),
            facts: Vec::new(),
            doubts: Vec::new(),
            numbers: BTreeMap::new(),
            goal: None,
            constraints: Vec::new(),
            metric: None,
            remarks: Vec::new(),
            domain: None,
            strict: false,
            place,
            warnings: Vec::new(),
        }
    }

    /// Reads the one problem in `text`. `place` names the text in errors.
    pub fn from_pddl(text: &str, place: impl Into<Place>) -> Result<Self, Error> {
        let (place, loading) = (place.into(), Loading::default());
        crate::files::chosen_problem(&pddl::definitions(text, &place, &loading)?, &place, &loading)
    }

    /// Reads node-link JSON as networkx writes it. `place` names the text in errors.
    pub fn from_json(text: &str, place: impl Into<Place>) -> Result<Self, Error> {
        crate::node_link::read(text, &place.into())
    }

    /// Adds an object, and a fact for each of its [flags](Object::flag).
    pub fn add_object(&mut self, mut object: Object) {
        for flag in std::mem::take(&mut object.flags) {
            self.add_fact(Fact::new(&flag, [&*object.name]));
        }
        self.ids.extend(object.id.clone().map(|id| (object.name.clone(), id)));
        self.objects.push(object);
    }

    /// An object's name as the scene was given it. Names ignore case, but a simulator's may not.
    pub fn id<'a>(&'a self, name: &'a str) -> &'a str {
        self.ids.get(name).map_or(name, String::as_str)
    }

    /// `fact` with each object by its [`id`](Self::id).
    pub fn spelt(&self, fact: &Fact) -> Fact {
        let arguments = fact.arguments.iter().map(|name| self.id(name).to_owned()).collect();
        Fact { predicate: fact.predicate.clone(), arguments }
    }

    /// Adds a fact.
    pub fn add_fact(&mut self, fact: Fact) {
        let fact = fact.folded();
        if !self.remarks.is_empty() {
            self.remove_flag(&fact);
        }
        self.retain_doubts(|own| *own != fact);
        self.facts.push((fact, 0));
    }

    /// Refuses a fact that holds, though it is among those that are `denied`.
    pub(crate) fn check_denials(&self, denied: &[(Fact, u32)]) -> Result<(), Error> {
        let holding: BTreeSet<&Fact> = self
            .facts()
            .chain(self.doubts.iter().flat_map(|it| &it.facts))
            .filter(|_| !denied.is_empty())
            .collect();
        match denied.iter().find(|(fact, _)| holding.contains(fact)) {
            Some((fact, line)) => {
                Err(self.place.at(*line).error(format!("{fact} is given as both true and false")))
            }
            None => Ok(()),
        }
    }

    /// Makes a fact false.
    pub fn remove_fact(&mut self, fact: &Fact) {
        let fact = fact.clone().folded();
        self.facts.retain(|(own, _)| *own != fact);
        self.retain_doubts(|own| *own != fact);
        self.remove_flag(&fact);
    }

    /// Sets the goal to a PDDL formula.
    pub fn set_goal(&mut self, formula: &str) -> Result<(), Error> {
        self.goal = Some(Located::parse(formula, &self.place)?);
        Ok(())
    }

    /// Adds a PDDL formula that must always hold. A scene that breaks it has failed.
    pub fn add_always(&mut self, formula: &str) -> Result<(), Error> {
        let place = self.place.clone();
        self.add_always_at(formula, &place)
    }

    pub(crate) fn add_always_at(&mut self, formula: &str, place: &Place) -> Result<(), Error> {
        let condition = Located::parse(formula, place)?.expr;
        self.constraints.push(Located::parse(&format!("(always {condition})"), place)?);
        Ok(())
    }

    /// Takes the goal, the failure set and the metric of `other`, each if this scene has none. To clear a failure set, give `(and)`.
    pub fn inherit_goal(&mut self, other: &Self) {
        self.metric = self.metric.take().or_else(|| other.metric.clone());
        self.goal = self.goal.take().or_else(|| other.goal.clone());
        if self.constraints.is_empty() {
            self.constraints.clone_from(&other.constraints);
        }
    }

    /// What is to be minimised or maximised, such as `minimize (total-cost)`.
    pub fn metric(&self) -> Option<String> {
        let words = self.metric.as_ref()?.expr.items().iter().map(Expr::to_string);
        Some(words.collect::<Vec<_>>().join(" "))
    }

    /// The objects.
    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    /// The facts that are seen to hold.
    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.iter().map(|(fact, _)| fact)
    }

    /// The goal, as a PDDL formula.
    pub fn goal(&self) -> Option<String> {
        self.goal.as_ref().map(|goal| goal.expr.to_string())
    }

    /// What must always hold, as one PDDL formula.
    pub fn always(&self) -> Option<String> {
        fn condition(constraint: &Expr) -> String {
            match constraint.split() {
                Some(("always", [condition])) => condition.to_string(),
                Some(("forall", [variables, body])) => format!("(forall {variables} {})", condition(body)),
                Some(("and", parts)) => conjunction(parts.iter()),
                _ => constraint.to_string(),
            }
        }
        fn conjunction<'a>(parts: impl Iterator<Item = &'a Expr>) -> String {
            format!("(and{})", parts.map(|part| format!(" {}", condition(part))).collect::<String>())
        }
        match &self.constraints[..] {
            [] => None,
            [only] => Some(condition(&only.expr)),
            several => Some(conjunction(several.iter().map(|located| &located.expr))),
        }
    }

    /// The same scene, with `facts` in place of all those in sight that `skills` can change or derive. A hidden fact
    /// among them is in sight from then on.
    pub fn with_facts(&self, skills: &Skills, facts: impl IntoIterator<Item = Fact>) -> Self {
        // Grounding reports a flag that cannot be read.
        let mut scene = self.read_flags(skills).map_or_else(|_| self.clone(), Cow::into_owned);
        scene.facts.retain(|(fact, _)| !skills.changes(&fact.predicate) && !skills.derives(&fact.predicate));
        let (seen, count) = (facts.into_iter().map(Fact::folded), scene.facts.len());
        scene.facts.extend(seen.map(|fact| (fact, 0)));
        if !scene.doubts.is_empty() {
            let seen: BTreeSet<Fact> = scene.facts().skip(count).cloned().collect();
            scene.retain_doubts(|fact| !seen.contains(fact));
        }
        scene
    }

    /// Equal for scenes with the same objects, numbers and facts, in any order.
    pub(crate) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort_by_key(|object| &object.name);
        for object in objects {
            object.name.hash(&mut hasher);
            for (attribute, numbers) in &object.attributes {
                attribute.hash(&mut hasher);
                numbers.iter().for_each(|&number| Real::new(number).hash(&mut hasher));
            }
        }
        self.numbers.iter().for_each(|(term, &(number, _))| (term, Real::new(number)).hash(&mut hasher));
        self.facts().collect::<BTreeSet<_>>().hash(&mut hasher);
        hasher.finish()
    }

    /// About the memory that it takes. Most of it is many small allocations.
    pub(crate) fn rough_bytes(&self) -> usize {
        let attributes: usize = self.objects.iter().map(|object| object.attributes.len()).sum();
        2000 + 700 * self.objects.len() + 200 * (attributes + self.facts.len() + self.numbers.len())
    }
}
