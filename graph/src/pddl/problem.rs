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
    scene.set_numbers_at(numbers);
    Ok(scene)
}

/// Adds a fact to `scene`, or `(= (FUNCTION OBJECT...) NUMBER)` to `numbers`.
fn read_initial(
    item: &Expr,
    file: &Place,
    scene: &mut Scene,
    numbers: &mut Vec<(Fact, f64, u32)>,
) -> Result<(), Error> {
    match item.split() {
        Some(("=", [function, value])) => {
            if let (Ok(term), Some(number)) = (Fact::from_expr(function, file), value.number()) {
                numbers.push((term, number, item.line));
            } else {
                let message = format!("`{}` gives no number to a function, so it is ignored", item.brief());
                scene.warnings.push(file.at(item.line).warning(message));
            }
        }
        Some(("at", [time, fact])) if time.number().is_some() && fact.word().is_none() => {
            return Err(file.at(item.line).error("timed initial literals are not supported"));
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
