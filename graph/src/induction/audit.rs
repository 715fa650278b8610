//! Turns the examination of each skill into findings, and says which of them are contradictions.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use rayon::prelude::*;

use super::examine::{Examination, part_at};
use super::findings::{Audit, Fault, Finding, SkillAudit};
use super::learner::{Learner, Record};
use super::preconditions::MARGIN;
use super::tree::{Leaf, grow};
use super::tries::{Rows, Try, count, less};
use crate::pddl::{Effect, Formula, Writer};
use crate::skills::{Skill, Vocabulary};

/// A fault is plain if there is a case in which this many tries show it, and this share of those that could.
const PLAIN_COUNT: usize = 5;
const PLAIN_SHARE: f64 = 0.25;

/// The facts and the numbers that something reads, each by its symbol and whether it is a number.
type Read = BTreeSet<(u32, bool)>;

impl Learner<'_> {
    /// Holds `skills` against the log. `declared` are the names that their domain has.
    pub fn audit(&self, skills: &[Skill], declared: &Vocabulary, episodes: usize) -> Audit {
        let (log, examined) = (self.log, self.examine_all(skills));
        let conditions = skills
            .iter()
            .chain(&log.parts.rules)
            .flat_map(|it| [vec![&it.precondition], it.effect.conditions()].concat());
        let formulas = conditions.chain(log.traces.iter().flat_map(|it| [&it.goal, &it.always]));
        let read: Read =
            formulas.flat_map(Formula::atoms).map(|(atom, is_number)| (atom.symbol, is_number)).collect();
        let known = skills.par_iter().zip(&examined).map(|(skill, own)| SkillAudit {
            skill: skill.name.clone(),
            tries: own.as_ref().map_or(0, |it| count(&it.1)),
            findings: own.as_ref().map_or(Vec::new(), |(record, _, found)| {
                let writer = log.writer(Some(skill));
                Auditor { learner: self, record, skill, found, writer, read: &read, declared }.findings()
            }),
        });
        let mut all: Vec<_> = known.collect();
        for (shape, Record { tries, .. }) in
            log.shapes.iter().zip(&self.records).filter(|it| !skills.iter().any(|skill| it.0.fits(skill)))
        {
            let (count, arguments) = (tries.all.len(), shape.parameters + shape.controls);
            let message = format!(
                "The domain has no such skill with {arguments} arguments, but the log has {count} tries of it"
            );
            let finding = Finding {
                fault: Fault::UnknownSkill,
                formula: None,
                count,
                of: count,
                example: tries.example(0),
                contradicts: true,
                message,
            };
            all.push(SkillAudit { skill: shape.name.clone(), tries: count, findings: vec![finding] });
        }
        let functions = log.parts.vocabulary.functions.iter().zip(&self.scope.is_foreseen).zip(0..);
        let is_set = |function: u32| {
            skills.iter().flat_map(|it| it.effect.atoms()).any(|it| (it.0.symbol, it.1) == (function, true))
        };
        Audit {
            episodes,
            skipped: episodes - log.traces.len(),
            miss_rate: log.miss_rate,
            unexplained_numbers: functions
                .filter(|it| !it.0.1 && !is_set(it.1))
                .map(|it| it.0.0.to_owned())
                .collect(),
            skills: all,
            untested: self.untested(skills, &examined),
            corrections: log
                .corrections
                .iter()
                .map(|(trace, scene, fact, holds)| {
                    (log.traces[*trace].episode, *scene, log.fact(fact), *holds)
                })
                .collect(),
        }
    }

    /// For each skill that was tried, its tries and what they show. Of several with one name, a try is of the first that allows it.
    pub fn examine_all(&self, skills: &[Skill]) -> Vec<Option<(&Record<'_>, Rows, Examination)>> {
        let of_skill = |(place, skill): (usize, &Skill)| {
            let shape = self.log.shapes.iter().position(|it| it.fits(skill))?;
            let record = &self.records[shape];
            let twins: Vec<_> =
                skills.iter().enumerate().filter(|it| self.log.shapes[shape].fits(it.1)).collect();
            let allows = |one: &Try, skill: &Skill| {
                one.binding
                    .iter()
                    .zip(&skill.parameters)
                    .all(|(&object, types)| one.trace.is_a(object, types))
                    && record.tries.view(one).holds(&skill.precondition, &one.binding)
            };
            let owner = |one: &Try| {
                twins.iter().find(|it| twins.len() > 1 && allows(one, it.1)).unwrap_or(&twins[0]).0
            };
            let rows = record.tries.rows(|one| owner(one) == place);
            let found = record.examine(skill, &rows);
            Some((record, rows, found))
        };
        skills.par_iter().enumerate().map(of_skill).collect()
    }

    /// Whether some skill fails more often where its arguments have a fact of `predicate`, if that is `added`, or else lack one.
    fn is_harmful(&self, predicate: u32, added: bool) -> bool {
        self.records.iter().any(|Record { tries, failed, .. }| {
            let is_about = |one: &Try, fact: &[u32]| {
                fact.len() == 1 || fact[1..].iter().any(|it| one.binding.contains(it))
            };
            let exposed = tries.rows(|one| {
                one.before().starting_with(&[predicate]).iter().any(|it| is_about(one, it)) == added
            });
            let [within, beyond] = [less(&tries.rows(|_| true), &exposed), exposed]
                .map(|it| [it.intersection_count(failed), count(&less(&it, failed))]);
            beyond[0] * within[1] > within[0] * beyond[1]
                && super::evidence::Noise(0.0).gain(within, beyond) > MARGIN
        })
    }
}

struct Auditor<'a> {
    learner: &'a Learner<'a>,
    record: &'a Record<'a>,
    skill: &'a Skill,
    found: &'a Examination,
    writer: Writer<'a>,
    read: &'a Read,
    declared: &'a Vocabulary,
}

impl Auditor<'_> {
    fn findings(&self) -> Vec<Finding> {
        let mut all = self.of_conditions();
        all.extend(self.of_changes());
        all.extend(self.of_odds());
        all
    }

    fn finding(
        &self,
        fault: Fault,
        formula: Option<&str>,
        rows: &Rows,
        of: usize,
        message: String,
    ) -> Finding {
        let example = self.record.tries.example(rows.minimum().unwrap_or(0));
        Finding {
            fault,
            formula: formula.map(str::to_owned),
            count: count(rows),
            of,
            example,
            contradicts: false,
            message,
        }
    }

    fn of_conditions(&self) -> Vec<Finding> {
        let (Record { tries, worked, failed, .. }, mut all) = (self.record, Vec::new());
        let any_unmet = self.found.conditions.iter().fold(tries.none(), |rows, it| &rows | &it.1);
        let working = worked.intersection_count(&(&self.found.applicable | &any_unmet));
        for (place, (condition, unmet)) in
            self.found.conditions.iter().enumerate().filter(|it| !it.1.1.is_clear())
        {
            let text = match self.skill.parameters.get(place) {
                Some(_) => format!(
                    "({})",
                    self.writer
                        .typed(&self.skill.variables[place..=place], &self.skill.parameters[place..=place])
                ),
                None => self.writer.formula(condition),
            };
            let (despite, of) = (unmet & worked, count(unmet));
            let fatal = unmet.intersection_count(failed);
            let is_borne_out = tries.noise().explains(count(&despite), working);
            all.push(if is_borne_out || self.record.is_prudent(unmet, &self.found.applicable) {
                let rest = if is_borne_out { "changed nothing" } else { "went well or changed nothing" };
                let message = format!(
                    "{text} was false in {of} tries, which bear it out: {} {rest}, and {fatal} failed",
                    of - fatal
                );
                self.finding(Fault::UnmetCondition, Some(&text), unmet, of, message)
            } else {
                let despite_it = count(&despite);
                let message = format!("{text} was false in {despite_it} of the {working} tries that worked");
                // A condition may be there to keep a skill from where it seldom works.
                let is_plain = despite_it >= PLAIN_COUNT && despite_it as f64 >= PLAIN_SHARE * working as f64;
                let finding = self.finding(Fault::FalseCondition, Some(&text), &despite, working, message);
                Finding { contradicts: is_plain && 2 * despite_it > of, ..finding }
            });
        }
        for (condition, rows) in self.record.missing_conditions(self.found, &self.learner.scope) {
            let text = self.writer.formula(&condition);
            let message = format!(
                "It lacks the condition {text}: none of the {} tries without that worked",
                count(&rows)
            );
            all.push(self.finding(Fault::MissingCondition, Some(&text), &rows, count(&rows), message));
        }
        all
    }

    fn of_changes(&self) -> Vec<Finding> {
        let (tries, found, scope) = (&self.record.tries, self.found, &self.learner.scope);
        let columns = LazyCell::new(|| tries.columns(tries.features(&found.matched, scope), &found.matched));
        // Training learns what ends an episode as a risk.
        let survived = tries.rows(|it| !it.ends_in_failure());
        let is_plain = |yes: &Rows, no: &Rows| {
            let is_plain =
                |[yes, no]: [usize; 2]| yes >= PLAIN_COUNT && yes as f64 >= PLAIN_SHARE * (yes + no) as f64;
            count(yes) >= PLAIN_COUNT
                && grow(&columns, &(yes & &survived), no, tries.noise())
                    .iter()
                    .any(|it| is_plain(it.counts()))
        };
        let mut all = Vec::new();
        let changes = tries.changes(&found.matched, found.accounted.clone(), scope);
        let stray = &changes.stray | &found.stray;
        if let Some(one) = tries.among(&stray).next() {
            let mut others =
                one.changes(tries.log).filter(|it| it.0[1..].iter().any(|it| !one.binding.contains(it)));
            let change = others.next().map(|(fact, holds)| {
                format!("{} was {}", tries.log.fact(fact), if holds { "added" } else { "removed" })
            });
            let (count, of) = (count(&stray), count(&found.applicable));
            let message = format!(
                "{count} of {of} tries changed other objects by no rule, as when {}",
                change.unwrap_or_default()
            );
            all.push(self.finding(Fault::StrayChange, None, &stray, of, message));
        }
        for change in changes.all {
            let (text, of) = (self.writer.effect(&change.effect), count(&(&change.yes | &change.no)));
            let message =
                format!("It does not state {text}, which {} of {of} tries brought about", count(&change.yes));
            let contradicts = self.matters(&change.effect, true) && is_plain(&change.yes, &change.no);
            all.push(Finding {
                contradicts,
                ..self.finding(Fault::UnexplainedChange, Some(&text), &change.yes, of, message)
            });
        }
        for (&site, [missing, done]) in
            found.stated.iter().filter(|it| !tries.noise().explains(count(&it.1[0]), count(&found.matched)))
        {
            let (effect, of) = (part_at(&self.skill.effect, site), count(&(missing | done)));
            let text = self.writer.at(&self.skill.effect, site).effect(effect);
            let message = format!(
                "It states {text}, which did not come about in {} of {of} tries that worked",
                count(missing)
            );
            let contradicts = self.matters(effect, false) && is_plain(missing, done);
            all.push(Finding {
                contradicts,
                ..self.finding(Fault::MissingChange, Some(&text), missing, of, message)
            });
        }
        all
    }

    /// Whether a plan can go wrong for want of knowing that `effect` does come, or does not. With learned risk, it can through
    /// a fact that no skill reads.
    fn matters(&self, effect: &Effect, comes: bool) -> bool {
        let mut matters = false;
        effect.visit(&mut |part| match part {
            Effect::Update(update, _) => matters |= self.read.contains(&(update.target.symbol, true)),
            Effect::Set { atom, positive } if (atom.symbol as usize) < self.declared.predicates.len() => {
                matters |= self.read.contains(&(atom.symbol, false))
                    || self.learner.is_harmful(atom.symbol, *positive == comes);
            }
            _ => {}
        });
        matters
    }

    fn of_odds(&self) -> Vec<Finding> {
        let (found, tries, mut all) = (self.found, &self.record.tries, Vec::new());
        let applicable = count(&found.applicable);
        // Those tries took branches too, and so may a lost episode that is not in the log. A `oneof` claims no odds.
        let is_fair = !tries.log.parts.has_oneof
            && found.idle.is_clear()
            && found.failed.is_clear()
            && tries.log.traces.iter().any(|it| it.end != crate::End::Goal);
        for rejected in found.rejected(&self.skill.effect, &self.record.failed) {
            let Effect::Chance(branches) = part_at(&self.skill.effect, rejected.site) else { continue };
            let ((stated, effect), count, of) = (&branches[rejected.branch], rejected.count, rejected.of);
            let (text, share) =
                (self.writer.at(&self.skill.effect, rejected.site).effect(effect), count as f64 / of as f64);
            all.push(Finding {
                fault: Fault::Probability,
                message: format!("It gives {text} a probability of {}, but that came in {count} of {of} tries ({share:.3})", *stated as f32),
                formula: Some(text),
                count,
                of,
                example: tries.example(rejected.example),
                contradicts: is_fair && !rejected.is_excess_risk && (share - stated).abs() >= PLAIN_SHARE,
            });
        }
        for (site, cases) in found.dependent(&self.skill.effect, tries) {
            let Effect::Chance(branches) = part_at(&self.skill.effect, site) else { continue };
            let ((stated, effect), share) =
                (&branches[0], |it: &Leaf| count(&it.yes) as f64 / count(&(&it.yes | &it.no)) as f64);
            let Some(case) = cases.iter().max_by(|a, b| share(a).total_cmp(&share(b))) else { continue };
            let (text, of) =
                (self.writer.at(&self.skill.effect, site).effect(effect), count(&(&case.yes | &case.no)));
            let ([yes, no], condition) = (
                cases.iter().fold([0, 0], |sum, it| [0, 1].map(|side| sum[side] + it.counts()[side])),
                Formula::all(case.tests.clone()),
            );
            let message = format!(
                "It gives {text} one probability, {}, but that came in {} of {of} tries where {}, and in {} of {} others",
                *stated as f32,
                count(&case.yes),
                self.writer.formula(&condition),
                yes - count(&case.yes),
                yes + no - of
            );
            let is_declared =
                condition.atoms().iter().all(|it| (it.0.symbol as usize) < self.declared.predicates.len());
            // Training can add to a stated risk, but cannot take any away.
            let is_risk = case.yes.is_subset(&self.record.failed);
            let gap = |it: &Leaf| if is_risk { stated - share(it) } else { (stated - share(it)).abs() };
            let is_far =
                cases.iter().any(|it| count(&(&it.yes | &it.no)) >= PLAIN_COUNT && gap(it) >= PLAIN_SHARE);
            all.push(Finding {
                contradicts: is_fair && is_declared && is_far,
                ..self.finding(Fault::Probability, Some(&text), &case.yes, of, message)
            });
        }
        for (fault, rows, what) in
            [(Fault::Idle, &found.idle, "changed nothing"), (Fault::Failure, &found.failed, "failed")]
        {
            if !rows.is_clear()
                && (fault == Fault::Failure || !tries.noise().explains(count(rows), applicable))
            {
                let message = format!(
                    "{} of {applicable} tries {what}, to which it gives a probability of 0",
                    count(rows)
                );
                all.push(self.finding(fault, None, rows, applicable, message));
            }
        }
        all
    }
}
