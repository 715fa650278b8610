//! The part of a scene that no skill changes, with its names resolved.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::deviations::{Deviation, deviating};
use super::functions::{self, Role};
use super::{Facts, Focus, Tuple};
use crate::belief::Factor;
use crate::error::unknown;
use crate::expression::Real;
use crate::pddl::{Compiler, Formula, Located, Metric, TOTAL_TIME};
use crate::skills::{Names, OBJECT};
use crate::spelling::{is_slip, slip};
use crate::{Error, Fact, Place, Scene, Skills, Warning};

/// What can change in a scene.
#[derive(Default)]
pub(crate) struct Start {
    pub facts: Vec<Tuple>,
    /// Each joint distribution of hidden facts, by their places in its list. One that the domain lacks is left out.
    pub doubts: Vec<(Vec<Option<Tuple>>, Factor)>,
    /// The values of the tracked functions.
    pub numbers: FxHashMap<Tuple, Real>,
    /// The derived facts that the scene lists, each with its line. Only the rules decide whether they hold.
    pub claims: Vec<(Tuple, u32)>,
}

/// The predicates that have had a warning, each with those that it may be a slip for.
pub(super) type Warned<'a> = FxHashMap<&'a str, Vec<(String, usize)>>;

pub(crate) struct Frame {
    pub skills: Skills,
    /// The constants, then the objects in focus, and then the others.
    pub objects: Names,
    pub focus: Option<Focus>,
    /// How many objects are in focus. With no focus, all are.
    pub in_focus: usize,
    /// For each object, all its types in order. A constant that nothing declares has none.
    pub types: Vec<Vec<u32>>,
    /// For each type, its objects.
    pub members: Vec<Vec<u32>>,
    pub attributes: Vec<BTreeMap<String, Vec<f64>>>,
    /// The facts that no subgoal can change, in sorted order.
    pub fixed: Facts,
    /// The facts that are out of sight, in sorted order.
    pub hidden: Vec<Tuple>,
    /// For each predicate, whether states hold its facts.
    pub(super) fluent: Vec<bool>,
    pub(super) roles: Vec<Role>,
    /// The numbers that the scene is unsure of.
    pub deviations: BTreeMap<Tuple, Deviation>,
    /// The values of the functions that are read and never changed.
    pub fixed_numbers: BTreeMap<Tuple, Real>,
    /// The numbers that only [need a value](Role::is_checked): 0 for one that is 0 for good, and otherwise 1.
    checked_numbers: BTreeMap<Tuple, Real>,
    pub goal: Formula,
    pub always: Formula,
    /// For each durative skill, what must hold before it for `always` to hold while it runs.
    pub midway: Vec<Formula>,
    /// It is empty if steps count.
    pub metric: Metric,
    pub place: Place,
    pub warnings: Vec<Warning>,
    /// Equal for frames that mean the same, however their scenes order things.
    pub digest: u64,
    /// The same for all that grounding depends on, which is all but the attributes that no skill reads.
    pub shape: u64,
}

impl Frame {
    /// The frame of `scene`, and what can change in it.
    pub fn new(skills: Skills, scene: &Scene, focus: Option<Focus>) -> Result<(Self, Start), Error> {
        let scene = &*scene.read_flags(&skills)?;
        let mut frame = Self {
            objects: skills.parts.constants.clone(),
            focus,
            in_focus: 0,
            types: Vec::new(),
            members: vec![Vec::new(); skills.parts.vocabulary.types.len()],
            attributes: Vec::new(),
            fixed: Facts::default(),
            hidden: Vec::new(),
            fluent: (0..skills.parts.fluent.len() as u32).map(|it| skills.is_fluent(it)).collect(),
            roles: Vec::new(),
            deviations: BTreeMap::new(),
            fixed_numbers: BTreeMap::new(),
            checked_numbers: BTreeMap::new(),
            goal: Formula::all(Vec::new()),
            always: Formula::all(Vec::new()),
            midway: Vec::new(),
            metric: Metric::new(),
            place: scene.place.clone(),
            warnings: [&skills.parts.warnings[..], &scene.warnings].concat(),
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
        frame.check_unread(scene)?;
        frame.add_formulas(scene)?;
        frame.check_undeclared()?;
        let mut start = frame.add_facts(scene)?;
        frame.add_metric(scene)?;
        frame.warn_of_slips(scene);
        let are_evidence = !frame.hidden.is_empty() && !frame.skills.is_blind();
        frame.roles =
            functions::roles(&frame.skills, [&frame.goal, &frame.always], &frame.metric, are_evidence);
        frame.add_deviations(scene)?;
        frame.add_numbers(scene, &mut start)?;
        frame.add_digests(scene, &start);
        Ok((frame, start))
    }

    fn add_digests(&mut self, scene: &Scene, start: &Start) {
        let mut hasher = FxHasher::default();
        (
            self.skills.parts.digest,
            self.in_focus,
            &self.types,
            &self.fixed.list,
            scene.goal(),
            scene.always(),
            scene.metric().filter(|_| !self.metric.is_empty()),
        )
            .hash(&mut hasher);
        self.objects.iter().for_each(|name| name.hash(&mut hasher));
        self.fixed_numbers.iter().chain(&self.checked_numbers).for_each(|entry| entry.hash(&mut hasher));
        scene.ids.values().for_each(|id| id.hash(&mut hasher));
        if self.is_partly_observed() {
            (&self.fluent, (!self.skills.is_blind()).then_some(&self.hidden)).hash(&mut hasher);
        }
        self.deviations.iter().for_each(|entry| entry.hash(&mut hasher));
        self.shape = hasher.finish();
        for attributes in &self.attributes {
            let fixed = || attributes.iter().filter(|(attribute, _)| !self.tracks(attribute));
            fixed().count().hash(&mut hasher);
            for (attribute, numbers) in fixed() {
                attribute.hash(&mut hasher);
                for (index, number) in numbers.iter().enumerate() {
                    if !self.has_tracked_numbers() || !self.tracks(&format!("{attribute}-{index}")) {
                        number.to_bits().hash(&mut hasher);
                    }
                }
            }
        }
        // States may lack these numbers, and a wider focus needs their latest values.
        let outside = start.numbers.iter().filter(|(term, _)| !self.is_about_focus(term));
        outside.collect::<BTreeMap<_, _>>().hash(&mut hasher);
        self.digest = hasher.finish();
    }

    fn add_objects(&mut self, scene: &Scene) -> Result<(), Error> {
        let (parts, vocabulary) = (&self.skills.parts, &self.skills.parts.vocabulary);
        let mut sorted: Vec<_> = scene.objects.iter().collect();
        sorted.sort_by_key(|object| &object.name);
        if let Some(focus) = &self.focus {
            for object in sorted.iter().filter(|object| focus.contains(&object.name)) {
                self.objects.add(&object.name);
            }
        }
        let first_outside = self.objects.len();
        let numbers: Vec<u32> = sorted.iter().map(|object| self.objects.add(&object.name)).collect();
        self.in_focus = if self.focus.is_some() { first_outside } else { self.objects.len() };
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
                self.check_unknown_type(&object.kind, &place)?;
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
        if let Some((kind, place)) =
            parts.implied_types.iter().find(|it| self.members[it.0 as usize].is_empty())
        {
            return Err(place.error(format!("unknown type `{}`", vocabulary.types.name(*kind))));
        }
        Ok(())
    }

    /// The tuple of a fact of `scene`, unless it is ignored.
    pub(super) fn read_fact<'a>(
        &mut self,
        fact: &'a Fact,
        scene: &Scene,
        place: &Place,
        warned: &mut Warned<'a>,
    ) -> Result<Option<Tuple>, Error> {
        let (predicates, name) = (&self.skills.parts.vocabulary.predicates, &*fact.predicate);
        if !scene.strict && predicates.get(name).is_none() {
            let near = warned.entry(name).or_insert_with(|| {
                let cause = unknown("predicate", name, predicates.iter());
                self.warnings.push(place.warning(format!("{cause}; its facts are ignored")));
                let near = self.skills.predicates_near(name).chain(self.skills.predicates_within(name));
                near.map(|(name, arity)| (name.to_owned(), arity)).collect()
            });
            let near: Vec<_> = near.iter().map(|(name, arity)| (&**name, *arity)).collect();
            return self.check_unknown_fact(fact, &near, scene, place).map(|()| None);
        }
        let tuple = self.resolve(fact, place)?;
        let mistyped = self.check_types(&tuple, scene, place)?;
        self.warnings.extend(mistyped.filter(|_| warned.insert(name, Vec::new()).is_none()));
        Ok(Some(tuple))
    }

    fn add_facts(&mut self, scene: &Scene) -> Result<Start, Error> {
        let (mut fixed, mut start, mut warned) = (Vec::new(), Start::default(), Warned::default());
        self.add_doubts(scene, &mut start, &mut warned)?;
        for (fact, line) in &scene.facts {
            let Some(tuple) = self.read_fact(fact, scene, &scene.place.at(*line), &mut warned)? else {
                continue;
            };
            if self.skills.parts.vocabulary.is_derived(tuple[0]) {
                start.claims.push((tuple, *line));
            } else if self.is_fixed(tuple[0], tuple[1..].iter().copied()) {
                fixed.push(tuple);
            } else {
                start.facts.push(tuple);
            }
        }
        fixed.sort_unstable();
        fixed.into_iter().for_each(|fact| self.fixed.add(fact));
        Ok(start)
    }

    /// Takes the values of the functions that are read.
    fn add_numbers(&mut self, scene: &Scene, start: &mut Start) -> Result<(), Error> {
        let vocabulary = &self.skills.parts.vocabulary;
        let (mut values, mut warned) = (Vec::new(), FxHashSet::default());
        for (name, function) in vocabulary.functions.iter().zip(0..) {
            if self.roles[function as usize].is_needed()
                && vocabulary.function_arities[function as usize] == 1
            {
                for object in &scene.objects {
                    if let (Some(value), Some(number)) = (object.number(name), self.objects.get(&object.name))
                    {
                        values.push((Tuple::from_slice(&[function, number]), value));
                    }
                }
            }
        }
        for (term, &(value, line)) in &scene.numbers {
            let function = vocabulary.functions.get(&term.predicate);
            let is_deviation =
                || deviating(&term.predicate).is_some_and(|it| self.skills.function_spelt(it).is_some());
            if function.is_none() && !is_deviation() && warned.insert(&term.predicate) {
                let mut known = vocabulary.function_stems.values().filter(|it| it.1 == term.arguments.len());
                if let Some((meant, _)) = known.find(|it| is_slip(&term.predicate, &it.0)) {
                    return Err(scene.place.at(line).error(slip("function", &term.predicate, meant)));
                }
                let cause = unknown("function", &term.predicate, vocabulary.functions.iter());
                let warning = scene.place.at(line).warning(format!("{cause}; no skill reads its numbers"));
                self.warnings.extend(Some(warning).filter(|_| !scene.strict));
            }
            if function.is_some_and(|function| self.roles[function as usize].is_needed()) {
                values.push((self.resolve_number(term, value, &scene.place.at(line))?, value));
            }
        }
        for (term, value) in values {
            if self.is_tracked(term[0]) {
                start.numbers.insert(term, Real::new(value));
            } else if self.is_only_checked(term[0]) {
                let stand_in = f64::from(value != 0.0 || self.skills.is_updated(term[0]));
                self.checked_numbers.insert(term, Real::new(stand_in));
            } else {
                self.fixed_numbers.insert(term, Real::new(value));
            }
        }
        if let Some(time) =
            vocabulary.functions.get(TOTAL_TIME).filter(|&time| self.roles[time as usize].is_read)
            && !start.numbers.contains_key(&[time][..])
        {
            return Err(scene.place.error("`total-time` can be read only where durative actions add to it, and the scene gives it a first value"));
        }
        Ok(())
    }

    fn add_formulas(&mut self, scene: &Scene) -> Result<(), Error> {
        let goal = scene.goal.as_ref().ok_or_else(|| scene.place.error("the scene has no goal"))?;
        let vocabulary = &self.skills.parts.vocabulary;
        let mut compiler = Compiler::for_scene(vocabulary, &mut self.objects, &goal.place);
        self.goal = compiler.formula(&goal.expr, true)?;
        let mut always = Vec::new();
        for constraint in self.skills.parts.constraints.iter().chain(&scene.constraints) {
            compiler.file = &constraint.place;
            always.push(compiler.constraint(&constraint.expr)?);
        }
        self.always = Formula::all(always);
        for onset in &self.skills.parts.onsets {
            let mut midway = Vec::new();
            for constraint in self.skills.parts.constraints.iter().chain(&scene.constraints) {
                compiler.scope.clone_from(&onset.parameters);
                if let Some(before) = onset.constraint(&constraint.expr)? {
                    midway.push(compiler.constraint(&before)?);
                }
            }
            self.midway.push(Formula::all(midway));
        }
        Ok(())
    }

    fn warn_of_slips(&mut self, scene: &Scene) {
        let mut warnings = Vec::new();
        for remark in scene.remarks.iter().filter(|remark| remark.about.is_empty()) {
            warnings.push(
                scene.place.at(remark.line).warning(format!("unknown key `{}`; it is ignored", remark.key)),
            );
        }
        for (formula, given) in [(&self.goal, scene.goal.as_ref()), (&self.always, scene.constraints.first())]
        {
            let place = given.map_or(scene.place.clone(), |given| given.place.clone());
            warnings.extend(self.mistyped_atoms((formula, None), &[], &place));
        }
        for skill in self.skills.parts.skills.iter().chain(&self.skills.parts.rules) {
            let parts = (&skill.precondition, Some(&skill.effect));
            warnings.extend(self.mistyped_atoms(parts, &skill.parameters, &skill.place));
        }
        self.warnings.extend(warnings);
    }

    pub fn resolve(&self, fact: &Fact, place: &Place) -> Result<Tuple, Error> {
        let predicate =
            self.skills.parts.vocabulary.resolve_predicate(&fact.predicate, fact.arguments.len(), place)?;
        self.resolve_arguments(predicate, fact, place)
    }

    /// The tuple of a `term` that is given `value`.
    pub fn resolve_number(&self, term: &Fact, value: f64, place: &Place) -> Result<Tuple, Error> {
        if !value.is_finite() {
            return Err(place.error(format!("{term} is {value}, which is not a finite number")));
        }
        let function =
            self.skills.parts.vocabulary.resolve_function(&term.predicate, term.arguments.len(), place)?;
        self.resolve_arguments(function, term, place)
    }

    fn resolve_arguments(&self, symbol: u32, fact: &Fact, place: &Place) -> Result<Tuple, Error> {
        let object = |name: &String| {
            self.objects.find(name).ok_or_else(|| place.error(unknown("object", name, self.objects.iter())))
        };
        std::iter::once(Ok(symbol)).chain(fact.arguments.iter().map(object)).collect()
    }

    /// `symbol` with the arguments of `fact`, if all are known.
    pub fn tuple(&self, symbol: Option<u32>, fact: &Fact) -> Option<Tuple> {
        std::iter::once(symbol).chain(fact.arguments.iter().map(|name| self.objects.find(name))).collect()
    }

    pub fn describe(&self, name: &str, arguments: &[u32]) -> Fact {
        Fact::new(name, arguments.iter().map(|&object| self.objects.name(object)))
    }

    pub fn describe_fact(&self, fact: &[u32]) -> Fact {
        self.describe(self.skills.parts.vocabulary.predicates.name(fact[0]), &fact[1..])
    }

    pub fn describe_number(&self, term: &[u32]) -> Fact {
        self.describe(self.skills.parts.vocabulary.functions.name(term[0]), &term[1..])
    }

    pub fn is_fluent(&self, predicate: u32) -> bool {
        self.fluent[predicate as usize]
    }

    /// Whether no subgoal can change the fact of `predicate` about `objects`.
    pub fn is_fixed(&self, predicate: u32, mut objects: impl Iterator<Item = u32>) -> bool {
        !self.is_fluent(predicate)
            || self.focus.is_some()
                && self.skills.parts.local[predicate as usize]
                && objects.any(|object| !self.is_in_focus(object))
    }

    pub fn is_in_focus(&self, object: u32) -> bool {
        (object as usize) < self.in_focus
    }

    /// Whether all arguments of a fact or a number are in focus.
    pub fn is_about_focus(&self, tuple: &Tuple) -> bool {
        self.focus.is_none() || tuple[1..].iter().all(|&object| self.is_in_focus(object))
    }

    /// The facts that hold, and are fixed only because they are out of focus.
    pub fn frozen(&self) -> impl Iterator<Item = &Tuple> {
        let fixed = if self.focus.is_some() { &self.fixed.list[..] } else { &[] };
        fixed.iter().filter(|fact| self.is_fluent(fact[0]))
    }

    /// Whether states hold the numbers of `function`.
    pub fn is_tracked(&self, function: u32) -> bool {
        self.roles[function as usize].is_tracked
    }

    pub fn is_assigned(&self, function: u32) -> bool {
        self.roles[function as usize].is_assigned
    }

    /// Whether states hold the numbers of the function `name`.
    pub fn tracks(&self, name: &str) -> bool {
        self.has_tracked_numbers()
            && self.skills.parts.vocabulary.functions.get(name).is_some_and(|it| self.is_tracked(it))
    }

    pub fn has_tracked_numbers(&self) -> bool {
        self.roles.iter().any(|role| role.is_tracked)
    }

    pub fn reads_numbers(&self) -> bool {
        self.roles.iter().any(Role::is_needed)
    }

    pub fn fixed_number(&self, term: &Tuple) -> Option<Real> {
        self.fixed_numbers.get(term).copied()
    }

    /// The value of a number at the `start`, or what stands in for one that only needs a value.
    pub fn first_value(&self, start: &Start, term: &Tuple) -> Option<f64> {
        start
            .numbers
            .get(term)
            .or(self.fixed_numbers.get(term))
            .or(self.checked_numbers.get(term))
            .map(|it| it.get())
    }

    pub fn is_only_checked(&self, function: u32) -> bool {
        self.roles[function as usize].is_checked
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
