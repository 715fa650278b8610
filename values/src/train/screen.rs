//! Holds the skills against the log before anything is trained on them.

use std::borrow::Cow;

use subgoal_graph::{Audit, Fault, Scorer, Skills, Untested, check_log};

use super::Risk;
use crate::{End, Episode, Error, Model};

pub(super) struct Screened<'a> {
    /// Where the risk is to be learned, they have lost their own estimates of it.
    pub skills: Skills,
    /// Whether they have, or the log rejects their odds.
    pub leaves_risk: bool,
    /// The detector's errors have been corrected in them.
    pub episodes: Cow<'a, [Episode]>,
    /// Skills with a simulator have none, as their effects are only a guide.
    audit: Option<Audit>,
}

/// Whether training cannot learn a fault as risk.
fn is_misstatement(fault: Fault) -> bool {
    matches!(
        fault,
        Fault::FalseCondition | Fault::UnexplainedChange | Fault::StrayChange | Fault::MissingChange
    )
}

impl<'a> Screened<'a> {
    pub fn new(skills: &Skills, episodes: &'a [Episode], risk: Risk) -> Result<Self, Error> {
        let audit = (!skills.is_simulated()).then(|| check_log(skills, episodes)).transpose()?;
        if let Some(lines) =
            audit.as_ref().map(|it| it.lines(|it| it.contradicts)).filter(|it| !it.is_empty())
        {
            return Err(Error::Contradicted(lines));
        }
        let bare = skills.without_unexplained_failures().filter(|_| risk != Risk::Stated);
        let has_wrong_odds = audit.iter().any(|it| !it.lines(|it| it.fault == Fault::Probability).is_empty());
        Ok(Self {
            leaves_risk: bare.is_some() || has_wrong_odds && episodes.iter().any(|it| it.end == End::Failure),
            skills: bare.unwrap_or_else(|| skills.clone()),
            episodes: audit
                .as_ref()
                .and_then(|it| it.repaired(skills, episodes))
                .map_or(episodes.into(), Cow::Owned),
            audit,
        })
    }

    /// Whether the skills and the scenes are to be trusted over an episode's word that it reached the goal.
    pub fn is_exact(&self) -> bool {
        self.audit.as_ref().is_none_or(|it| it.lines(|it| is_misstatement(it.fault)).is_empty())
            && !self.skills.is_learned()
            && matches!(self.episodes, Cow::Borrowed(_))
    }

    /// What the log shows against the skills, but for idle tries and failures, which are learned as risk.
    pub fn findings(&self) -> Vec<String> {
        let is_told = |fault| {
            is_misstatement(fault)
                || matches!(fault, Fault::MissingCondition | Fault::Probability)
                || fault == Fault::UnmetCondition && !self.skills.is_learned()
        };
        self.audit.iter().flat_map(|it| it.lines(|it| is_told(it.fault))).collect()
    }

    /// The conditions of learned skills that this log has not tested, nor the one behind the model that training starts `from`.
    pub fn untested(&self, from: Option<&Model>) -> Vec<Untested> {
        let all = self.audit.iter().filter(|_| self.skills.is_learned()).flat_map(|it| &it.untested);
        all.filter(|it| from.is_none_or(|model| model.skills().is_none() || model.untested().contains(it)))
            .cloned()
            .collect()
    }
}
