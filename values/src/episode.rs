//! Episodes, and their log: JSON Lines, as docs/formats.md describes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use subgoal_graph::{Error as InputError, Fact, MOST_JSON_VALUES, Numbers, Place, Scene, check_json};
use subgoal_learn::store::{Draft, Format};

use crate::Error;

const FORMAT: Format = Format::new("episode log", 3);

/// The longest line that is read, and the most JSON values in one.
const MOST_LINE_BYTES: usize = 64 << 20;
const MOST_LINE_VALUES: usize = 3 * MOST_JSON_VALUES;

/// How an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum End {
    /// It reached the goal.
    Goal,
    /// Its last subgoal failed for good.
    Failure,
    /// Its last subgoal did not fail, but the goal is out of reach.
    DeadEnd,
    /// It was stopped early. This is neither a success nor a failure.
    Cutoff,
}

/// One subgoal, and what held after it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The skill, its arguments and any control values.
    pub subgoal: Fact,
    /// The changeable facts that held afterwards. Only the last step of a failure may have neither these nor
    /// a scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub facts: Option<Vec<Fact>>,
    /// Beside `facts`, each number that a skill changes and something reads. Beside `scene`, they replace its own.
    #[serde(skip_serializing_if = "Numbers::is_empty")]
    pub numbers: Numbers,
    /// The whole scene afterwards, where more than facts and those numbers changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<Scene>,
    /// What its sensor said, if its skill observes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saw: Option<bool>,
}

impl Step {
    /// A step after which `facts` held.
    pub fn to_facts(subgoal: Fact, facts: Vec<Fact>) -> Self {
        Self { subgoal, facts: Some(facts), numbers: Numbers::new(), scene: None, saw: None }
    }

    /// A step that led to `scene`.
    pub fn to_scene(subgoal: Fact, scene: Scene) -> Self {
        Self { subgoal, facts: None, numbers: Numbers::new(), scene: Some(scene), saw: None }
    }

    /// Sets [`saw`](Self::saw).
    pub fn with_saw(self, saw: bool) -> Self {
        Self { saw: Some(saw), ..self }
    }

    /// Sets [`numbers`](Self::numbers).
    pub fn with_numbers(self, numbers: Numbers) -> Self {
        Self { numbers, ..self }
    }
}

/// One attempt at a goal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Episode {
    /// The name of the skills' domain, if the log gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// The scene at the start, with the goal and the failure set.
    pub scene: Scene,
    /// What was done.
    pub steps: Vec<Step>,
    /// How it ended.
    pub end: End,
    #[serde(skip)]
    pub(crate) place: Place,
}

impl Episode {
    /// An episode of the domain named.
    pub fn new(domain: &str, scene: Scene, steps: Vec<Step>, end: End) -> Self {
        Self { domain: Some(domain.to_owned()), scene, steps, end, place: Place::new("an episode", 0) }
    }

    /// The oldest version of a log that holds it: 3 if it has hidden facts, 2 if it has numbers or controls, and otherwise 1.
    pub fn version(&self) -> u32 {
        let mut scenes = self.steps.iter().flat_map(|step| &step.scene).chain([&self.scene]);
        if self.steps.iter().any(|step| step.saw.is_some()) || scenes.any(|it| !it.confidences().is_empty()) {
            return 3;
        }
        let is_control = |word: &String| {
            word.parse::<f64>().is_ok() && self.scene.objects().iter().all(|it| it.name != *word)
        };
        let is_numeric = |step: &Step| {
            !step.numbers.is_empty()
                || step.scene.as_ref().is_some_and(Scene::has_own_numbers)
                || step.subgoal.arguments.last().is_some_and(is_control)
        };
        if self.scene.has_own_numbers() || self.steps.iter().any(is_numeric) { 2 } else { 1 }
    }

    /// Writes it as a line of a log. `by` names a job that could play it again.
    pub fn write_line(&self, file: &mut dyn Write, by: Option<&str>) -> io::Result<()> {
        #[derive(Serialize)]
        struct Stamped<'a> {
            version: u32,
            #[serde(skip_serializing_if = "Option::is_none")]
            by: Option<&'a str>,
            #[serde(flatten)]
            episode: &'a Episode,
        }

        serde_json::to_writer(&mut *file, &Stamped { version: self.version(), by, episode: self })?;
        writeln!(file)
    }

    /// Reads an episode in the form of a log's line, which needs no `version` here. `place` names it in errors.
    pub fn from_json(text: &str, place: impl Into<Place>) -> Result<Self, Error> {
        Ok(decode(text.as_bytes(), place.into())?)
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an episode: an object with `version`, `scene`, `steps` and `end`")]
struct Versioned {
    version: u32,
}

#[derive(Deserialize)]
struct Line<'a> {
    domain: Option<String>,
    #[serde(borrow)]
    scene: &'a RawValue,
    #[serde(borrow)]
    steps: Vec<LineStep<'a>>,
    end: End,
}

#[derive(Deserialize)]
#[serde(expecting = "a step: an object with `subgoal` and `facts`")]
struct LineStep<'a> {
    subgoal: Fact,
    facts: Option<Vec<Fact>>,
    #[serde(default)]
    numbers: Numbers,
    #[serde(borrow)]
    scene: Option<&'a RawValue>,
    saw: Option<bool>,
}

/// The contents of a log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Log {
    /// Its episodes.
    pub episodes: Vec<Episode>,
    /// Its last line, if that was cut off in mid-episode and so left out.
    pub cut_off: Option<Place>,
}

/// Reads a log. Blank lines are skipped.
pub fn read_episodes(path: &Path) -> Result<Log, Error> {
    let unreadable = |cause| InputError::Io { path: path.to_owned(), cause };
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut log, mut bytes) = (Log { episodes: Vec::new(), cut_off: None }, Vec::new());
    for number in 1.. {
        bytes.clear();
        if reader
            .by_ref()
            .take(MOST_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes)
            .map_err(unreadable)?
            == 0
        {
            break;
        }
        let place = Place::new(&path.display().to_string(), number);
        if bytes.len() > MOST_LINE_BYTES {
            return Err(InputError::TooLarge {
                place,
                what: "bytes in a line of a log",
                limit: MOST_LINE_BYTES,
            }
            .into());
        }
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        if line.is_empty() {
            continue;
        }
        if let Some(place) = log.cut_off.take() {
            return Err(InputError::Invalid {
                place,
                cause: "the line ends in mid-episode; write each episode on one line".into(),
            }
            .into());
        }
        match serde_json::from_slice::<Versioned>(line) {
            Err(error) if error.is_eof() => log.cut_off = Some(place),
            Err(error) => return Err(InputError::from_json(&error, &place).into()),
            Ok(Versioned { version }) => {
                FORMAT.check(version).map_err(|cause| InputError::Invalid { place: place.clone(), cause })?;
                log.episodes.push(decode(line, place)?);
            }
        }
    }
    Ok(log)
}

fn decode(line: &[u8], place: Place) -> Result<Episode, InputError> {
    check_json(line, &place, MOST_LINE_VALUES)?;
    let line: Line = serde_json::from_slice(line).map_err(|error| InputError::from_json(&error, &place))?;
    let scene = |raw: &RawValue| Scene::from_json(raw.get(), place.clone());
    let step = |step: LineStep| {
        Ok(Step {
            subgoal: step.subgoal,
            facts: step.facts,
            numbers: step.numbers,
            scene: step.scene.map(scene).transpose()?,
            saw: step.saw,
        })
    };
    let steps = line.steps.into_iter().map(step).collect::<Result<_, InputError>>()?;
    Ok(Episode { domain: line.domain, scene: scene(line.scene)?, steps, end: line.end, place })
}

/// Writes a log. An older file at `path` stays whole until the new one is.
pub fn write_episodes(path: &Path, episodes: &[Episode]) -> Result<(), Error> {
    let mut draft = Draft::new(path)?;
    episodes.iter().try_for_each(|episode| draft.write(|file| episode.write_line(file, None)))?;
    Ok(draft.commit()?)
}
