//! The things that get a projection, and the patterns that are worth trying for each.

use std::collections::{BTreeMap, BTreeSet};

use super::project::{ChanceId, Pattern, chance_id};
use crate::belief::Doubts;
use crate::condition::{Condition, Literal};
use crate::effect::Effect;
use crate::expression::Input;
use crate::ground::Ground;
use crate::state::Bits;

/// A pattern's hidden facts have this many worlds at most.
pub(super) const MOST_WORLDS: usize = 64;

/// What a state has a value for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Variable {
    Fact(u32),
    Number(u32),
}

type Variables = BTreeSet<Variable>;

/// An outermost chance in a subgoal's effect.
pub(super) struct Risk {
    pub id: ChanceId,
    /// What the conditions around it and within it read.
    reads: Variables,
    /// What it may change, short of a failure.
    writes: Variables,
    /// Whether it may do worse than to leave all as it was.
    pub may_harm: bool,
}

/// An object that the goal is about.
pub(super) struct Thing {
    pub object: u32,
    /// Its own variables, and the facts through which the goal depends on those.
    variables: Variables,
}

/// Who reads and changes what in a ground task.
pub(super) struct Structure<'a> {
    ground: &'a Ground,
    /// Those with the fewest variables first, since a risk is most likely theirs.
    pub things: Vec<Thing>,
    is_thing: BTreeSet<u32>,
    /// For each subgoal that has any.
    risks: BTreeMap<u32, Vec<Risk>>,
    /// The subgoals that may change each variable, and those with a risk that reads it.
    writers: BTreeMap<Variable, Vec<u32>>,
    watchers: BTreeMap<Variable, Vec<u32>>,
    /// Those writers that have risks and change no thing. Another's risks are a thing's only if it writes or watches that.
    impersonal: BTreeMap<Variable, Vec<u32>>,
    /// For each hidden fact, the subgoals whose sensor or conditional effects read it.
    tellers: BTreeMap<u32, Vec<u32>>,
    doubts: Option<&'a Doubts>,
}

/// Adds the basic facts and the numbers that `condition` depends on.
fn add_read(ground: &Ground, condition: &Condition, read: &mut Variables) {
    let (mut open, mut derived) = (vec![condition], BTreeSet::new());
    while let Some(condition) = open.pop() {
        condition.visit(&mut |literal| {
            let fact = literal.fact();
            if let Some(comparison) = ground.numeric.comparison(fact) {
                read.extend(comparison.numbers().into_iter().map(Variable::Number));
            } else if ground.is_basic(fact) {
                read.insert(Variable::Fact(fact));
            } else if derived.insert(fact) {
                open.extend(ground.rules.of(fact).iter().map(|rule| &rule.body));
            }
        });
    }
}

fn add_written(effect: &Effect, is_counted: impl Fn(&Literal) -> bool, written: &mut Variables) {
    effect.visit(&mut |part| {
        written.extend(part.literals.iter().filter(|it| is_counted(it)).map(|it| Variable::Fact(it.fact())));
        written.extend(part.updates.iter().map(|update| Variable::Number(update.target)));
    });
}

/// Adds the outermost chances of `effect`, which lies within conditions that read `around`. It `is_alone` if nothing else
/// happens beside it.
fn add_risks(
    ground: &Ground,
    fatal: &Bits,
    effect: &Effect,
    around: &Variables,
    is_alone: bool,
    risks: &mut Vec<Risk>,
) {
    let parts =
        effect.literals.len() + effect.updates.len() + effect.conditional.len() + effect.chances.len();
    let is_alone = is_alone && parts == 1;
    for (condition, inner) in &effect.conditional {
        let mut reads = around.clone();
        add_read(ground, condition, &mut reads);
        add_risks(ground, fatal, inner, &reads, is_alone, risks);
    }
    for branches in &effect.chances {
        let may_harm = !is_alone || branches.iter().filter(|branch| !branch.1.is_empty()).count() > 1;
        let mut risk =
            Risk { id: chance_id(branches), reads: around.clone(), writes: Variables::new(), may_harm };
        for (_, branch) in branches {
            add_written(branch, |literal| !fatal.get(literal.0), &mut risk.writes);
            branch.visit(&mut |part| {
                part.conditional.iter().for_each(|it| add_read(ground, &it.0, &mut risk.reads));
                risk.may_harm |= !part.chances.is_empty();
            });
        }
        risks.push(risk);
    }
}

impl<'a> Structure<'a> {
    /// Returns nothing for a task in which no chance may do harm, and the start has no `doubts`.
    pub fn new(ground: &'a Ground, fatal: &Bits, doubts: Option<&'a Doubts>) -> Option<Self> {
        let mut risks = BTreeMap::new();
        for (subgoal, number) in ground.subgoals.iter().zip(0..) {
            let (mut has_chance, mut own) = (false, Vec::new());
            subgoal.effect.visit(&mut |part| has_chance |= !part.chances.is_empty());
            if has_chance {
                add_risks(ground, fatal, &subgoal.effect, &Variables::new(), true, &mut own);
                risks.insert(number, own);
            }
        }
        (doubts.is_some() || risks.values().flatten().any(|risk| risk.may_harm)).then_some(())?;

        let mut tellers = BTreeMap::<_, Vec<_>>::new();
        for (subgoal, number) in ground.subgoals.iter().zip(0..).filter(|_| ground.senses.is_some()) {
            let mut read: Vec<u32> =
                subgoal.sensor.iter().flat_map(|sensor| ground.basis(sensor.fact)).collect();
            subgoal.effect.visit(&mut |part| {
                read.extend(part.conditional.iter().flat_map(|it| ground.facts_read(&it.0)))
            });
            read.retain(|&fact| ground.senses().hidden.get(fact));
            read.into_iter().for_each(|fact| tellers.entry(fact).or_default().push(number));
        }

        let (mut writers, mut watchers) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for (subgoal, number) in ground.subgoals.iter().zip(0..) {
            let mut written = Variables::new();
            add_written(&subgoal.effect, |_| true, &mut written);
            written.into_iter().for_each(|variable| writers.entry(variable).or_default().push(number));
        }
        for (&number, own) in &risks {
            own.iter()
                .flat_map(|risk| &risk.reads)
                .for_each(|&it| watchers.entry(it).or_default().push(number));
        }
        let mut structure = Self {
            ground,
            things: Vec::new(),
            is_thing: BTreeSet::new(),
            risks,
            writers,
            watchers,
            impersonal: BTreeMap::new(),
            tellers,
            doubts,
        };
        structure.find_things();
        structure.find_impersonal();
        Some(structure)
    }

    /// A variable's predicate or function, and then its objects.
    fn tuple(&self, variable: Variable) -> &'a [u32] {
        match variable {
            Variable::Fact(fact) => &self.ground.facts.list[fact as usize],
            Variable::Number(number) => &self.ground.numeric.numbers.list[number as usize],
        }
    }

    fn all_variables(&self) -> impl Iterator<Item = Variable> {
        let facts = (0..self.ground.numeric.first_bit).filter(|&fact| self.ground.is_basic(fact));
        facts.map(Variable::Fact).chain((0..self.ground.numeric.readers.len() as u32).map(Variable::Number))
    }

    /// Each part of the goal is about the one of its objects that the fewest parts name: the parcel, and not the bay. A fact
    /// with no objects stands for what all its achievers need.
    fn find_things(&mut self) {
        let mut wanted = Variables::new();
        add_read(self.ground, &self.ground.goal, &mut wanted);
        let mut parts: Vec<(Variable, Vec<Variable>)> =
            wanted.iter().map(|&part| (part, Vec::new())).collect();
        let mut next = 0;
        while let Some((part, gates)) = parts.get(next).cloned() {
            next += 1;
            if matches!(part, Variable::Fact(_)) && self.tuple(part).len() == 1 {
                let needs = self.writers(&[part].into()).into_iter().map(|subgoal| self.needs([subgoal]));
                let shared = needs.reduce(|shared, next| &shared & &next).unwrap_or_default();
                let new = shared.into_iter().filter(|&need| wanted.insert(need));
                parts.extend(new.map(|need| (need, [&gates[..], &[part]].concat())));
            }
        }
        let mut mentions = BTreeMap::<u32, usize>::new();
        for object in parts.iter().flat_map(|part| &self.tuple(part.0)[1..]) {
            *mentions.entry(*object).or_default() += 1;
        }
        let mut things = BTreeMap::<u32, Variables>::new();
        for (part, gates) in parts {
            if let Some(&object) = self.tuple(part)[1..].iter().min_by_key(|object| mentions[object]) {
                things.entry(object).or_default().extend(gates);
            }
        }
        for variable in self.all_variables() {
            for object in &self.tuple(variable)[1..] {
                things.get_mut(object).map(|variables| variables.insert(variable));
            }
        }
        self.is_thing = things.keys().copied().collect();
        self.things = things.into_iter().map(|(object, variables)| Thing { object, variables }).collect();
        self.things.sort_by_key(|thing| thing.variables.len());
    }

    fn find_impersonal(&mut self) {
        for &subgoal in self.risks.keys() {
            let mut written = Variables::new();
            add_written(&self.ground.subgoals[subgoal as usize].effect, |_| true, &mut written);
            if written.iter().flat_map(|&it| &self.tuple(it)[1..]).all(|it| !self.is_thing.contains(it)) {
                written.into_iter().for_each(|it| self.impersonal.entry(it).or_default().push(subgoal));
            }
        }
    }

    fn writers(&self, variables: &Variables) -> BTreeSet<u32> {
        variables.iter().filter_map(|variable| self.writers.get(variable)).flatten().copied().collect()
    }

    fn needs(&self, subgoals: impl IntoIterator<Item = u32>) -> Variables {
        let mut needs = Variables::new();
        for subgoal in subgoals {
            add_read(self.ground, &self.ground.subgoals[subgoal as usize].precondition, &mut needs);
        }
        needs
    }

    /// Whether `variables` are about some other thing, and not about this one.
    fn are_foreign<'b>(&self, thing: &Thing, variables: impl IntoIterator<Item = &'b Variable>) -> bool {
        let objects: Vec<&u32> = variables.into_iter().flat_map(|&it| &self.tuple(it)[1..]).collect();
        !objects.contains(&&thing.object) && objects.iter().any(|object| self.is_thing.contains(object))
    }

    /// The subgoals that act on `thing`.
    pub fn acting_on(&self, thing: &Thing) -> BTreeSet<u32> {
        self.writers(&thing.variables)
    }

    /// The subgoals that may change `pattern`.
    pub fn movers(&self, pattern: &Pattern) -> BTreeSet<u32> {
        let facts = pattern.facts.iter().copied().map(Variable::Fact);
        let writers =
            self.writers(&facts.chain(pattern.numbers.iter().copied().map(Variable::Number)).collect());
        &writers | &self.tellers(pattern.hidden_facts())
    }

    /// The subgoals that may tell of any of the `hidden` facts.
    pub fn tellers(&self, hidden: impl IntoIterator<Item = u32>) -> BTreeSet<u32> {
        hidden.into_iter().filter_map(|fact| self.tellers.get(&fact)).flatten().copied().collect()
    }

    fn is_hidden(&self, fact: u32) -> bool {
        self.ground.senses.as_ref().is_some_and(|senses| senses.hidden.get(fact))
    }

    /// The hidden facts that bear on `thing`, as many whole factors of them as are few enough and not `taken`.
    pub fn hidden_facts(&self, thing: &Thing, taken: &BTreeSet<u32>) -> BTreeSet<u32> {
        let (mut own, mut worlds) = (BTreeSet::new(), 1);
        let Some(doubts) = self.doubts else { return own };
        let movers = self.acting_on(thing);
        let mut read = self.needs(movers.iter().copied());
        for &subgoal in &movers {
            self.ground.subgoals[subgoal as usize].effect.visit(&mut |part| {
                part.conditional.iter().for_each(|it| add_read(self.ground, &it.0, &mut read));
            });
        }
        for variable in thing.variables.iter().chain(read.iter().filter(|&it| !self.are_foreign(thing, [it])))
        {
            let &Variable::Fact(fact) = variable else { continue };
            let factor = doubts.place_of(fact).map(|place| &doubts.factors[place]);
            let (facts, rows) =
                factor.map_or((std::slice::from_ref(&fact), 1), |it| (&it.facts[..], it.rows.len()));
            if self.is_hidden(fact)
                && !taken.contains(&fact)
                && !own.contains(&fact)
                && worlds * rows <= MOST_WORLDS
            {
                own.extend(facts);
                worlds *= rows;
            }
        }
        own
    }

    /// The risks of `subgoal` that are not plainly another thing's.
    pub fn risks(&self, thing: &Thing, subgoal: u32) -> Vec<&Risk> {
        let mut risks: Vec<&Risk> = self.risks.get(&subgoal).into_iter().flatten().collect();
        if !risks.is_empty() {
            let mut written = Variables::new();
            add_written(&self.ground.subgoals[subgoal as usize].effect, |_| true, &mut written);
            let is_foreign = self.are_foreign(thing, &written);
            risks.retain(|risk| {
                let variables = || risk.reads.iter().chain(&risk.writes);
                variables().any(|it| thing.variables.contains(it))
                    || !is_foreign && !self.are_foreign(thing, variables())
            });
        }
        risks
    }

    /// Patterns for `thing`, from the richest to the plainest. The first has all that bears on the risks that are still
    /// `is_free`, such as where the robot is if carrying is risky. There are none if it runs no such risk, and has
    /// no `hidden` facts.
    pub fn patterns(
        &self,
        thing: &Thing,
        hidden: &BTreeSet<u32>,
        is_free: impl Fn(&Risk) -> bool,
    ) -> Vec<Option<Pattern>> {
        let own = &self.acting_on(thing) | &self.tellers(hidden.iter().copied());
        let needs = self.needs(own.iter().copied());
        let shared = |variables: Variables| -> Variables {
            variables.into_iter().filter(|it| !self.are_foreign(thing, [it])).collect()
        };
        let mut related = own.clone();
        related.extend(shared(needs.clone()).iter().filter_map(|it| self.impersonal.get(it)).flatten());
        related.extend(thing.variables.iter().filter_map(|it| self.watchers.get(it)).flatten());
        let (mut switches, mut supplies, mut is_risky) =
            (Variables::new(), Variables::new(), !hidden.is_empty());
        for subgoal in related {
            for risk in self.risks(thing, subgoal).into_iter().filter(|risk| risk.may_harm && is_free(risk)) {
                is_risky = true;
                switches.extend(&risk.reads);
                supplies.extend(&risk.writes);
                if !own.contains(&subgoal) {
                    add_written(&self.ground.subgoals[subgoal as usize].effect, |_| true, &mut supplies);
                }
            }
        }
        if !is_risky {
            return Vec::new();
        }
        // With only some of the places that a robot can be in, it would jump between them.
        let kind = |&variable: &Variable| (matches!(variable, Variable::Fact(_)), self.tuple(variable)[0]);
        let kinds: BTreeSet<_> =
            supplies.intersection(&needs).filter(|it| !thing.variables.contains(it)).map(kind).collect();
        let all = self.all_variables().take_while(|_| !kinds.is_empty());
        let supplies = all.filter(|variable| kinds.contains(&kind(variable))).collect();
        let with_switches = &thing.variables | &shared(switches);
        let facts = thing.variables.iter().filter(|it| matches!(it, Variable::Fact(_))).copied().collect();
        [&(&with_switches | &shared(supplies)), &with_switches, &thing.variables, &facts]
            .map(|it| self.pattern(it, hidden))
            .into()
    }

    /// A number can be seen only with all that its changes read.
    fn pattern(&self, variables: &Variables, hidden: &BTreeSet<u32>) -> Option<Pattern> {
        let (mut facts, mut numbers) = (hidden.clone(), BTreeSet::new());
        for &variable in variables {
            match variable {
                Variable::Fact(fact) => !self.is_hidden(fact) && facts.insert(fact),
                Variable::Number(number) => numbers.insert(number),
            };
        }
        while let Some(&number) = numbers.iter().find(|&&number| !self.follows_from(number, &numbers)) {
            numbers.remove(&number);
        }
        Pattern::new(&facts, &numbers, hidden)
    }

    fn follows_from(&self, number: u32, numbers: &BTreeSet<u32>) -> bool {
        let mut follows = true;
        for &subgoal in self.writers.get(&Variable::Number(number)).into_iter().flatten() {
            self.ground.subgoals[subgoal as usize].effect.visit(&mut |part| {
                for update in part.updates.iter().filter(|update| update.target == number) {
                    update.amount.visit(&mut |input| {
                        follows &= matches!(input, Input::Number(it) if numbers.contains(it))
                    });
                }
            });
        }
        follows
    }
}
