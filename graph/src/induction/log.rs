//! Episodes with their names resolved.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::names::writable;
use crate::ground::Tuple;
use crate::limits::{CONTROLS, LOGGED_ARGUMENTS, LOGGED_NAMES};
use crate::pddl::{Compiler, Formula, Variable, Writer};
use crate::skills::{Names, OBJECT, Parts, Skill};
use crate::{End, Episode, Error, Fact, Place, Scene, Skills};

/// A scene's facts and numbers, each in sorted order.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub facts: Vec<Tuple>,
    pub numbers: Vec<(Tuple, f64)>,
}

impl Snapshot {
    pub fn has(&self, fact: &[u32]) -> bool {
        self.facts.binary_search_by(|it| it[..].cmp(fact)).is_ok()
    }

    pub fn set(&mut self, fact: &Tuple, holds: bool) {
        match (self.facts.binary_search(fact), holds) {
            (Err(place), true) => self.facts.insert(place, fact.clone()),
            (Ok(place), false) => drop(self.facts.remove(place)),
            _ => {}
        }
    }

    pub fn add_all(&mut self, facts: impl IntoIterator<Item = Tuple>) {
        self.facts.extend(facts);
        self.facts.sort();
        self.facts.dedup();
    }

    pub fn numbers_of(&self, function: u32) -> &[(Tuple, f64)] {
        let rest = &self.numbers[self.numbers.partition_point(|it| it.0[0] < function)..];
        &rest[..rest.partition_point(|it| it.0[0] == function)]
    }

    /// The facts that begin with a predicate and any of its first arguments.
    pub fn starting_with(&self, prefix: &[u32]) -> &[Tuple] {
        let rest = &self.facts[self.facts.partition_point(|it| it[..] < *prefix)..];
        &rest[..rest.partition_point(|it| it.starts_with(prefix))]
    }

    /// An undefined number is NaN.
    pub fn number(&self, term: &[u32]) -> f64 {
        self.numbers.binary_search_by(|it| it.0[..].cmp(term)).map_or(f64::NAN, |place| self.numbers[place].1)
    }

    pub fn set_number(&mut self, term: &Tuple, value: f64) {
        match self.numbers.binary_search_by(|it| it.0.cmp(term)) {
            Ok(place) => self.numbers[place].1 = value,
            Err(place) => self.numbers.insert(place, (term.clone(), value)),
        }
    }
}

/// A skill as the log calls it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Shape {
    pub name: String,
    pub parameters: usize,
    pub controls: usize,
}

impl Shape {
    pub fn fits(&self, skill: &Skill) -> bool {
        (&skill.name, skill.parameters.len(), skill.controls.len())
            == (&self.name, self.parameters, self.controls)
    }
}

pub(super) struct Called {
    pub shape: usize,
    pub objects: Tuple,
    pub controls: Vec<f64>,
}

/// One episode.
pub(super) struct Trace {
    /// Its place among the episodes that were given.
    pub episode: usize,
    pub place: Place,
    /// Each object's own type.
    pub kinds: FxHashMap<u32, u32>,
    /// For each type, its objects in order.
    pub members: Vec<Vec<u32>>,
    /// The start, and the scene after each call. That of a last call which failed may be missing.
    pub scenes: Vec<Snapshot>,
    pub calls: Vec<Called>,
    pub end: End,
    pub goal: Formula,
    pub always: Formula,
}

impl Trace {
    pub fn is_a(&self, object: u32, types: &Variable) -> bool {
        types.iter().any(|&kind| self.members[kind as usize].binary_search(&object).is_ok())
    }
}

pub(super) struct Log {
    /// The domain that it was read by, which has gained the predicates and functions that only the log has.
    pub parts: Parts,
    /// The domain's constants, and then all other objects.
    pub objects: Names,
    /// The objects that every episode has.
    pub constants: BTreeSet<u32>,
    pub shapes: Vec<Shape>,
    pub traces: Vec<Trace>,
    /// The share of facts that the detector misses.
    pub miss_rate: f64,
    /// That and its share of false alarms.
    pub noise: f64,
    /// Each fact that it had wrong, after its trace and its scene, and whether it holds.
    pub corrections: Vec<(usize, usize, Tuple, bool)>,
    /// The first formula that took too long to evaluate, and so was given up.
    pub overrun: OnceLock<Error>,
}

impl Log {
    /// Reads `episodes` by the names of `skills`. Unless those are `written`, a fact with a confidence holds from 0.5 on.
    /// If they are, an episode with hidden facts is left out, as it does not show what the skills did.
    pub fn read(skills: &Skills, episodes: &[Episode], written: bool) -> Result<Self, Error> {
        let mut log = Self {
            parts: (*skills.parts).clone(),
            objects: skills.parts.constants.clone(),
            constants: BTreeSet::new(),
            shapes: Vec::new(),
            traces: Vec::new(),
            miss_rate: 0.0,
            noise: 0.0,
            corrections: Vec::new(),
            overrun: OnceLock::new(),
        };
        let listed = episodes.iter().flat_map(newly_listed).collect();
        for (number, episode) in episodes.iter().enumerate() {
            let reader = Reader { log: &mut log, skills, episode, written, listed: &listed };
            let trace = reader.trace(number)?;
            log.traces.extend(trace);
        }
        if let Some(first) = log.traces.first() {
            let everywhere =
                first.kinds.keys().filter(|it| log.traces.iter().all(|trace| trace.kinds.contains_key(it)));
            log.constants = everywhere
                .copied()
                .filter(|&it| writable(log.objects.name(it), &first.place).is_ok())
                .collect();
        }
        super::detector::correct(&mut log);
        if !log.parts.rules.is_empty() {
            let mut traces = std::mem::take(&mut log.traces);
            traces.par_iter_mut().for_each(|trace| {
                for mut scene in std::mem::take(&mut trace.scenes) {
                    log.derive(trace, &mut scene, trace.scenes.last());
                    trace.scenes.push(scene);
                }
            });
            log.traces = traces;
        }
        Ok(log)
    }

    pub fn writer<'a>(&'a self, skill: Option<&'a Skill>) -> Writer<'a> {
        Writer::new(&self.parts, &self.objects, skill)
    }

    pub fn fact(&self, fact: &[u32]) -> Fact {
        let arguments = fact[1..].iter().map(|&it| self.objects.name(it));
        Fact::new(self.parts.vocabulary.predicates.name(fact[0]), arguments)
    }

    /// The variable that takes objects of all these types.
    pub fn variable(&self, kinds: impl IntoIterator<Item = u32>) -> Variable {
        let (kinds, vocabulary) = (BTreeSet::from_iter(kinds), &self.parts.vocabulary);
        let is_all = kinds.len() > 1 && kinds.len() + 1 == vocabulary.types.len();
        if is_all || kinds.is_empty() || kinds.contains(&OBJECT) {
            vec![OBJECT]
        } else {
            Vec::from_iter(kinds)
        }
    }
}

struct Reader<'a> {
    log: &'a mut Log,
    skills: &'a Skills,
    episode: &'a Episode,
    written: bool,
    /// The predicates that `facts` have shown to change.
    listed: &'a FxHashSet<&'a str>,
}

impl Reader<'_> {
    fn error(&self, step: usize, cause: impl std::fmt::Display) -> Error {
        self.episode.place.error(format!("step {}: {cause}", step + 1))
    }

    /// The start, and the whole scene after each step.
    fn scenes(&self) -> Result<Vec<Scene>, Error> {
        let (episode, skills) = (self.episode, self.skills);
        let mut scenes = vec![episode.scene.read_flags(skills)?.into_owned()];
        for (number, step) in episode.steps.iter().enumerate() {
            let scene = match (&step.scene, &step.facts) {
                _ if step.saw.is_some() && !self.written => {
                    return Err(self
                        .error(number, "it has `saw`, and a skill that senses cannot be learned; write it"));
                }
                (Some(scene), _) => scene.read_flags(skills)?.into_owned(),
                (None, Some(facts)) if self.written => {
                    let mut scene = scenes[number].with_facts(skills, []);
                    scene.facts.retain(|it| !self.listed.contains(&*it.0.predicate));
                    scene.facts.extend(facts.iter().map(|fact| (fact.clone(), 0)));
                    scene
                }
                (None, Some(_)) => {
                    let cause = "it has only `facts`, and with no skills there is no telling which facts those leave out; \
                                 log the whole `scene`";
                    return Err(self.error(number, cause));
                }
                (None, None) if episode.end == End::Failure && number + 1 == episode.steps.len() => break,
                (None, None) => return Err(self.error(number, "it has neither `facts` nor `scene`")),
            };
            scenes.push(scene.with_numbers(step.numbers.clone()));
        }
        Ok(scenes)
    }

    fn trace(mut self, number: usize) -> Result<Option<Trace>, Error> {
        let (episode, place) = (self.episode, &self.episode.place);
        if let Some(domain) = episode.domain.as_ref()
            && !self.skills.is_named(domain)
            && !writable(domain, place).is_ok_and(|it| it == self.skills.name())
        {
            let own = if self.written { "the skills are" } else { "an earlier one is from" };
            return Err(place.error(format!(
                "the episode is from domain `{domain}`, but {own} `{}`",
                self.skills.name()
            )));
        }
        let scenes = self.scenes()?;
        let senses = self.skills.is_blind() || episode.steps.iter().any(|it| it.saw.is_some());
        if self.written && (senses || scenes.iter().any(|it| !it.doubts.is_empty())) {
            return Ok(None);
        }
        let (mut kinds, mut present) =
            (FxHashMap::from_iter(self.log.parts.constant_types.iter().copied()), Vec::new());
        for scene in &scenes {
            let own = scene.objects.iter().map(|object| {
                let number = self.log.objects.add(&object.name);
                kinds.entry(number).or_insert_with(|| self.skills.type_spelt(&object.kind).unwrap_or(OBJECT));
                number
            });
            present.push(FxHashSet::from_iter(own));
        }
        let mut snapshots = scenes
            .into_iter()
            .map(|it| self.snapshot(&it.cut_at(0.5), &mut kinds))
            .collect::<Result<Vec<_>, _>>()?;
        keep_unseen(&mut snapshots, &present);
        // Beside `facts`, a number that nothing reads is not logged, and its old value would be stale.
        for (snapshot, step) in
            snapshots[1..].iter_mut().zip(&episode.steps).filter(|it| it.1.scene.is_none())
        {
            let Parts { updated, vocabulary, .. } = &self.log.parts;
            let is_given =
                |function| step.numbers.keys().any(|it| it.predicate == vocabulary.functions.name(function));
            snapshot
                .numbers
                .retain(|(term, _)| updated.get(term[0] as usize) != Some(&true) || is_given(term[0]));
        }

        let vocabulary = &self.log.parts.vocabulary;
        let mut members = vec![Vec::new(); vocabulary.types.len()];
        for (object, kind) in
            kinds.iter().map(|it| (*it.0, *it.1)).chain(self.log.parts.constant_types.iter().copied())
        {
            let mut lineage = Vec::new();
            vocabulary.add_lineage(kind, &mut lineage);
            lineage.into_iter().for_each(|kind| members[kind as usize].push(object));
        }
        for own in &mut members {
            own.sort_unstable();
            own.dedup();
        }
        let mut compiler = Compiler::for_scene(vocabulary, &mut self.log.objects, place);
        let goal =
            episode.scene.goal.iter().map(|it| compiler.formula(&it.expr, true)).collect::<Result<_, _>>()?;
        let constraints = self.log.parts.constraints.iter().chain(&episode.scene.constraints);
        let always = constraints.map(|it| compiler.constraint(&it.expr)).collect::<Result<_, _>>()?;
        let calls =
            (0..episode.steps.len()).map(|step| self.called(step, &kinds)).collect::<Result<_, _>>()?;
        Ok(Some(Trace {
            episode: number,
            place: place.clone(),
            kinds,
            members,
            scenes: snapshots,
            calls,
            end: episode.end,
            goal: Formula::all(goal),
            always: Formula::all(always),
        }))
    }

    /// An object that only a fact names has no type.
    fn tuple(&mut self, symbol: u32, arguments: &[String], kinds: &mut FxHashMap<u32, u32>) -> Tuple {
        let objects = arguments.iter().map(|name| self.log.objects.add(name));
        [symbol].into_iter().chain(objects.inspect(|&it| _ = kinds.entry(it).or_insert(OBJECT))).collect()
    }

    fn snapshot(&mut self, scene: &Scene, kinds: &mut FxHashMap<u32, u32>) -> Result<Snapshot, Error> {
        let (mut snapshot, place) = (Snapshot::default(), &self.episode.place);
        for Fact { predicate, arguments } in scene.facts() {
            match self.log.parts.declare_predicate(predicate, arguments.len(), place) {
                Ok(symbol) if self.log.parts.vocabulary.is_derived(symbol) => {}
                Ok(symbol) => snapshot.facts.push(self.tuple(symbol, arguments, kinds)),
                // A planner ignores what its domain lacks, whatever its name.
                Err(_) if self.written && self.skills.predicate_spelt(predicate).is_none() => {}
                Err(error) => return Err(error),
            }
        }
        scene.visit_numbers(|function, arguments, value| {
            let vocabulary = &mut self.log.parts.vocabulary;
            if vocabulary.functions.get(function).is_none()
                && writable(function, place).is_ok_and(|it| it == function)
            {
                vocabulary.add_function(function, arguments.len());
            }
            let fits = |it: &u32| vocabulary.function_arities[*it as usize] == arguments.len();
            if let Some(symbol) = vocabulary.functions.get(function).filter(fits) {
                snapshot.numbers.push((self.tuple(symbol, arguments, kinds), value));
            }
        });
        snapshot.facts.sort_unstable();
        snapshot.facts.dedup();
        snapshot.numbers.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(snapshot)
    }

    /// The controls of an unknown skill are the numbers at the end of its call that name no object.
    fn called(&mut self, step: usize, kinds: &FxHashMap<u32, u32>) -> Result<Called, Error> {
        let (call, place) = (&self.episode.steps[step].subgoal, &self.episode.place);
        let object = |name: &String| self.log.objects.find(name).filter(|it| kinds.contains_key(it));
        let number = |word: &String| word.parse().ok().filter(|it: &f64| it.is_finite());
        let fits = |it: &&Skill| {
            it.name == call.predicate && it.parameters.len() + it.controls.len() == call.arguments.len()
        };
        let controls = match self.log.parts.skills.iter().find(fits) {
            Some(skill) => skill.controls.len(),
            None => {
                LOGGED_ARGUMENTS.check(call.arguments.len().saturating_sub(CONTROLS.most), place)?;
                call.arguments
                    .iter()
                    .rev()
                    .take_while(|it| object(it).is_none() && number(it).is_some())
                    .count()
            }
        };
        let (names, values) = call.arguments.split_at(call.arguments.len() - controls);
        let refuse =
            |word: &String, kind: &str| self.error(step, format!("in {call}, `{word}` is no {kind}"));
        let objects = names
            .iter()
            .map(|it| object(it).ok_or_else(|| refuse(it, "object of the scene")))
            .collect::<Result<_, _>>()?;
        let values = values
            .iter()
            .map(|it| number(it).ok_or_else(|| refuse(it, "number")))
            .collect::<Result<_, _>>()?;
        let (own, shapes) =
            (Shape { name: call.predicate.clone(), parameters: names.len(), controls }, &mut self.log.shapes);
        let shape = shapes.iter().position(|it| *it == own).unwrap_or(shapes.len());
        if shape == shapes.len() {
            LOGGED_NAMES.check(shape, place)?;
            shapes.push(own);
        }
        Ok(Called { shape, objects, controls: values })
    }
}

/// A fixed fact may be among a step's `facts` or not, so only one that the start lacks shows its predicate to change.
fn newly_listed(episode: &Episode) -> Vec<&str> {
    let start: FxHashSet<&Fact> = episode.scene.facts().collect();
    let listed = episode.steps.iter().flat_map(|it| it.facts.iter().flatten());
    listed.filter(|it| !start.contains(it)).map(|it| &*it.predicate).collect()
}

/// Gives an object that is out of sight for a while the facts and numbers that it last had.
fn keep_unseen(scenes: &mut [Snapshot], present: &[FxHashSet<u32>]) {
    let last: FxHashMap<u32, usize> =
        present.iter().enumerate().flat_map(|(at, all)| all.iter().map(move |&it| (it, at))).collect();
    for at in (1..scenes.len()).filter(|&at| present[at].len() < last.len()) {
        let is_unseen = |object: &u32| !present[at].contains(object) && last.get(object) > Some(&at);
        let Snapshot { facts, numbers } = scenes[at - 1].clone();
        facts.iter().filter(|it| it[1..].iter().any(is_unseen)).for_each(|it| scenes[at].set(it, true));
        numbers
            .iter()
            .filter(|it| it.0[1..].iter().any(is_unseen))
            .for_each(|it| scenes[at].set_number(&it.0, it.1));
    }
}
