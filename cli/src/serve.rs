use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use clap::Args;
use serde::Deserialize;
use serde_json::value::RawValue;
use subgoal::defaults::CACHE_BYTES;
use subgoal::engine::Cache;
use subgoal::graph::{Error as InputError, MOST_JSON_VALUES, check_json};
use subgoal::{
    Cancel, Config, Decision, Error, Fact, Loading, Numbers, Place, Planner, Scene, Sight, Skills, Tried,
    Warning, or_unknown,
};

use crate::console;
use crate::language::Instructed;
use crate::search::{Aim, Flags, TaskFiles, limits_since};

const MOST_LINE_BYTES: usize = 16 << 20;

/// Answer one state after another: a JSON object a line in, and a line as `plan --json` prints out
#[derive(Args)]
#[command(
    after_help = "Example:\n  echo '{\"facts\": [\"(on a b)\", \"(clear a)\"]}' | subgoal serve domain.pddl problem.pddl"
)]
pub struct Arguments {
    #[command(flatten)]
    task: TaskFiles,

    /// Accepted for symmetry with `plan`; the answers are always JSON
    #[arg(long, hide = true)]
    json: bool,

    #[command(flatten)]
    search: Flags,

    #[command(flatten)]
    aim: Aim,

    #[command(flatten)]
    instructed: Instructed,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `facts` or `scene`")]
struct Request<'a> {
    facts: Option<Vec<Fact>>,
    /// The numbers that go with `facts`, or that replace those of `scene`.
    #[serde(default)]
    numbers: Numbers,
    /// The steps left, in place of `--horizon`.
    horizon: Option<u32>,
    #[serde(borrow)]
    scene: Option<&'a RawValue>,
    /// The subgoal since the last request, and what its sensor said.
    did: Option<Fact>,
    saw: Option<bool>,
}

const KEYS: [&str; 6] = ["facts", "numbers", "horizon", "scene", "did", "saw"];

/// The keys that would change the answer, if they were where they belong.
const GRAPH_KEYS: [&str; 7] = ["goal", "always", "constraints", "metric", "graph", "nodes", "edges"];

/// Refuses a key that is misplaced or misspelt, or that speaks of what `skills` do. Any other, such as a client's own `id`, gives a warning.
fn check_keys(line: &[u8], skills: &Skills, place: &Place) -> Result<Vec<Warning>, InputError> {
    let keys: BTreeMap<String, &RawValue> = serde_json::from_slice(line).unwrap_or_default();
    let mut warnings = Vec::new();
    for (key, value) in keys.iter().filter(|it| !KEYS.contains(&it.0.as_str())) {
        let is_like = |known: &str| {
            strsim::osa_distance(&key.to_lowercase(), known) <= (known.len() / 3).min(known.len() - 3)
        };
        let cause = if let Some(meant) = GRAPH_KEYS.into_iter().find(|known| is_like(known)) {
            let meant = meant.replace("constraints", "always");
            format!("`{key}` is no key of a request; give a whole `scene` that has `{meant}`")
        } else if let Some(meant) = KEYS.into_iter().find(|&known| is_like(known)) {
            format!("unknown key `{key}` (did you mean `{meant}`?)")
        } else if let Some(name) = value.get().split('"').chain([&**key]).find_map(|it| skills.named_in(it)) {
            format!(
                "unknown key `{key}`, which names `{name}`; give that under `facts`, `numbers` or `scene`"
            )
        } else {
            warnings.push(place.warning(format!("unknown key `{key}`; it is ignored")));
            continue;
        };
        return Err(InputError::Invalid { place: place.clone(), cause });
    }
    Ok(warnings)
}

pub fn run(arguments: &Arguments) -> anyhow::Result<()> {
    let busy = Arc::new(AtomicBool::new(false));
    let watched = Arc::clone(&busy);
    let cancel = console::cancel_on_interrupt(move || !watched.load(Ordering::Relaxed))?;
    let understood = arguments.instructed.goal(&arguments.task, arguments.search.device)?;
    console::warn(
        understood
            .iter()
            .map(|it| format!("the scene has no goal, so it is {}, from the instruction", it.goal)),
    );
    let config = arguments.aim.applied_to(arguments.search.config()?);
    let mut planner = arguments.task.planner(
        config.clone(),
        &arguments.instructed.proposing,
        understood.as_ref(),
        Loading::default(),
    )?;
    if config.model.is_some() {
        planner = planner.with_cache(Arc::new(Cache::new(CACHE_BYTES)));
    }
    let (mut warned, mut has_answered) = (planner.search().warnings(), false);
    let (mut input, mut line) = (io::stdin().lock(), Vec::new());
    for number in (1..=u32::MAX).cycle() {
        line.clear();
        if cancel.is_cancelled()
            || input.by_ref().take(MOST_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0
        {
            break;
        }
        if line.len() > MOST_LINE_BYTES && line.last() != Some(&b'\n') {
            input.skip_until(b'\n')?;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        busy.store(true, Ordering::Relaxed);
        match answer(&mut planner, &line, &Place::new("request", number), &config, has_answered, &cancel) {
            Ok(decision) => {
                console::print_json(&decision)?;
                // A stream of like scenes repeats its slips, and each is worth saying once.
                let known: BTreeSet<_> = warned.iter().map(|old| &old.message).collect();
                console::warn(decision.warnings.iter().filter(|new| !known.contains(&new.message)));
                (warned, has_answered) = (decision.warnings, true);
            }
            Err(error) => console::print_json(&serde_json::json!({"error": error.to_string()}))?,
        }
        busy.store(false, Ordering::Relaxed);
    }
    Ok(())
}

fn answer(
    planner: &mut Planner,
    line: &[u8],
    place: &Place,
    config: &Config,
    has_answered: bool,
    cancel: &Cancel,
) -> Result<Decision, Error> {
    let started = Instant::now();
    if line.len() > MOST_LINE_BYTES {
        return Err(InputError::TooLarge {
            place: place.clone(),
            what: "bytes in a request",
            limit: MOST_LINE_BYTES,
        }
        .into());
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    check_json(line, place, MOST_JSON_VALUES)?;
    let request: Request =
        serde_json::from_slice(line).map_err(|error| InputError::from_json(&error, place))?;
    let warnings = check_keys(line, planner.search().task().skills(), place)?;
    let (mut limits, loading) = limits_since(config, started, cancel);
    if let Some(horizon) = request.horizon {
        limits = limits.horizon(horizon);
    } else if has_answered && config.horizon.is_some() {
        let cause =
            "`--horizon` holds for the first request; give each later one its steps left as `horizon`".into();
        return Err(InputError::Invalid { place: place.clone(), cause }.into());
    }
    let refusal = |cause: &str| Err(InputError::Invalid { place: place.clone(), cause: cause.into() }.into());
    let sight = match (request.facts, request.scene) {
        _ if request.saw.is_some() && request.did.is_none() => {
            return refusal("`saw` needs `did`, the subgoal that observed");
        }
        (Some(facts), None) => Sight::Facts(facts, request.numbers),
        (None, Some(scene)) => {
            Scene::from_json(scene.get(), place.clone())?.with_numbers(request.numbers).into()
        }
        (None, None) if planner.search().task().skills().is_blind() => {
            Sight::Facts(Vec::new(), request.numbers)
        }
        _ => return refusal("expected either `facts` or `scene`"),
    };
    let observed = match (request.did, sight) {
        (Some(did), sight) => {
            planner.search().update(Some(&Tried { did, saw: request.saw }), sight, place, &loading)
        }
        (None, Sight::Facts(facts, numbers)) => {
            planner.search().observe_facts_and_numbers(facts, &numbers, place, &loading)
        }
        (None, Sight::Scene(scene)) => planner.search().observe_scene(*scene, &loading),
    };
    let mut decision = or_unknown(
        observed.map_err(Error::from).and_then(|()| planner.plan_within(&limits)),
        started,
        cancel,
    )?;
    decision.warnings.extend(warnings);
    Ok(decision)
}
