//! What the hazards say of each skill, in words.

use std::collections::BTreeMap;

use serde::Serialize;
use subgoal_graph::Posterior;

use super::tries::{Outcome, Tries};
use crate::hazard::{Hazards, Input, Names, role_in_words};
use crate::model::Manifest;

/// A condition is named if the rules that have it are blamed for this share of a skill's failures. So many are, at most.
const LEAST_BLAME: f32 = 0.25;
const MOST_CAUSES: usize = 5;

/// What training learned of one skill.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SkillRisk {
    /// Its name.
    pub skill: String,
    /// Its tries in the log.
    pub tries: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that changed nothing, or not as the skills say.
    pub idle: usize,
    /// The conditions under which it fails more often, the weightiest first.
    pub causes: Vec<String>,
    /// How far the chance that one of those tries fails may be off: the mean half width of its 90% interval.
    pub doubt: f64,
}

pub(super) fn of_skills(tries: &Tries, hazards: &Hazards, manifest: &Manifest) -> Vec<SkillRisk> {
    let geometry = manifest.geometry.clone().unwrap_or_default();
    let names = Names {
        domain: &manifest.domain,
        columns: &manifest.attributes,
        geometry: &geometry,
        role: &role_in_words,
    };
    let totals: Vec<Vec<f32>> = hazards.failing.iter().map(|sum| tries.hazards(sum)).collect();
    let weight = |row: usize| tries.folds[row].map_or(0.0, |_| tries.weights[row]);

    // For each skill, input and direction: the failures that it is blamed for, and the sum of its thresholds over those.
    let mut blame = BTreeMap::<(usize, usize, bool), [f32; 2]>::new();
    for (sum, totals) in hazards.failing.iter().zip(&totals) {
        for (rule, own) in sum.rules.iter().zip(tries.by_rule(sum)) {
            let mut by_skill = vec![0.0; sum.rates.len()];
            for row in tries.rows_of(Outcome::Failed) {
                by_skill[tries.skills[row]] += weight(row) * own[row] / (totals[row] + tries.stated[row]);
            }
            for condition in
                rule.when.iter().filter(|it| !matches!(hazards.inputs[it.input], Input::Skill(_)))
            {
                let shift = condition
                    .plus
                    .map_or(0.0, |(second, factor)| factor * tries.columns[second].quantile(0.5));
                let threshold = (condition.from + condition.to) / 2.0 - shift;
                for (skill, &share) in by_skill.iter().enumerate() {
                    let entry =
                        blame.entry((skill, condition.input, condition.to > condition.from)).or_default();
                    *entry = [entry[0] + share, entry[1] + share * threshold];
                }
            }
        }
    }
    let half_width = |row: usize| {
        let chances = totals.iter().map(|it| f64::from(-it[row]).exp());
        Posterior::range(chances.collect()).map_or(0.5, |[low, high]| (high - low) as f32 / 2.0)
    };
    let of_skill = |(skill, (name, _)): (usize, &(String, usize))| {
        let rows = || (0..tries.rows()).filter(move |&row| tries.skills[row] == skill);
        let count = |outcome| rows().filter(|&row| tries.outcomes[row] == outcome).map(weight).sum::<f32>();
        let (all, failed) = (rows().map(weight).sum::<f32>(), count(Outcome::Failed));
        let least = LEAST_BLAME * failed * totals.len() as f32;
        let mut causes: Vec<_> = blame.iter().filter(|(key, it)| key.0 == skill && it[0] > least).collect();
        causes.sort_by(|a, b| b.1[0].total_cmp(&a.1[0]));
        let words = |(&(_, input, is_above), it): (_, &[f32; 2])| {
            names.condition(hazards.inputs[input], skill, is_above, it[1] / it[0])
        };
        SkillRisk {
            skill: name.clone(),
            tries: all.round() as usize,
            failed: failed.round() as usize,
            idle: count(Outcome::Idle).round() as usize,
            causes: causes.into_iter().take(MOST_CAUSES).map(words).collect(),
            doubt: if all > 0.0 {
                (rows().map(|row| weight(row) * half_width(row)).sum::<f32>() / all).into()
            } else {
                0.5
            },
        }
    };
    manifest.domain.skills.iter().enumerate().map(of_skill).collect()
}
