//! The part of a scene that no skill changes, with its names resolved.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashSet, FxHasher};

use super::{Facts, Tuple};
use crate::error::unknown;
use crate::pddl::{Compiler, Formula, Located};
use crate::skills::{Names, OBJECT};
use crate::{Error, Fact, Place, Scene, Skills, Warning};

pub(crate) struct Frame {
    pub skills: Skills,
    pub objects: Names,
    /// For each object, all its types in order. A constant that nothing declares has none.
    pub types: Vec<Vec<u32>>,
    /// For each type, its objects.
    pub members: Vec<Vec<u32>>,
    pub attributes: Vec<BTreeMap<String, Vec<f64>>>,
    /// The facts of predicates that no skill changes, in sorted order.
    pub fixed: Facts,
    pub goal: Formula,
    pub always: Formula,
    pub place: Place,
    pub warnings: Vec<Warning>,
    /// Equal for frames that mean the same, however their scenes order things.
    pub digest: u64,
    /// The same for all that grounding depends on, which is all but the attributes.
    pub shape: u64,
}

impl Frame {
    /// The frame of `scene`, and its changeable facts.
    pub fn new(skills: Skills, scene: &Scene) -> Result<(Self, Vec<Tuple>), Error> {
        let mut frame = Self {
            objects: skills.0.constants.clone(),
            types: Vec::new(),
            members: vec![Vec::new(); skills.0.vocabulary.types.len()],
            attributes: Vec::new(),
            fixed: Facts::default(),
            goal: Formula::all(Vec::new()),
            always: Formula::all(Vec::new()),
            place: scene.place.clone(),
            warnings: [&skills.0.warnings[..], &scene.warnings].concat(),
            digest: 0,
            shape: 0,
            skills,
        };
        if let Some(Located { expr, place }) = &scene.domain
            && expr.word() != Some(frame.skills.name())
        {
            let message =
                format!("the problem is for domain `{expr}`, but the skills are `{}`", frame.skills.name());
            frame.warnings.push(place.warning(message));
        }
        frame.add_objects(scene)?;
        let initial = frame.add_facts(scene)?;
        frame.add_formulas(scene)?;

        let mut hasher = FxHasher::default();
        (frame.skills.0.digest, &frame.types, &frame.fixed.list, scene.goal(), scene.always())
            .hash(&mut hasher);
        frame.objects.iter().for_each(|name| name.hash(&mut hasher));
        frame.shape = hasher.finish();
        for attributes in &frame.attributes {
            attributes.len().hash(&mut hasher);
            for (attribute, numbers) in attributes {
                attribute.hash(&mut hasher);
                numbers.iter().for_each(|number| number.to_bits().hash(&mut hasher));
            }
        }
        frame.digest = hasher.finish();
        Ok((frame, initial))
    }

    fn add_objects(&mut self, scene: &Scene) -> Result<(), Error> {
        let (parts, vocabulary) = (&self.skills.0, &self.skills.0.vocabulary);
        let mut sorted: Vec<_> = scene.objects.iter().collect();
        sorted.sort_by_key(|object| &object.name);
        let numbers: Vec<u32> = sorted.iter().map(|object| self.objects.add(&object.name)).collect();
        self.types = vec![Vec::new(); self.objects.len()];
        self.attributes = vec![BTreeMap::new(); self.objects.len()];
        for &(constant, kind) in &parts.constant_types {
            vocabulary.add_lineage(kind, &mut self.types[constant as usize]);
        }
        let mut warned = FxHashSet::default();
        for (object, number) in sorted.into_iter().zip(numbers) {
            let place = scene.place.at(object.line);
            let kind = vocabulary.types.get(&object.kind);
            if kind.is_none() && warned.insert(&object.kind) {
                let cause = unknown("type", &object.kind, vocabulary.types.iter());
                if scene.strict {
                    return Err(place.error(cause));
                }
                self.warnings.push(place.warning(format!("{cause}; its objects are plain `object`s")));
            }
            if let Some((name, _)) =
                object.attributes.iter().find(|(_, numbers)| numbers.iter().any(|x| !(*x as f32).is_finite()))
            {
                return Err(place.error(format!(
                    "the `{name}` of `{}` is not a finite single-precision number",
                    object.name
                )));
            }
            vocabulary.add_lineage(kind.unwrap_or(OBJECT), &mut self.types[number as usize]);
            self.attributes[number as usize].extend(object.attributes.clone());
        }
        for (types, object) in self.types.iter().zip(0..) {
            types.iter().for_each(|&kind| self.members[kind as usize].push(object));
        }
        for (constant, place) in
            parts.undeclared.iter().filter(|(constant, _)| self.types[*constant as usize].is_empty())
        {
            let declared = self.members[OBJECT as usize].iter().map(|&object| self.objects.name(object));
            let cause = unknown("constant", self.objects.name(*constant), declared);
            self.warnings.push(place.warning(format!("{cause}; it is read as an object of no type")));
        }
        Ok(())
    }

    fn add_facts(&mut self, scene: &Scene) -> Result<Vec<Tuple>, Error> {
        let (mut fixed, mut initial, mut warned) = (Vec::new(), Vec::new(), FxHashSet::default());
        let predicates = &self.skills.0.vocabulary.predicates;
        for (fact, line) in &scene.facts {
            let place = scene.place.at(*line);
            if !scene.strict && predicates.get(&fact.predicate).is_none() {
                if warned.insert(&fact.predicate) {
                    let cause = unknown("predicate", &fact.predicate, predicates.iter());
                    self.warnings.push(place.warning(format!("{cause}; its facts are ignored")));
                }
                continue;
            }
            let tuple = self.resolve(fact, &place)?;
            if self.is_fluent(tuple[0]) { initial.push(tuple) } else { fixed.push(tuple) }
        }
        fixed.sort_unstable();
        fixed.into_iter().for_each(|fact| self.fixed.add(fact));
        Ok(initial)
    }

    fn add_formulas(&mut self, scene: &Scene) -> Result<(), Error> {
        let goal = scene.goal.as_ref().ok_or_else(|| scene.place.error("the scene has no goal"))?;
        let vocabulary = &self.skills.0.vocabulary;
        let mut compiler = Compiler {
            vocabulary,
            objects: &mut self.objects,
            undeclared: None,
            file: &goal.place,
            scope: Vec::new(),
        };
        self.goal = compiler.formula(&goal.expr, true)?;
        let mut always = Vec::new();
        for constraint in self.skills.0.constraints.iter().chain(&scene.constraints) {
            compiler.file = &constraint.place;
            always.push(compiler.constraint(&constraint.expr)?);
        }
        self.always = Formula::all(always);
        Ok(())
    }

    pub fn resolve(&self, fact: &Fact, place: &Place) -> Result<Tuple, Error> {
        let predicate =
            self.skills.0.vocabulary.resolve_predicate(&fact.predicate, fact.arguments.len(), place);
        let object = |name: &String| {
            self.objects.get(name).ok_or_else(|| place.error(unknown("object", name, self.objects.iter())))
        };
        std::iter::once(predicate).chain(fact.arguments.iter().map(object)).collect()
    }

    /// `symbol` with the arguments of `fact`, if all are known.
    pub fn tuple(&self, symbol: Option<u32>, fact: &Fact) -> Option<Tuple> {
        std::iter::once(symbol).chain(fact.arguments.iter().map(|name| self.objects.get(name))).collect()
    }

    pub fn describe(&self, name: &str, arguments: &[u32]) -> Fact {
        Fact::new(name, arguments.iter().map(|&object| self.objects.name(object)))
    }

    pub fn is_fluent(&self, predicate: u32) -> bool {
        self.skills.0.fluent[predicate as usize]
    }

    pub fn has_type(&self, object: u32, variable: &[u32]) -> bool {
        variable.iter().any(|kind| self.types[object as usize].binary_search(kind).is_ok())
    }

    /// The objects that a variable ranges over, each once.
    pub fn range<'a>(&'a self, variable: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
        (0..variable.len()).flat_map(move |index| {
            let members = self.members[variable[index] as usize].iter().copied();
            members.filter(move |&object| !self.has_type(object, &variable[..index]))
        })
    }
}
