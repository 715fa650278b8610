//! LIBERO's BDDL. Its files have no skills, and leave to the simulator what can hold things, open or be switched, so
//! that is worked out here from the names and from what the task mentions.

use std::collections::{BTreeMap, BTreeSet};

use super::{Definition, Expr, Located, read_problem};
use crate::limits::BDDL_THINGS;
use crate::{Error, Fact, Object, Place, Scene, Skills};

const OWN_SECTIONS: [&str; 5] =
    [":regions", ":fixtures", ":language", ":obj_of_interest", ":scene_properties"];

/// Words in the type of a thing whose regions are drawers, that has one door, that has a switch, and that is the
/// ground.
const CABINETS: &[&str] = &["cabinet", "drawer"];
const DOORED: &[&str] = &["microwave", "fridge", "oven"];
const SWITCHED: &[&str] = &["stove", "faucet"];
const GROUND: &[&str] = &["table", "floor"];

/// LIBERO's predicates that are read as the negation of another.
const NEGATIONS: [(&str, &str); 2] = [("close", "open"), ("turnoff", "turnon")];

fn head(section: &Expr) -> &str {
    section.items().first().and_then(Expr::word).unwrap_or_default()
}

pub(crate) fn is_bddl(definition: &Definition) -> bool {
    !definition.is_domain && definition.sections.iter().any(|section| OWN_SECTIONS.contains(&head(section)))
}

pub(crate) fn tabletop_skills() -> Result<Skills, Error> {
    Skills::from_pddl(include_str!("tabletop.pddl"), "the built-in tabletop.pddl")
}

/// The plain facts anywhere in a formula.
fn mentions(formula: &Expr, facts: &mut Vec<Fact>) {
    facts.extend(Fact::from_expr(formula, &Place::new("", 0)));
    formula.items().iter().filter(|item| item.word().is_none()).for_each(|item| mentions(item, facts));
}

fn without_negations(formula: &Expr) -> Expr {
    let negated =
        formula.split().and_then(|(name, rest)| Some((NEGATIONS.iter().find(|it| it.0 == name)?.1, rest)));
    match negated {
        _ if formula.word().is_some() => formula.clone(),
        Some((positive, rest)) => formula.form("not", [formula.form(positive, rest.iter().cloned())]),
        None => formula.with_items(formula.items().iter().map(without_negations)),
    }
}

pub(crate) fn read_bddl(definition: &Definition) -> Result<Scene, Error> {
    let (own, plain): (Vec<_>, _) =
        definition.sections.iter().cloned().partition(|it| OWN_SECTIONS.contains(&head(it)));
    let file = &definition.place;
    let mut scene = read_problem(&Definition {
        is_domain: false,
        name: String::new(),
        sections: plain,
        place: file.clone(),
        text: definition.text.clone(),
    })?;
    // Another set of skills need not use all that is said here.
    (scene.strict, scene.domain) = (false, None);
    let mut things: BTreeMap<String, String> = BTreeMap::new();
    for object in &mut scene.objects {
        things.insert(object.name.clone(), std::mem::replace(&mut object.kind, "item".into()));
    }
    let items = |name: &'static str| {
        own.iter().filter(move |section| head(section) == name).map(|it| &it.items()[1..])
    };
    for list in items(":fixtures") {
        for typed in Expr::typed_list(list, file)? {
            things.insert(typed.name.to_owned(), typed.types.concat());
            scene.add_object(Object::new(typed.name, "fixture").at(typed.line));
        }
    }
    let mut wholes = BTreeMap::new();
    for region in items(":regions").flatten() {
        let target = region.items().iter().find_map(|part| match part.split() {
            Some((":target", [target])) => target.word(),
            _ => None,
        });
        let place = file.at(region.line);
        let target = target.ok_or_else(|| {
            place.error(format!("expected `(NAME (:target THING) ...)`, found `{}`", region.brief()))
        })?;
        let name = format!("{target}_{}", head(region));
        scene.add_object(Object::new(&name, "region").at(region.line));
        if things.contains_key(target) {
            wholes.insert(name, target.to_owned());
        } else {
            scene
                .warnings
                .push(place.warning(format!("the region `{name}` is on `{target}`, which is not declared")));
        }
    }
    BDDL_THINGS.check(scene.objects.len(), file)?;

    let mut goal_facts = Vec::new();
    for Located { expr, .. } in scene.goal.iter_mut().chain(&mut scene.constraints) {
        mentions(expr, &mut goal_facts);
        *expr = without_negations(expr);
    }
    let layout = Layout::new(&scene, &goal_facts, &things, &wholes);
    if let Some((drawer, cabinet)) = layout.vague_cabinet() {
        return Err(file.error(format!(
            "`{cabinet}` has drawers, so name one of them, such as `{drawer}`, to open, close or fill"
        )));
    }
    let implied = layout.facts();
    scene.facts.retain(|(fact, _)| NEGATIONS.iter().all(|negation| negation.0 != fact.predicate));
    implied.into_iter().for_each(|fact| scene.add_fact(fact));
    Ok(scene)
}

/// What a task says of its things.
struct Layout<'a> {
    names: BTreeSet<&'a str>,
    start: Vec<&'a Fact>,
    has_goal: bool,
    /// The facts of the start and of the goal, less those that only say where a fixture stands.
    mentioned: Vec<&'a Fact>,
    /// The type of each item and fixture, and the thing that each region is on.
    things: &'a BTreeMap<String, String>,
    wholes: &'a BTreeMap<String, String>,
}

impl<'a> Layout<'a> {
    fn new(
        scene: &'a Scene,
        goal_facts: &'a [Fact],
        things: &'a BTreeMap<String, String>,
        wholes: &'a BTreeMap<String, String>,
    ) -> Self {
        let fixtures: BTreeSet<_> =
            scene.objects.iter().filter(|it| it.kind == "fixture").map(|it| &it.name).collect();
        let places_fixture =
            |fact: &&Fact| matches!(&fact.arguments[..], [thing, _] if fixtures.contains(thing));
        Self {
            names: scene.objects.iter().map(|object| &*object.name).collect(),
            start: scene.facts().collect(),
            has_goal: scene.goal.is_some(),
            mentioned: scene.facts().filter(|fact| !places_fixture(fact)).chain(goal_facts).collect(),
            things,
            wholes,
        }
    }

    fn is_a(&self, name: &str, words: &[&str]) -> bool {
        self.things.get(name).is_some_and(|kind| kind.split('_').any(|word| words.contains(&word)))
    }

    /// The things that the task gives as the last argument of one of `predicates`.
    fn named_by(&self, predicates: &[&str]) -> BTreeSet<&'a str> {
        let facts = self.mentioned.iter().filter(|fact| predicates.contains(&&*fact.predicate));
        facts.filter_map(|fact| self.names.get(&**fact.arguments.last()?).copied()).collect()
    }

    /// The thing that a region is inside of. A `side` is outside.
    fn inside_of(&self, region: &str) -> Option<&'a str> {
        self.wholes.get(region).filter(|_| !region.ends_with("_side")).map(String::as_str)
    }

    fn is_drawer(&self, region: &str) -> bool {
        self.inside_of(region).is_some_and(|whole| self.is_a(whole, CABINETS))
    }

    /// A drawer and its cabinet, if the task treats the whole cabinet as one compartment.
    fn vague_cabinet(&self) -> Option<(&String, &String)> {
        let named = self.named_by(&["in", "open", "close"]);
        self.wholes.iter().find(|(region, whole)| named.contains(whole.as_str()) && self.is_drawer(region))
    }

    fn facts(&self) -> BTreeSet<Fact> {
        let all = |test: &dyn Fn(&str) -> bool| {
            self.names.iter().copied().filter(|name| test(name)).collect::<BTreeSet<_>>()
        };

        let openable = &all(&|name| self.is_drawer(name) || self.is_a(name, DOORED))
            | &self.named_by(&["open", "close"]);
        let is_enclosed = |name: &str| {
            self.inside_of(name).is_some_and(|whole| openable.contains(whole) || openable.contains(name))
        };
        let containers =
            &all(&|name| is_enclosed(name) || name.ends_with("contain_region")) | &self.named_by(&["in"]);
        // A goal that is yet to be given may put things on anything, but a thing with regions is used by those.
        let may_bear =
            |name: &str| !containers.contains(name) && self.wholes.values().all(|whole| whole != name);
        let is_surface = |name: &str| self.is_a(name, GROUND) || !self.has_goal && may_bear(name);
        let classes = [
            ("surface", &all(&is_surface) | &self.named_by(&["on"])),
            ("switchable", &all(&|name| self.is_a(name, SWITCHED)) | &self.named_by(&["turnon", "turnoff"])),
            ("container", containers.clone()),
            ("openable", openable.clone()),
        ];
        let mut facts = BTreeSet::from([Fact::new("hand-empty", [])]);
        facts.extend(
            classes.iter().flat_map(|(class, names)| names.iter().map(|&name| Fact::new(class, [name]))),
        );
        facts.extend(self.wholes.iter().map(|(region, whole)| Fact::new("part-of", [&**region, whole])));

        // Each thing is behind the doors on its way out, through what holds it.
        let holder = |fact: &&'a Fact| match (&*fact.predicate, &fact.arguments[..]) {
            (relation @ ("on" | "in"), [thing, holder]) => Some((&**thing, (&**holder, relation == "in"))),
            _ => None,
        };
        let mut holders: BTreeMap<_, _> = self.start.iter().filter_map(holder).collect();
        holders.extend(
            self.wholes
                .iter()
                .map(|(region, whole)| (&**region, (&**whole, self.inside_of(region).is_some()))),
        );
        for &name in &self.names {
            let way_out = std::iter::successors(Some((name, containers.contains(name))), |(at, _)| {
                holders.get(at).copied()
            });
            let doors =
                way_out.take(self.names.len()).filter(|&(at, is_inside)| is_inside && openable.contains(at));
            facts.extend(doors.map(|(door, _)| Fact::new("behind", [name, door])));
        }
        facts
    }
}
