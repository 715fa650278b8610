//! Learns each skill of a log from nothing.

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::changes::Accounted;
use super::effects::arrange;
use super::evaluate::Outcome;
use super::evidence::Noise;
use super::failure::Failure;
use super::features::{Scope, nowhere};
use super::log::{Log, Snapshot, Trace};
use super::names::writable;
use super::preconditions::{MARGIN, Situation, typing};
use super::tree::Leaf;
use super::tries::{Rows, Tries, Try, count, less, sample};
use crate::limits::{CONTROLS, LOGGED_ARGUMENTS};
use crate::pddl::{Effect, Formula, Variable};
use crate::skills::{OBJECT, Skill};
use crate::{End, Error};

/// The logged scenes in which conditions are looked for.
const SITUATIONS: usize = 2000;

/// The random walks that look for scenes which the log lacks, and the steps of each.
const WALKS: [usize; 2] = [128, 24];

/// The tries with stray changes are set aside if they are no more than one in so many.
const MOST_STRAY: usize = 5;

/// The tries of one skill, by how they went.
pub(super) struct Record<'a> {
    pub tries: Tries<'a>,
    pub failed: Rows,
    /// Those that did not fail, and changed something.
    pub worked: Rows,
    /// Those that changed other objects by no rule. They teach nothing else either, unless they are too many to do without.
    pub stray: Rows,
}

impl Record<'_> {
    /// An effect that may do nothing promises that trying again helps. If the retries among `rows` show that it does not, the cause
    /// is one that no condition has found. This then gives the first tries that did nothing, and the retries.
    fn stuck(&self, effect: &Effect, rows: &Rows) -> Option<[Rows; 2]> {
        let (tries, mut chancy, mut retries) = (&self.tries, self.tries.none(), self.tries.none());
        let mut idled = FxHashMap::default();
        for row in rows.ones() {
            let one = &tries.all[row];
            let outcomes = tries.view(one).outcomes(effect, &one.binding, one.before()).0;
            let does_nothing = |it: &Outcome| {
                it.updates.is_empty() && it.sets.iter().all(|set| one.before().has(&set.0) == set.1)
            };
            if outcomes.iter().any(does_nothing)
                && !outcomes.iter().all(does_nothing)
                && one.controls().is_empty()
            {
                chancy.insert(row);
                let key = (one.trace.episode, &one.binding, &one.before().facts);
                retries.set(row, idled.insert(key, !self.worked[row]) == Some(true));
            }
        }
        let first = less(&chancy, &retries);
        let [again, at_first] = [&retries, &first]
            .map(|it| [it.intersection_count(&self.worked), count(&less(it, &self.worked))]);
        let is_stuck = 2 * again[0] * count(&first) < at_first[0] * count(&retries)
            && tries.noise().gain(again, at_first) > MARGIN;
        is_stuck.then(|| [less(&first, &self.worked), retries])
    }

    /// Whether tries fail clearly more where a condition is `unmet` than where all are `met`. It is then a precaution.
    pub fn is_prudent(&self, unmet: &Rows, met: &Rows) -> bool {
        let [without, with] =
            [unmet, met].map(|it| [it.intersection_count(&self.failed), count(&less(it, &self.failed))]);
        without[0] * count(met) > with[0] * count(unmet) && Noise(0.0).gain(without, with) > MARGIN / 2.0
    }
}

/// A log, sorted by skill.
pub(super) struct Learner<'a> {
    pub log: &'a Log,
    pub failure: &'a Failure,
    pub scope: Scope,
    /// One for each of the log's shapes.
    pub records: Vec<Record<'a>>,
}

/// A learned skill, with the cases of its risk.
pub(super) type Draft = (Skill, Vec<Leaf>);

impl<'a> Learner<'a> {
    pub fn new(log: &'a Log, failure: &'a Failure) -> Self {
        let all: Vec<_> = (0..log.shapes.len()).map(|shape| Tries::of_shape(log, shape)).collect();
        let shown: Vec<_> = all.iter().map(|it| (it, less(&it.rows(|_| true), &failure.rows(it)))).collect();
        let scope = Scope::of(log, super::updates::foreseen(log, &shown));
        let record = |tries: Tries<'a>| {
            let failed = failure.rows(&tries);
            let changes =
                tries.changes(&less(&tries.rows(|_| true), &failed), Accounted::nothing(&tries), &scope);
            let worked = tries.worked(&changes.all);
            let stray = if count(&changes.stray) <= count(&worked) / MOST_STRAY {
                changes.stray
            } else {
                tries.none()
            };
            Record { worked, stray, failed, tries }
        };
        let records = all.into_par_iter().map(record).collect();
        Self { log, failure, scope, records }
    }

    /// The skills of these `shapes`. The `others` are the skills that are known already, each with its shape.
    pub fn skills(&self, shapes: &[usize], others: &[(usize, &Skill)]) -> Result<Vec<Draft>, Error> {
        for &shape in shapes {
            let (own, place) = (&self.log.shapes[shape], &self.records[shape].tries.all[0].trace.place);
            LOGGED_ARGUMENTS.check(own.parameters, place)?;
            CONTROLS.check(own.controls, place)?;
            writable(&own.name, place)?;
            let namesakes =
                self.log.shapes.iter().zip(&self.records).filter(|it| it.0.name == own.name && it.0 != own);
            let is_written = self.log.parts.skills.iter().any(|it| it.name == own.name && !own.fits(it));
            let tries = &self.records[shape].tries;
            if is_written || namesakes.into_iter().any(|it| it.1.tries.all.len() >= tries.all.len()) {
                let cause = format!(
                    "step {}: `{}` has other arguments here than elsewhere; give another skill another name",
                    tries.all[0].step + 1,
                    own.name
                );
                return Err(place.error(cause));
            }
        }
        let steps = self
            .log
            .traces
            .iter()
            .flat_map(|trace| trace.scenes[..trace.calls.len()].iter().map(move |it| (trace, it)));
        let logged = sample(steps, SITUATIONS);
        let mut drafts: Vec<Draft> = shapes.par_iter().map(|&shape| self.skill(shape, &logged)).collect();
        if !drafts.is_empty() {
            let own = shapes.iter().copied().zip(drafts.iter().map(|it| &it.0));
            let imagined = self.imagine(&Vec::from_iter(own.chain(others.iter().copied())), &logged);
            let imagined: Vec<Situation> = imagined.iter().map(|it| (it.0, &it.1)).collect();
            drafts.par_iter_mut().zip(shapes).for_each(|((skill, _), &shape)| {
                let mut tests: Vec<_> = skill.precondition.conjuncts().into_iter().cloned().collect();
                tests.extend(self.records[shape].tries.negatives(&self.allowed(shape), &tests, &imagined));
                skill.precondition = Formula::all(tests);
            });
        }
        Ok(drafts)
    }

    /// The tries that show where a skill may be used. For one that never worked, those are all.
    fn allowed(&self, shape: usize) -> Rows {
        let Record { tries, worked, .. } = &self.records[shape];
        if worked.is_clear() { tries.rows(|_| true) } else { worked.clone() }
    }

    fn skill(&self, shape: usize, logged: &[Situation]) -> Draft {
        let (Record { tries, worked, failed, .. }, allowed) = (&self.records[shape], self.allowed(shape));
        let idle = less(&tries.rows(|_| true), &(&allowed | failed));
        let changes = tries.changes(worked, Accounted::nothing(tries), &self.scope).all;
        let (parameters, mut tests) =
            (tries.types(&allowed), tries.precondition([&allowed, &idle], &changes, &self.scope, logged));
        let applicable = tries
            .satisfying(&Formula::all([typing(&parameters), tests.clone()].concat()), &tries.rows(|_| true));
        let (effect, cases) = self.effect(shape, &applicable, true);
        tests.extend(tries.untried_gaps(&effect, &applicable));
        let shape = &self.log.shapes[shape];
        let skill = Skill {
            name: shape.name.clone(),
            variables: self.variables(&parameters),
            parameters,
            controls: numbered(vec!["control".to_owned(); shape.controls]),
            precondition: Formula::all(tests),
            effect,
            quantified: Vec::new(),
            sensor: None,
            onset: None,
            place: nowhere(),
        };
        (skill, cases)
    }

    /// What a skill does in `rows`, with the cases of its risk. A failure ends the episode whatever else comes with it, so the
    /// other changes are learned from the tries that did not fail.
    pub fn effect(&self, shape: usize, rows: &Rows, cautious: bool) -> (Effect, Vec<Leaf>) {
        let Record { tries, failed, stray, .. } = &self.records[shape];
        // A change that the skill will not state is a failure if it lost the episode.
        let is_lost = |one: &Try| {
            one.step + 1 == one.trace.calls.len() && matches!(one.trace.end, End::Failure | End::DeadEnd)
        };
        let mut failed = &(failed | &(stray & &tries.rows(is_lost))) & rows;
        let columns = tries.columns(tries.features(rows, &self.scope), rows);
        let arranged = |rows: &Rows| {
            let changes = tries.changes(rows, Accounted::nothing(tries), &self.scope).all;
            arrange(&changes, rows, &columns, tries.noise())
        };
        let shown = less(rows, &(&failed | stray));
        let (mut effect, mut rows) = (arranged(&shown), rows.clone());
        if let Some([stuck, retries]) = self.records[shape].stuck(&effect, &shown) {
            (failed, rows) = (&failed | &stuck, less(&rows, &retries));
            effect = arranged(&less(&shown, &(&stuck | &retries)));
        }
        let (risk, cases) = self.failure.risk([&failed, &less(&rows, &failed)], &columns, cautious);
        (Effect::All(vec![effect, risk]), cases)
    }

    /// Each parameter is named for its type.
    fn variables(&self, parameters: &[Variable]) -> Vec<String> {
        let name = |types: &Variable| match types[..] {
            [only] if only != OBJECT => self.log.parts.vocabulary.types.name(only),
            _ => "x",
        };
        let is_plain = |it: &&str| {
            it.starts_with(char::is_alphabetic) && !it.ends_with(char::is_numeric) && *it != "control"
        };
        numbered(
            parameters.iter().map(|it| Some(name(it)).filter(is_plain).unwrap_or("x").to_owned()).collect(),
        )
    }

    /// Scenes that random subgoals of `skills` lead to from the `logged` ones.
    fn imagine(&self, skills: &[(usize, &Skill)], logged: &[Situation<'a>]) -> Vec<(&'a Trace, Snapshot)> {
        let walk = |(seed, (trace, scene)): (usize, Situation<'a>)| {
            let (mut rng, mut skills) = (Pcg64Mcg::seed_from_u64(seed as u64), skills.to_vec());
            let step = |scene: &Snapshot| {
                skills.shuffle(&mut rng);
                skills.iter().find_map(|&(shape, skill)| {
                    let tries = &self.records[shape].tries;
                    let bindings = tries.bindings(&skill.parameters, &skill.precondition, (trace, scene));
                    let view = self.log.view(trace, scene, tries.all.choose(&mut rng)?.controls());
                    let outcomes = view.outcomes(&skill.effect, bindings.choose(&mut rng)?, scene).0;
                    let mut after =
                        outcomes.choose_weighted(&mut rng, |it| it.chance).ok()?.applied_to(scene);
                    self.log.derive(trace, &mut after, Some(scene));
                    self.log.view(trace, &after, &[]).holds(&trace.always, &[]).then_some(after)
                })
            };
            Vec::from_iter(
                std::iter::successors(Some(scene.clone()), step).skip(1).take(WALKS[1]).map(|it| (trace, it)),
            )
        };
        let starts = self.log.traces.iter().map(|it| (it, &it.scenes[0]));
        let starts = [sample(starts, WALKS[0] / 2), sample(logged.iter().copied(), WALKS[0] / 2)].concat();
        starts.into_par_iter().enumerate().flat_map_iter(walk).collect()
    }
}

/// Variables with these names. Those that share one get numbers.
fn numbered(names: Vec<String>) -> Vec<String> {
    let among = |name: &String, some: &[String]| some.iter().filter(|it| *it == name).count();
    let variable = |(place, name)| match among(name, &names) {
        1 => format!("?{name}"),
        _ => format!("?{name}{}", among(name, &names[..=place])),
    };
    names.iter().enumerate().map(variable).collect()
}
