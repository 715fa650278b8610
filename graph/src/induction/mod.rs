//! Action model learning: skills from a log of episodes, and what a log says against written ones.
//!
//! A `Log` has the episodes with their names resolved and the `detector`'s errors corrected. A `Learner` sorts it into the `Tries` of
//! each skill. From those come its `changes`, its `preconditions`, its `effects` and its `failure`s. To check a skill, `examine`
//! matches each try with an outcome, and `audit` words the differences. `mend` removes them.

mod audit;
mod changes;
mod detector;
mod document;
mod effects;
mod evaluate;
mod evidence;
mod examine;
mod explore;
mod failure;
mod features;
mod findings;
mod learner;
mod log;
mod mend;
mod names;
mod odds;
mod preconditions;
mod quantified;
mod source;
mod tree;
mod tries;
mod updates;

use rayon::prelude::*;

pub use findings::{Audit, Fault, Finding, SkillAudit, Untested};

use crate::skills::Skill;
use crate::{Episode, Error, Place, Skills};
use document::{Used, comment, entries, requirements};
use failure::Failure;
use features::nowhere;
use learner::Learner;
use log::Log;
use mend::Mender;
use source::Source;

/// How the text of skills starts that were learned from nothing.
const HEADING: &str = "; Learned by subgoal from";

/// Skills that were learned or mended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Learned {
    /// The skills. Their [text](Skills::pddl) has the evidence in comments.
    pub skills: Skills,
    /// In words, each change to the skills that it started from.
    pub changes: Vec<String>,
    /// What the log shows that the skills still do not express.
    pub audit: Audit,
}

impl Skills {
    /// Whether they were learned from a log, as the first line of their text says. Their probabilities are then estimates, so no
    /// answer is certified. A model that is trained on them keeps them.
    pub fn is_learned(&self) -> bool {
        self.pddl().starts_with(HEADING)
    }

    /// The domain of `other`, with the sampler and the simulator of these.
    pub fn with_domain_of(&self, other: &Self) -> Self {
        self.with_parts(other.parts.clone())
    }
}

/// Holds `skills` against the tries of `episodes`.
pub fn check_log(skills: &Skills, episodes: &[Episode]) -> Result<Audit, Error> {
    let audit =
        |learner: &Learner| Ok(learner.audit(&skills.parts.skills, &skills.parts.vocabulary, episodes.len()));
    with_learner(Log::read(skills, episodes, true)?, audit)
}

/// Learns skills from `episodes`, whose steps have whole scenes. Given skills to start `from`, it changes those as little as the
/// log allows. The result is the same on any number of threads.
pub fn train_skills(episodes: &[Episode], from: Option<&Skills>) -> Result<Learned, Error> {
    if episodes.iter().all(|it| it.steps.is_empty()) {
        let place = episodes.first().map_or(Place::new("the log", 0), |it| it.place.at(0));
        return Err(place.error("the episodes have no step to learn from"));
    }
    let log = match from {
        Some(skills) => Log::read(skills, episodes, true)?,
        None => Log::read(&names::blank_domain(episodes)?, episodes, false)?,
    };
    if log.shapes.is_empty() {
        return Err(episodes[0]
            .place
            .at(0)
            .error("every episode has hidden facts, so none shows what the skills did"));
    }
    with_learner(log, |learner| {
        let (text, all, changes) = match from {
            Some(skills) => mended(learner, skills)?,
            None => {
                let drafts = learner.skills(&Vec::from_iter(0..learner.records.len()), &[])?;
                let (text, mut all) =
                    (learner.document(&drafts), Vec::from_iter(drafts.into_iter().map(|it| it.0)));
                all.sort_by(|a, b| a.name.cmp(&b.name));
                (text, all, Vec::new())
            }
        };
        let skills = Skills::from_pddl(&text, nowhere().at(1))?;
        Ok(Learned {
            skills: from.map_or(skills.clone(), |it| it.with_domain_of(&skills)),
            changes,
            audit: learner.audit(&all, &learner.log.parts.vocabulary, episodes.len()),
        })
    })
}

fn with_learner<T>(mut log: Log, work: impl FnOnce(&Learner) -> Result<T, Error>) -> Result<T, Error> {
    let failure = Failure::of(&mut log)?;
    let result = work(&Learner::new(&log, &failure));
    log.overrun.into_inner().map_or(result, Err)
}

/// The text of `written` once it is mended, its skills, and the changes in words.
///
/// A skill with no effect is a blank to be learned whole. One that senses, is durative or shares its name is left as it is.
fn mended(learner: &Learner, written: &Skills) -> Result<(String, Vec<Skill>, Vec<String>), Error> {
    let (log, old) = (learner.log, &written.parts.skills);
    let shape_of = |skill: &Skill| log.shapes.iter().position(|it| it.fits(skill));
    let is_open = |skill: &Skill| {
        skill.sensor.is_none()
            && skill.onset.is_none()
            && old.iter().filter(|it| it.name == skill.name).count() == 1
    };
    let mend = |skill: &Skill| match shape_of(skill).filter(|_| is_open(skill) && !skill.effect.is_empty()) {
        Some(shape) => Mender::mend(learner, shape, skill),
        None => (skill.clone(), Vec::new()),
    };
    let (mut all, mut mends): (Vec<Skill>, Vec<Vec<String>>) = old.par_iter().map(mend).unzip();

    let is_blank = |skill: &Skill, shape: usize| {
        is_open(skill) && skill.effect.is_empty() && !learner.records[shape].worked.is_clear()
    };
    let is_new = |&shape: &usize| old.iter().all(|it| !log.shapes[shape].fits(it) || is_blank(it, shape));
    let shapes: Vec<usize> = (0..log.shapes.len()).filter(is_new).collect();
    let drafts =
        learner.skills(&shapes, &Vec::from_iter(all.iter().filter_map(|it| Some((shape_of(it)?, it)))))?;
    let mut source = Source::new(written.pddl());
    for (&shape, draft) in shapes.iter().zip(&drafts) {
        let (learned, mend) =
            (draft.0.clone(), format!("learned it from {} tries", learner.records[shape].tries.all.len()));
        if let Some(place) = old.iter().position(|it| log.shapes[shape].fits(it)) {
            all[place] =
                Skill { precondition: learned.precondition, effect: learned.effect, ..old[place].clone() };
            mends[place].push(mend);
        } else {
            source.add_action(&learner.action(shape, draft));
            all.push(learned);
            mends.push(vec![mend]);
        }
    }
    for (place, (before, after)) in old.iter().zip(&all).enumerate().filter(|it| !mends[it.0].is_empty()) {
        source.precede(
            place,
            &mends[place].iter().map(|it| comment(&format!("Mended: {it}."), "  ")).collect::<String>(),
        );
        let changed = entries(log, before).into_iter().zip(entries(log, after)).filter(|it| it.0 != it.1);
        changed.for_each(|(_, (key, value))| source.set(place, key, &value));
    }
    let changed: Vec<&Skill> = all.iter().zip(&mends).filter(|it| !it.1.is_empty()).map(|it| it.0).collect();
    if !changed.is_empty() {
        let (mut used, own, had) =
            (Used::by(&changed), &written.parts, requirements(log, &Vec::from_iter(old)));
        used.constants.retain(|&it| it as usize >= own.constants.len());
        used.predicates.retain(|&it| it as usize >= own.vocabulary.predicates.len());
        used.functions.retain(|&it| it as usize >= own.vocabulary.functions.len());
        source.declare(
            ":requirements",
            &Vec::from_iter(requirements(log, &changed).into_iter().filter(|it| !had.contains(it))),
        );
        used.sections(log).iter().for_each(|(name, entries)| source.declare(name, entries));
    }
    let changes = all
        .iter()
        .zip(mends)
        .flat_map(|(skill, own)| own.into_iter().map(|it| format!("`{}`: {it}.", skill.name)))
        .collect();
    Ok((source.finish(), all, changes))
}
