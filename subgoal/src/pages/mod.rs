//! Offline pages that show one decision, or one episode with all its decisions.
//!
//! [`decision_page`] and [`dot`] show a search's graph. [`episode_page`] replays a [`Recording`], which comes from a
//! trial, or from any world that is [`Filmed`].

mod dot;
mod film;
mod markup;
mod packed;

use std::collections::BTreeSet;

use maud::{Markup, PreEscaped, html};
use serde_json::json;

use crate::{Happening, SearchView};
pub use dot::dot;
pub use film::{Filmed, Recording};
pub(crate) use markup::framed;
use packed::packed;

/// The scripts of a search. They share one scope, and each may use those before it.
const SEARCH_SCRIPTS: [&str; 9] = [
    include_str!("scripts/elements.js"),
    include_str!("scripts/navigation.js"),
    include_str!("scripts/packed.js"),
    include_str!("scripts/words.js"),
    include_str!("scripts/boxes.js"),
    include_str!("scripts/objects.js"),
    include_str!("scripts/graph.js"),
    include_str!("scripts/tree.js"),
    include_str!("scripts/search.js"),
];

const REPLAY_SCRIPTS: [&str; 2] = [include_str!("scripts/film.js"), include_str!("scripts/replay.js")];

/// An offline page with the plan of one answer, the reason for each step, and the search graph. `calibrated` is that
/// answer's.
pub fn decision_page(title: &str, search: &SearchView, calibrated: bool) -> String {
    let meaning = if calibrated {
        "The value is the probability of reaching the goal before a failure."
    } else {
        "The bounds are probabilities, but a value between them rests on a heuristic's score and is none."
    };
    let body = html! {
        p.faint { (meaning) }
        (search_section())
        (scripts(&json!({"searches": [packed(search)]}), &SEARCH_SCRIPTS))
    };
    framed(title, &body)
}

/// An offline page with a replay of an episode, its events, and each search that it followed.
pub fn episode_page(title: &str, recording: &Recording) -> String {
    let Recording { run, searches, film, steps_per_second } = recording;
    let events = run.trace.events.iter().map(|event| {
        let mut fields = json!(event);
        fields["text"] = event.to_string().into();
        fields
    });
    // The other searches were for plans that a verifier or a judge passed over.
    let followed: BTreeSet<_> =
        run.trace.events.iter().filter_map(|event| Some(event.source?.search)).collect();
    let searches = searches
        .iter()
        .enumerate()
        .map(|(number, search)| followed.contains(&number).then(|| packed(search)));
    let data = json!({
        "searches": searches.collect::<Vec<_>>(),
        "events": events.collect::<Vec<_>>(),
        "film": film,
        "steps_per_second": steps_per_second,
    });
    let body = html! {
        (replay_section(recording))
        h2 { "The search behind it" }
        p { label { "Show " select #which autocomplete="off" {} } }
        p.faint { "Values and bounds hold under the risk that the skills state, and any that the network learned." }
        (search_section())
        (scripts(&data, &[&SEARCH_SCRIPTS[..], &REPLAY_SCRIPTS].concat()))
    };
    framed(title, &body)
}

fn replay_section(Recording { run, film, steps_per_second, .. }: &Recording) -> Markup {
    let alarms =
        run.trace.events.iter().filter(|event| matches!(event.what, Happening::Alarm { .. })).count();
    html! {
        p {
            "The episode " span class=(if run.success { "good" } else { "bad" }) { (run.stop) }
            (format!(" after {:.1} s. ", run.trace.steps as f64 / steps_per_second))
            (format!("The first search gave it a probability of {:.2}. ", run.predicted))
            "Replans: " (run.replans) ". Gate alarms: " (alarms) "."
        }
        @if !film.solids.is_empty() {
            div.columns {
                svg #above.panel.film role="img" aria-label="The world from above" {}
                svg #front.panel.film role="img" aria-label="The world from the front" {}
            }
        }
        div.controls {
            button #play { "Play" }
            input #moment type="range" min="0" value="0" autocomplete="off" aria-label="control step";
            output #clock aria-live="off" {}
        }
        div #timeline aria-hidden="true" {}
        ol #events.panel.list aria-label="Events" {}
    }
}

fn search_section() -> Markup {
    html! {
        p #summary {}
        p #reason {}
        div #search {
            div.columns.uneven {
                section { h3 { "The plan" } ol #plan.panel.list {} }
                section {
                    h3 #state tabindex="-1" {}
                    div #boxes {}
                    div #subgoals {}
                }
            }
            section #branches hidden {
                h3 { "What to do after each observation" }
                div #tree {}
            }
            details #scene {
                summary { "Every object and fact in this state" }
                p { label { "Find " input #find type="search" autocomplete="off"; } }
                div #objects {}
            }
            details #explored {
                summary { "The search graph" }
                div #graph.panel.scroll {}
                p.faint {
                    "Each box is a state with its value, from red (0) to green (1); choose one to see it. The thick blue way "
                    "is the plan. A dashed box has not been expanded. A dashed stub marks subgoals or states that are not "
                    "shown, because the width or this page cut them, or the search never opened them. "
                    span #omitted {}
                }
            }
        }
    }
}

fn scripts(data: &serde_json::Value, scripts: &[&str]) -> Markup {
    html! {
        // With no `<` in it, no name can end the element.
        script #data type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
        script { (PreEscaped(scripts.concat())) "showAddress();" }
    }
}
