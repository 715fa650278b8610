use super::numeric::TALLIES;
use super::rules::read_rules;
use super::{Compiler, DURATION, Definition, Effect, Expr, Formula, Located, durative};
use crate::error::unknown;
use crate::skills::{Parts, Skill};
use crate::spelling::is_slip;
use crate::{Error, Place, Skills};

const SECTIONS: [&str; 9] = [
    ":requirements",
    ":types",
    ":constants",
    ":predicates",
    ":functions",
    ":constraints",
    ":derived",
    ":action",
    ":durative-action",
];
const SKILL_KEYS: [&str; 5] = [":parameters", ":control", ":precondition", ":effect", ":observe"];
const DURATIVE_KEYS: [&str; 5] = [":parameters", ":control", ":condition", ":effect", ":duration"];

/// Sections may come in any order. Requirements but for `:contingent` are ignored, since published files get them wrong.
pub(crate) fn read_domain(definition: &Definition) -> Result<Skills, Error> {
    let file = &definition.place;
    for section in &definition.sections {
        let cause = match section.split().filter(|_| section.word().is_none()) {
            Some((name, _)) if SECTIONS.contains(&name) => continue,
            Some((name @ (":process" | ":event"), _)) => {
                format!("`{name}` is not supported")
            }
            Some((name, _)) => unknown("domain section", name, SECTIONS),
            None => format!("expected a section such as `(:action ...)`, found `{}`", section.brief()),
        };
        return Err(file.at(section.line).error(cause));
    }
    let sections = |wanted: &'static str| {
        let named = move |section: &&Expr| section.split().is_some_and(|(name, _)| name == wanted);
        definition.sections.iter().filter(named).map(|section| (section.line, &section.items()[1..]))
    };

    let mut parts = Parts { text: definition.text.clone(), ..Parts::new(&definition.name) };
    for (_, items) in sections(":types") {
        for typed in Expr::typed_list(items, file)? {
            let own = parts.vocabulary.add_type(typed.name);
            for parent in typed.types {
                let parent = parts.vocabulary.add_type(parent);
                parts.vocabulary.parents[own as usize].push(parent);
            }
        }
    }
    parts.is_blind =
        sections(":requirements").any(|(_, items)| items.iter().any(|it| it.mentions(":contingent")));
    if parts.is_blind {
        let skills = sections(":action").flat_map(|(_, items)| items.windows(2));
        let parameters =
            skills.filter(|pair| pair[0].word() == Some(":parameters")).map(|pair| pair[1].items());
        for list in sections(":constants").map(|(_, items)| items).chain(parameters) {
            imply_types(&mut parts, list, file)?;
        }
    }
    for (_, items) in sections(":constants") {
        for typed in Expr::typed_list(items, file)? {
            let types = parts.vocabulary.resolve_types(&typed.types, &file.at(typed.line))?;
            let constant = parts.constants.add(typed.name);
            parts.constant_types.extend(types.into_iter().map(|kind| (constant, kind)));
        }
    }
    for declaration in sections(":predicates").flat_map(|(_, items)| items) {
        let place = file.at(declaration.line);
        let (name, parameters) =
            declaration.split().ok_or_else(|| place.error("expected `(NAME ?VARIABLE...)`"))?;
        parts.vocabulary.add_predicate(name, &Expr::typed_list(parameters, file)?, &place)?;
    }
    for (_, items) in sections(":functions") {
        declare_functions(&mut parts, items, file)?;
    }
    TALLIES.iter().for_each(|name| parts.vocabulary.add_function(name, 0));
    read_rules(&mut parts, sections(":derived"), file)?;
    for section in &definition.sections {
        let Some((kind @ (":action" | ":durative-action"), items)) = section.split() else { continue };
        let skill = read_skill(&mut parts, items, kind == ":durative-action", file.at(section.line))?;
        if parts.skills.iter().any(|earlier| earlier.name == skill.name) {
            parts.warnings.push(
                skill.place.warning(format!("a second skill is named `{}`; both are kept", skill.name)),
            );
        }
        parts.skills.push(skill);
    }
    warn_of_readings(&mut parts, definition);
    let constraints = sections(":constraints").flat_map(|(_, items)| items);
    parts.constraints = constraints.map(|expr| Located { expr: expr.clone(), place: file.clone() }).collect();
    Ok(parts.finish(&definition.sections))
}

/// Declares the types in `list` that are like no other, as published contingent tasks leave some out.
fn imply_types(parts: &mut Parts, list: &[Expr], file: &Place) -> Result<(), Error> {
    for typed in Expr::typed_list(list, file)? {
        for name in typed.types {
            if !parts.vocabulary.types.iter().any(|known| known == name || is_slip(name, known)) {
                let kind = parts.vocabulary.add_type(name);
                parts.implied_types.push((kind, file.at(typed.line)));
            }
        }
    }
    Ok(())
}

/// Says, once each, how durations and `oneof` are read.
fn warn_of_readings(parts: &mut Parts, definition: &Definition) {
    let readings = [
        (":durative-action", "durative actions are planned one at a time, so finding no plan proves nothing"),
        (
            "oneof",
            "the outcomes of `oneof` are taken as equally likely; a value between 0 and 1 rests on that",
        ),
    ];
    for (word, message) in readings {
        if let Some(section) = definition.sections.iter().find(|section| section.mentions(word)) {
            parts.warnings.push(definition.place.at(section.line).warning(message));
        }
    }
}

/// Declares each `(NAME ?VARIABLE...)` among `items`. One that is malformed is an error only where it is used.
fn declare_functions(parts: &mut Parts, items: &[Expr], file: &Place) -> Result<(), Error> {
    for item in items {
        if let Some(kind) = item.word().map(|word| word.trim_start_matches('-')) {
            if !["", "number", "int", "integer", "float", "real"].contains(&kind) {
                let cause = format!(
                    "a function's value is a `number`, not a `{kind}`; object-valued functions are not supported, so use a predicate"
                );
                return Err(file.at(item.line).error(cause));
            }
        } else if let Some((name, parameters)) = item.split()
            && let Ok(parameters) = Expr::typed_list(parameters, file)
        {
            parts.vocabulary.add_function(name, parameters.len());
            parts.vocabulary.spell_function(name, parameters.len());
        }
    }
    Ok(())
}

fn read_skill(parts: &mut Parts, items: &[Expr], is_durative: bool, place: Place) -> Result<Skill, Error> {
    let name = items.first().and_then(Expr::word).filter(|name| !name.starts_with(':'));
    let name = name.ok_or_else(|| place.error("this action has no name"))?;
    let keys = if is_durative { &DURATIVE_KEYS[..] } else { &SKILL_KEYS };
    let mut given = [None; 5];
    for pair in items[1..].chunks(2) {
        let (key, at) = (pair[0].brief(), place.at(pair[0].line));
        let Some(slot) = keys.iter().position(|known| *known == key) else {
            return Err(at.error(match key.starts_with(':') {
                true => unknown("part of an action", &key, keys.iter().copied()),
                false => format!("expected `:parameters`, `{}` or `:effect`, found `{key}`", keys[2]),
            }));
        };
        let value = pair.get(1).ok_or_else(|| at.error(format!("nothing follows `{key}`")))?;
        if given[slot].replace(value).is_some() {
            return Err(at.error(format!("`{key}` is given twice")));
        }
    }
    let [parameters, controls, mut precondition, mut effect, last] = given;
    let (duration, observed) = if is_durative { (last, None) } else { (None, last) };
    let compiled;
    let (mut onset, mut has_free_duration) = (None, false);
    if is_durative {
        let duration = duration.ok_or_else(|| place.error("this durative action has no `:duration`"))?;
        let names = parameters.map_or(&[][..], Expr::items).iter().filter_map(Expr::word);
        let names = names.filter(|name| name.starts_with('?')).map(str::to_owned).collect();
        let nothing = duration.form("and", []);
        let given = [duration, precondition.unwrap_or(&nothing), effect.unwrap_or(&nothing)];
        compiled = durative::compile(parts, names, given, &place)?;
        has_free_duration = compiled.has_free_duration;
        precondition = Some(&compiled.precondition);
        effect = Some(&compiled.effect);
        onset = Some(parts.onsets.len());
        parts.onsets.push(compiled.onset.clone());
    }
    let mut compiler = Compiler {
        vocabulary: &parts.vocabulary,
        objects: &mut parts.constants,
        undeclared: Some(&mut parts.undeclared),
        file: &place,
        scope: Vec::new(),
        quantified: Vec::new(),
        controls: Some(Vec::new()),
    };
    let parameters = parameters.map_or(Ok(Vec::new()), |list| compiler.declare(list))?;
    if let Some(list) = controls {
        compiler.declare_controls(list)?;
    }
    compiler.controls.get_or_insert_default().extend(has_free_duration.then(|| DURATION.to_owned()));
    let precondition =
        precondition.map_or(Ok(Formula::all(Vec::new())), |expr| compiler.formula(expr, true))?;
    let effect = effect.map_or(Ok(Effect::All(Vec::new())), |expr| compiler.effect(expr))?;
    let sensor = observed.map(|expr| compiler.sensor(expr)).transpose()?;
    let controls = compiler.controls.unwrap_or_default();
    let (variables, quantified) = (compiler.scope, compiler.quantified);
    Ok(Skill {
        name: name.to_owned(),
        parameters,
        variables,
        quantified,
        controls,
        precondition,
        effect,
        sensor,
        onset,
        place,
    })
}
