use super::{Definition, Expr, Located};
use crate::error::unknown;
use crate::{Error, Fact, Object, Place, Scene};

const SECTIONS: [&str; 8] =
    [":domain", ":requirements", ":objects", ":init", ":goal", ":constraints", ":goal-reward", ":metric"];

pub(crate) fn read_problem(definition: &Definition) -> Result<Scene, Error> {
    let file = &definition.place;
    let mut scene = Scene::at(file.clone());
    scene.strict = true;
    let mut numbers = Vec::new();
    for section in &definition.sections {
        let place = file.at(section.line);
        let located = |expr: &Expr| Located { expr: expr.clone(), place: place.clone() };
        match section.split().filter(|_| section.word().is_none()) {
            Some((":domain", [name])) => scene.domain = Some(located(name)),
            Some((":objects", items)) => {
                for typed in Expr::typed_list(items, file)? {
                    let kinds = if typed.types.is_empty() { vec!["object"] } else { typed.types };
                    scene
                        .objects
                        .extend(kinds.iter().map(|kind| Object::new(typed.name, kind).at(typed.line)));
                }
            }
            Some((":init", items)) => {
                items.iter().try_for_each(|item| read_initial(item, file, &mut scene, &mut numbers))?
            }
            Some((":goal", [goal])) if scene.goal.is_none() => scene.goal = Some(located(goal)),
            Some((":goal", _)) => {
                return Err(place.error("a problem has one goal; join several with `(and ...)`"));
            }
            Some((":constraints", items)) => scene.constraints.extend(items.iter().map(located)),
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
    let places: rustc_hash::FxHashMap<String, usize> =
        scene.objects.iter().enumerate().map(|(index, object)| (object.name.clone(), index)).collect();
    for (object, attribute, number) in numbers {
        if let Some(&index) = places.get(object) {
            scene.objects[index].attributes.insert(attribute.to_owned(), vec![number]);
        }
    }
    Ok(scene)
}

/// Adds a fact to `scene`, or `(= (attribute object) number)` to `numbers`. Other numbers are costs.
fn read_initial<'a>(
    item: &'a Expr,
    file: &Place,
    scene: &mut Scene,
    numbers: &mut Vec<(&'a str, &'a str, f64)>,
) -> Result<(), Error> {
    match item.split() {
        Some(("=", [function, value])) => {
            if let (Some((attribute, [object])), Some(number)) = (function.split(), value.number()) {
                numbers.extend(object.word().map(|object| (object, attribute, number)));
            }
        }
        Some(("not", [_])) => {}
        Some(("and", items)) => items.iter().try_for_each(|item| read_initial(item, file, scene, numbers))?,
        Some((word @ ("probabilistic" | "oneof" | "unknown"), [.., last])) if last.word().is_none() => {
            return Err(file
                .at(item.line)
                .error(format!("`{word}` in `:init` is not supported; give one initial scene")));
        }
        _ => scene.facts.push((Fact::from_expr(item, file)?, item.line)),
    }
    Ok(())
}
