//! What a log says against a domain.

use std::fmt;

use serde::Serialize;

use crate::{Episode, Fact, Skills};

/// A way in which a skill and its tries differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Fault {
    /// The domain has no such skill.
    UnknownSkill,
    /// A condition was false in tries that worked.
    FalseCondition,
    /// No try worked where a condition was false that the skill lacks.
    MissingCondition,
    /// Tries made a change that the skill does not state.
    UnexplainedChange,
    /// Tries changed objects that are no argument, by no rule that could be stated.
    StrayChange,
    /// Tries that worked lacked a change that the skill states.
    MissingChange,
    /// The log rejects a stated probability.
    Probability,
    /// Tries changed nothing where the skill has no such outcome.
    Idle,
    /// Tries failed where the skill has no such outcome.
    Failure,
    /// A condition was false in some tries, and none of them worked, or far more failed. That is no fault: it bears the condition out.
    UnmetCondition,
}

/// One thing that a log shows of a skill.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub fault: Fault,
    /// The condition or the effect that it is about, if it is about one.
    pub formula: Option<String>,
    /// The tries that show it.
    pub count: usize,
    /// The tries that could have.
    pub of: usize,
    /// Where one of them stands in the log.
    pub example: String,
    /// Whether it is so plain, and matters so, that a value model must not be trained on these skills.
    pub contradicts: bool,
    /// It in words.
    pub message: String,
}

/// What a log shows of one skill.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SkillAudit {
    /// Its name.
    pub skill: String,
    /// How often it was tried.
    pub tries: usize,
    /// Where it and those tries differ.
    pub findings: Vec<Finding>,
}

/// A condition of a skill that a log has hardly tested, and that is not likely to be fatal to try without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Untested {
    /// The skill's name.
    pub skill: String,
    /// A part of its precondition.
    pub condition: String,
}

/// A domain, held against a log. It displays as a report.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// The episodes that were read.
    pub episodes: usize,
    /// Those that were left out, because their hidden facts do not show what the skills did.
    pub skipped: usize,
    /// The share of facts that the detector seems to miss in a scene. The findings allow for it.
    pub miss_rate: f64,
    /// The functions whose changes no rule explains. A learned skill never tests them.
    pub unexplained_numbers: Vec<String>,
    /// Each skill of the domain, and then any that only the log has.
    pub skills: Vec<SkillAudit>,
    /// The conditions to explore.
    pub untested: Vec<Untested>,
    /// Each fact that the detector had wrong, after its episode and its scene from 0 for the start, and whether it holds.
    #[serde(skip)]
    pub(super) corrections: Vec<(usize, usize, Fact, bool)>,
}

impl Audit {
    /// In words, what it says of the log as a whole.
    pub fn summary(&self) -> String {
        let tries: usize = self.skills.iter().map(|it| it.tries).sum();
        let mut text = format!("Episodes: {}, with {tries} tries.", self.episodes - self.skipped);
        if self.skipped > 0 {
            text += &format!(" {} more have hidden facts, and were left out.", self.skipped);
        }
        if self.miss_rate >= 5e-4 {
            text += &format!(" The detector misses about {:.1}% of the facts.", 100.0 * self.miss_rate);
        }
        if let made_up @ 1.. = self.corrections.iter().filter(|it| !it.3).count() {
            text += &format!(
                " {made_up} facts came and went whatever was tried, and are taken for false alarms."
            );
        }
        if !self.unexplained_numbers.is_empty() {
            text += &format!(
                "\nNo rule explains how these numbers change: {}.",
                self.unexplained_numbers.join(", ")
            );
        }
        text
    }

    /// In words, each finding that `test` holds of.
    pub fn lines(&self, test: impl Fn(&Finding) -> bool) -> Vec<String> {
        let all = self.skills.iter().flat_map(|own| own.findings.iter().map(move |it| (&own.skill, it)));
        all.filter(|it| test(it.1)).map(|(skill, it)| format!("`{skill}`: {it}")).collect()
    }

    /// The audited `episodes` without the detector's errors, if it made any.
    pub fn repaired(&self, skills: &Skills, episodes: &[Episode]) -> Option<Vec<Episode>> {
        let mut episodes = (!self.corrections.is_empty()).then(|| episodes.to_vec())?;
        for (episode, scene, fact, holds) in &self.corrections {
            let Episode { scene: start, steps, .. } = episodes.get_mut(*episode)?;
            let scene = match scene
                .checked_sub(1)
                .and_then(|it| steps.get_mut(it))
                .map(|it| (&mut it.scene, &mut it.facts))
            {
                None => start,
                Some((Some(scene), _)) => scene,
                Some((None, facts)) => {
                    let facts = facts.get_or_insert_default();
                    facts.retain(|it| it != fact);
                    facts.extend((*holds && skills.changes(&fact.predicate)).then(|| fact.clone()));
                    continue;
                }
            };
            if *holds { scene.add_fact(fact.clone()) } else { scene.remove_fact(fact) }
        }
        Some(episodes)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}. See {}.", self.message, self.example)
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.summary())?;
        for SkillAudit { skill, tries, findings } in &self.skills {
            let agrees = *tries > 0 && findings.iter().all(|it| it.fault == Fault::UnmetCondition);
            let verdict = if agrees { ", all as the skill says" } else { "" };
            write!(formatter, "\n`{skill}`: {tries} {}{verdict}", if *tries == 1 { "try" } else { "tries" })?;
            for finding in findings {
                write!(
                    formatter,
                    "\n  {}{finding}",
                    if finding.contradicts { "Contradiction: " } else { "" }
                )?;
            }
        }
        Ok(())
    }
}
