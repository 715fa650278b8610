use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::error::unknown;
use crate::pddl::{self, Effect, Expr, Formula, Located, Variable};
use crate::{Error, Loading, Place, Warning};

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

/// A domain's types and predicates.
#[derive(Debug, Default)]
pub(crate) struct Vocabulary {
    pub types: Names,
    pub parents: Vec<Vec<u32>>,
    pub predicates: Names,
    pub arities: Vec<usize>,
}

impl Vocabulary {
    pub fn add_type(&mut self, name: &str) -> u32 {
        let kind = self.types.add(name);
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
        let predicate = self.predicates.get(name);
        let predicate =
            predicate.ok_or_else(|| place.error(unknown("predicate", name, self.predicates.iter())))?;
        match self.arities[predicate as usize] {
            arity if arity == arguments => Ok(predicate),
            1 => Err(place.error(format!("`{name}` takes 1 argument, not {arguments}"))),
            arity => Err(place.error(format!("`{name}` takes {arity} arguments, not {arguments}"))),
        }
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

#[derive(Debug)]
pub(crate) struct Skill {
    pub name: String,
    pub parameters: Vec<Variable>,
    pub precondition: Formula,
    pub effect: Effect,
    pub place: Place,
}

#[derive(Debug, Default)]
pub(crate) struct Parts {
    pub name: String,
    pub vocabulary: Vocabulary,
    /// The objects that the domain names. They keep these numbers in every task.
    pub constants: Names,
    pub constant_types: Vec<(u32, u32)>,
    /// Constants that skills use and the domain does not declare.
    pub undeclared: Vec<(u32, Place)>,
    pub skills: Vec<Skill>,
    pub constraints: Vec<Located>,
    /// For each predicate, whether some skill changes it.
    pub fluent: Vec<bool>,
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
        let mut effects: Vec<&Effect> = self.skills.iter().map(|skill| &skill.effect).collect();
        while let Some(effect) = effects.pop() {
            match effect {
                Effect::Set { atom, .. } => self.fluent[atom.predicate as usize] = true,
                Effect::All(parts) => effects.extend(parts),
                Effect::When(_, inner) | Effect::Forall(_, inner) => effects.push(inner),
                Effect::Chance(branches) => effects.extend(branches.iter().map(|branch| &branch.1)),
            }
        }
        self.digest = FxBuildHasher.hash_one(source.iter().map(Expr::to_string).collect::<Vec<_>>());
        Skills(Arc::new(self))
    }
}

/// What a robot can do: a PDDL or PPDDL domain. Clones share one copy.
#[derive(Clone, Debug)]
pub struct Skills(pub(crate) Arc<Parts>);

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
        &self.0.name
    }

    /// Whether `name` is the domain's, however its case and accents are written.
    pub fn is_named(&self, name: &str) -> bool {
        crate::pddl::folded(name) == self.0.name
    }

    /// A number that tells these skills from others.
    pub fn fingerprint(&self) -> u64 {
        self.0.digest
    }

    /// The likely slips in the domain.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// The names that the domain declares.
    pub fn signature(&self) -> Signature {
        let vocabulary = &self.0.vocabulary;
        Signature {
            name: self.0.name.clone(),
            types: vocabulary.types.iter().map(str::to_owned).collect(),
            predicates: vocabulary
                .predicates
                .iter()
                .map(str::to_owned)
                .zip(vocabulary.arities.iter().copied())
                .collect(),
            skills: self.0.skills.iter().map(|skill| (skill.name.clone(), skill.parameters.len())).collect(),
        }
    }

    /// Whether some skill changes facts of `predicate`.
    pub fn changes(&self, predicate: &str) -> bool {
        self.0.vocabulary.predicates.get(predicate).is_some_and(|predicate| self.0.fluent[predicate as usize])
    }
}
