//! Episodes: what a robot tried, and what it saw.

use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, Fact, MOST_JSON_VALUES, Numbers, Place, Scene, check_json};

/// The most JSON values in a line of a log.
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
    /// Where it was read from.
    #[serde(skip)]
    pub place: Place,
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
    pub fn from_json(text: impl AsRef<[u8]>, place: impl Into<Place>) -> Result<Self, Error> {
        decode(text.as_ref(), place.into())
    }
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

fn decode(line: &[u8], place: Place) -> Result<Episode, Error> {
    check_json(line, &place, MOST_LINE_VALUES)?;
    let line: Line = serde_json::from_slice(line).map_err(|error| Error::from_json(&error, &place))?;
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
    let steps = line.steps.into_iter().map(step).collect::<Result<_, Error>>()?;
    Ok(Episode { domain: line.domain, scene: scene(line.scene)?, steps, end: line.end, place })
}
