//! Finds the skills and the scene among the files that a user names.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::limits::FILE_BYTES;
use crate::pddl::{self, Definition};
use crate::{Error, Loading, Place, Scene, Skills};

/// What some files hold.
struct Contents {
    definitions: Vec<Definition>,
    json_scenes: Vec<Scene>,
    /// All the files, for an error that is no one file's.
    place: Place,
}

/// Reads a UTF-8 file within the limit on size, less any byte-order mark.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let place = Place::new(&path.display().to_string(), 0);
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(FILE_BYTES.most as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| Error::Io { path: path.to_owned(), cause })?;
    FILE_BYTES.check(bytes.len(), &place)?;
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    String::from_utf8(bytes).map_err(|error| {
        let before = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + before.iter().filter(|&&byte| byte == b'\n').count() as u32;
        place.at(line).error("this is not UTF-8 text; save the file as UTF-8")
    })
}

fn read_all(paths: &[impl AsRef<Path>], loading: &Loading) -> Result<Contents, Error> {
    let mut paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
    paths.dedup();
    let names: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
    let mut contents = Contents {
        definitions: Vec::new(),
        json_scenes: Vec::new(),
        place: Place::new(&names.join(", "), 0),
    };
    for (path, name) in paths.iter().zip(&names) {
        let place = Place::new(name, 1);
        let text = read_text(path)?;
        if text.trim().is_empty() {
            return Err(place.at(0).error("the file is empty"));
        } else if text.trim_start().starts_with(['{', '[']) {
            contents.json_scenes.push(Scene::from_json(&text, place)?);
        } else {
            contents.definitions.extend(pddl::definitions(&text, &place, loading)?);
        }
    }
    Ok(contents)
}

impl Contents {
    fn scene(mut self, loading: &Loading) -> Result<Scene, Error> {
        match (self.json_scenes.pop(), self.json_scenes.is_empty()) {
            (None, _) => chosen_problem(&self.definitions, &self.place, loading),
            (Some(scene), true) => Ok(scene),
            (Some(_), false) => Err(self.place.error("there are several JSON scenes; give one")),
        }
    }
}

/// Reads a domain and a problem or JSON scene, in either order, or one file that holds both. A scene or
/// problem in a file of its own wins over any problem in the domain's file. A LIBERO task that comes with no
/// domain gets the built-in tabletop skills.
pub fn read_task(paths: &[impl AsRef<Path>], loading: &Loading) -> Result<(Skills, Scene), Error> {
    read_task_or(paths, None, loading)
}

/// The same, where `known` skills serve if the files have no domain.
pub fn read_task_or(
    paths: &[impl AsRef<Path>],
    known: Option<&Skills>,
    loading: &Loading,
) -> Result<(Skills, Scene), Error> {
    let mut contents = read_all(paths, loading)?;
    if let Some(skills) = known.filter(|_| contents.definitions.iter().all(|it| !it.is_domain)) {
        return Ok((skills.clone(), contents.scene(loading)?));
    }
    let skills = only_domain(&contents.definitions, &contents.place)?;
    let domain_file = contents.definitions.iter().find(|it| it.is_domain).map(|it| it.place.file.clone());
    let elsewhere = |definition: &Definition| {
        !definition.is_domain && Some(&definition.place.file) != domain_file.as_ref()
    };
    if contents.definitions.iter().any(elsewhere) {
        if !contents.json_scenes.is_empty() {
            return Err(contents.place.error("there is both a PDDL problem and a JSON scene; give one"));
        }
        contents.definitions.retain(elsewhere);
    }
    Ok((skills, contents.scene(loading)?))
}

/// Reads the domain in a file, whatever problems stand beside it.
pub fn read_skills(path: impl AsRef<Path>) -> Result<Skills, Error> {
    let contents = read_all(&[path], &Loading::default())?;
    only_domain(&contents.definitions, &contents.place)
}

/// Reads the domain in files that hold no problem or scene. It is `None` if they hold one.
pub fn read_lone_skills(paths: &[impl AsRef<Path>]) -> Result<Option<Skills>, Error> {
    let Contents { definitions, json_scenes, place } = read_all(paths, &Loading::default())?;
    let is_lone = json_scenes.is_empty() && definitions.iter().all(|definition| definition.is_domain);
    is_lone.then(|| only_domain(&definitions, &place)).transpose()
}

/// Reads the problem or JSON scene in a file, whatever domain stands beside it.
pub fn read_scene(path: impl AsRef<Path>, loading: &Loading) -> Result<Scene, Error> {
    read_all(&[path], loading)?.scene(loading)
}

/// The one domain among `definitions`. Identical copies count as one.
pub(crate) fn only_domain(definitions: &[Definition], place: &Place) -> Result<Skills, Error> {
    if !definitions.is_empty() && definitions.iter().all(pddl::is_bddl) {
        return pddl::tabletop_skills();
    }
    let mut domains = definitions.iter().filter(|definition| definition.is_domain);
    let first = domains
        .next()
        .ok_or_else(|| place.error("no `(define (domain ...) ...)` here; give the domain's file too"))?;
    let skills = pddl::read_domain(first)?;
    for other in domains {
        if pddl::read_domain(other)?.parts.digest != skills.parts.digest {
            return Err(other
                .place
                .error(format!("this domain differs from the one at {}; give only one", first.place)));
        }
    }
    Ok(skills)
}

pub(crate) fn chosen_problem(
    definitions: &[Definition],
    place: &Place,
    loading: &Loading,
) -> Result<Scene, Error> {
    let problems = || definitions.iter().filter(|definition| !definition.is_domain);
    let listed = || problems().map(|problem| format!("`{}`", problem.name)).collect::<Vec<_>>().join(", ");
    let mut chosen =
        problems().filter(|problem| loading.problem.as_ref().is_none_or(|name| *name == problem.name));
    Err(place.error(match (chosen.next(), chosen.next(), &loading.problem) {
        (Some(problem), None, _) if pddl::is_bddl(problem) => return pddl::read_bddl(problem),
        (Some(problem), None, _) => return pddl::read_problem(problem),
        (None, _, _) if problems().next().is_none() => {
            "no problem or scene here; give its file too".to_owned()
        }
        (None, _, Some(name)) => format!("no problem is named `{name}`; there are {}", listed()),
        _ => format!("there are several problems; pick one with --problem: {}", listed()),
    }))
}
