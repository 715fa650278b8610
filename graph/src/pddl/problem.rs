use rustc_hash::{FxHashMap, FxHashSet};

use super::doubts::{is_doubt, read_doubts};
use super::{Definition, Expr, Located};
use crate::error::unknown;
use crate::limits::OBJECTS;
use crate::{Error, Fact, Object, Place, Scene};

const SECTIONS: [&str; 9] = [
    ":domain",
    ":requirements",
    ":objects",
    ":init",
    ":goal",
    ":constraints",
    ":goal-reward",
    ":metric",
    ":length",
];

/// What `:init` says beside the facts that hold, each with its line.
#[derive(Default)]
struct Initial<'a> {
    doubts: Vec<&'a Expr>,
    numbers: Vec<(Fact, f64, u32)>,
    denied: Vec<(Fact, u32)>,
}

pub(crate) fn read_problem(definition: &Definition) -> Result<Scene, Error> {
    let file = &definition.place;
    let mut scene = Scene::at(file.clone());
    scene.strict = true;
    let mut initial = Initial::default();
    for section in &definition.sections {
        let place = file.at(section.line);
        let located = |expr: &Expr| Located { expr: expr.clone(), place: place.clone() };
        match section.split().filter(|_| section.word().is_none()) {
            Some((":domain", [name])) => scene.domain = Some(located(name)),
            Some((":objects", items)) => {
                OBJECTS.check(scene.objects.len() + items.len() / 3, &place)?;
                for typed in Expr::typed_list(items, file)? {
                    OBJECTS.check(scene.objects.len() + 1, &place)?;
                    let kinds = if typed.types.is_empty() { vec!["object"] } else { typed.types };
                    scene
                        .objects
                        .extend(kinds.iter().map(|kind| Object::new(typed.name, kind).at(typed.line)));
                }
            }
            Some((":init", items)) => {
                items.iter().try_for_each(|item| read_initial(item, file, &mut scene, &mut initial))?
            }
            Some((":goal", [goal])) if scene.goal.is_none() => scene.goal = Some(located(goal)),
            Some((":goal", _)) => {
                return Err(place.error("a problem has one goal; join several with `(and ...)`"));
            }
            Some((":constraints", items)) => scene.constraints.extend(items.iter().map(located)),
            Some((":metric", _)) if scene.metric.is_some() => {
                return Err(place.error("a problem has one `:metric`"));
            }
            Some((":metric", items)) => {
                scene.metric = Some(located(&section.with_items(items.iter().cloned())))
            }
            Some((name, _)) if SECTIONS.contains(&name) => {}
            Some((name, _)) => return Err(place.error(unknown("problem section", name, SECTIONS))),
            None => {
                return Err(place.error(format!(
                    "expected a section such as `(:init ...)`, found `{}`",
                    section.brief()
                )));
            }
        }
    }
    let (mut values, mut functions) = (FxHashMap::default(), FxHashSet::default());
    for (term, value, line) in &initial.numbers {
        if let Some(earlier) = values.insert(term, value).filter(|&earlier| earlier != value) {
            return Err(file.at(*line).error(format!("{term} is given two values, {earlier} and {value}")));
        }
        if functions.insert(&term.predicate) {
            scene.functions.push((term.predicate.clone(), *line));
        }
    }
    scene.check_denials(&initial.denied)?;
    scene.doubts = read_doubts(&initial.doubts, &mut scene.facts, &initial.denied, file)?;
    scene.set_numbers_at(initial.numbers);
    Ok(scene)
}

fn read_initial<'a>(
    item: &'a Expr,
    file: &Place,
    scene: &mut Scene,
    initial: &mut Initial<'a>,
) -> Result<(), Error> {
    match item.split() {
        Some(("=", [function, value])) => {
            let cause =
                || format!("`{}` must give a function a plain number, such as -2.5 or 1/3", item.brief());
            let number = value.number().ok_or_else(|| file.at(item.line).error(cause()))?;
            initial.numbers.push((Fact::from_expr(function, file)?, number, item.line));
        }
        Some(("at", [time, fact])) if time.number().is_some() && fact.word().is_none() => {
            return Err(file.at(item.line).error("timed initial literals are not supported"));
        }
        Some(("not", [fact])) => initial.denied.push((Fact::from_expr(fact, file)?, item.line)),
        Some(("and", items)) => items.iter().try_for_each(|item| read_initial(item, file, scene, initial))?,
        _ if is_doubt(item) => initial.doubts.push(item),
        _ => scene.facts.push((Fact::from_expr(item, file)?, item.line)),
    }
    Ok(())
}
