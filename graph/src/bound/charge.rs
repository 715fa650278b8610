//! Shares the chances out among the projections, as saturated cost partitioning does with costs. Each thing in turn is
//! offered those that are left, and keeps only those that lower its values.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::choose::{Structure, Thing};
use super::project::{Charges, Pattern, Projection, Projector};
use super::resource::{Price, Resources};
use super::solve::Model;
use super::{WORK_PER_PROJECTION, Work};
use crate::belief::Doubts;
use crate::condition::Setting;
use crate::ground::Ground;
use crate::state::Bits;
use crate::{Error, Loading};

/// The work for all projections. The things that are left after it go without.
const MOST_WORK: usize = 64 * WORK_PER_PROJECTION;

struct Partition<'a> {
    ground: &'a Ground,
    start: &'a Setting<'a>,
    fatal: &'a Bits,
    structure: &'a Structure<'a>,
    resources: &'a Resources,
    taken: Charges,
    doubts: Option<&'a Doubts>,
    /// Whether a projection has had too many beliefs. Things are mostly alike, so the later ones are then revealed too.
    reveals: bool,
}

/// Projections with their models, no two of which are charged with the same thing.
pub(super) fn project_things(
    ground: &Ground,
    start: &Setting,
    doubts: Option<&Doubts>,
    fatal: &Bits,
    loading: &Loading,
) -> Result<(Vec<(Projection, Model)>, Resources), Error> {
    let Some(structure) = &Structure::new(ground, fatal, doubts) else { return Ok(Default::default()) };
    let resources = Resources::new(ground, start.numbers);
    let mut partition = Partition {
        ground,
        start,
        fatal,
        structure,
        resources: &resources,
        taken: Charges::default(),
        doubts,
        reveals: false,
    };
    let mut owned = BTreeSet::new();
    // Things are mostly alike, so a kind of pattern that was too large for one is not tried again.
    let (mut models, mut too_rich, mut spent) = (Vec::new(), 0, 0);
    for thing in &structure.things {
        if spent > WORK_PER_PROJECTION {
            loading.check()?;
        }
        let hidden = structure.hidden_facts(thing, &owned);
        let patterns = structure.patterns(thing, &hidden, |risk| !partition.taken.chances.contains(&risk.id));
        while let Some(pattern) = patterns.get(too_rich).filter(|_| spent < MOST_WORK) {
            let mut work = Work(WORK_PER_PROJECTION);
            let model = pattern.as_ref().and_then(|pattern| partition.take(thing, pattern, &mut work));
            spent += WORK_PER_PROJECTION - work.0;
            if let Some(model) = model {
                models.push(model);
                owned.extend(&hidden);
                break;
            }
            if !hidden.is_empty() && !std::mem::replace(&mut partition.reveals, true) {
                continue;
            }
            too_rich += patterns[too_rich..].iter().take_while(|other| *other == pattern).count();
        }
    }
    Ok((models, resources))
}

impl Partition<'_> {
    fn take(&mut self, thing: &Thing, pattern: &Pattern, work: &mut Work) -> Option<(Projection, Model)> {
        let (structure, movers) = (self.structure, self.structure.movers(pattern));
        let chances_of = |subgoals: &mut dyn Iterator<Item = &u32>| -> FxHashSet<_> {
            let ids = subgoals.flat_map(|&subgoal| structure.risks(thing, subgoal)).map(|risk| risk.id);
            ids.filter(|id| !self.taken.chances.contains(id)).collect()
        };
        let mut build = |charges: &Charges| {
            let Self { ground, fatal, resources, start, doubts, reveals, .. } = *self;
            let (mut projection, sources) =
                Projector { ground, fatal, resources, pattern, charges, work }.project(&movers)?;
            projection.reveals = reveals;
            let model =
                Model::explore(&projection, pattern.believed(start.bits, start.numbers, doubts)?, work)?;
            Some((projection, sources, model))
        };
        let users = (&structure.acting_on(thing) | &structure.tellers(pattern.hidden_facts()))
            .into_iter()
            .filter(|it| !self.taken.users.contains(it))
            .collect();
        let offered = Charges { chances: chances_of(&mut movers.iter()), users };
        let (mut projection, sources, mut model) = build(&offered)?;

        let mut gambles = FxHashSet::default();
        let dearest =
            model.least_uses().into_iter().map(|(resource, least)| Some(Price::dearest(resource, least)));
        for price in dearest.chain([None]) {
            gambles.extend(model.gambles(&model.values(price)?, price));
        }
        let chances = chances_of(&mut gambles.into_iter().flat_map(|action| &sources[action]));
        // A chance that is not charged would reveal the hidden facts.
        let kept = if pattern.hidden == 0 {
            Charges { chances, users: offered.users.clone() }
        } else {
            offered.clone()
        };
        if kept != offered {
            (projection, _, model) = build(&kept)?;
        }
        self.taken.chances.extend(kept.chances);
        self.taken.users.extend(kept.users);
        Some((projection, model))
    }
}
