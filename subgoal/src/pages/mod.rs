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
use packed::{packed, sightings};

/// The scripts of a search. They share one scope, and each may use those before it.
const SEARCH_SCRIPTS: [&str; 13] = [
    include_str!("scripts/elements.js"),
    include_str!("scripts/lists.js"),
    include_str!("scripts/room.js"),
    include_str!("scripts/navigation.js"),
    include_str!("scripts/packed.js"),
    include_str!("scripts/words.js"),
    include_str!("scripts/boxes.js"),
    include_str!("scripts/objects.js"),
    include_str!("scripts/graph.js"),
    include_str!("scripts/tree.js"),
    include_str!("scripts/plan.js"),
    include_str!("scripts/subgoals.js"),
    include_str!("scripts/search.js"),
];

const REPLAY_SCRIPTS: [&str; 2] = [include_str!("scripts/film.js"), include_str!("scripts/replay.js")];

/// An offline page with the plan of one answer, the reason for each step and its risk, and the search graph.
pub fn decision_page(title: &str, search: &SearchView) -> String {
    let meaning = if search.answer.calibrated {
        "P(goal) is the probability of reaching the goal before a failure."
    } else {
        "The score is no probability: the search has no whole plan, or rests on a heuristic or on risk that is not borne out."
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
    let Recording { run, searches, film, scenes, steps_per_second } = recording;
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
        "sightings": sightings(scenes),
        "steps_per_second": steps_per_second,
    });
    let body = html! {
        (replay_section(recording))
        h2 { "The search behind it" }
        p { label { "Show " select #which autocomplete="off" {} } }
        p #occasion {}
        (search_section())
        (scripts(&data, &[&SEARCH_SCRIPTS[..], &REPLAY_SCRIPTS].concat()))
    };
    framed(title, &body)
}

fn replay_section(Recording { run, film, steps_per_second, .. }: &Recording) -> Markup {
    let alarms =
        run.trace.events.iter().filter(|event| matches!(event.what, Happening::Alarm { .. })).count();
    let ending = run.trace.events.last().filter(|it| matches!(it.what, Happening::Ended { .. }));
    html! {
        p #ending {
            (format!("After {:.1} s the episode ", run.trace.steps as f64 / steps_per_second))
            span class=(if run.success { "good" } else { "bad" }) { (ending.map_or(run.stop.to_string(), ToString::to_string)) } "."
        }
        p #outlook {
            @if !run.predicted.is_nan() { (format!("At the start, P(goal) was {:.3}. ", run.predicted)) }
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
        ol #events.panel.list aria-label="Events; the arrow keys move among them" {}
    }
}

fn search_section() -> Markup {
    html! {
        p #summary {}
        p #basis.faint {}
        p #reason {}
        div #search {
            div.columns.uneven {
                section { h3 { "The plan" } ol #plan.panel.list aria-label="The plan; the arrow keys move along it" {} }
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
