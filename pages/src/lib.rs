//! Offline pages that show one decision, or one episode with all its decisions.
//!
//! [`decision_page`] and [`dot`] show a search's graph. [`episode_page`] replays a [`Recording`], which comes from a
//! trial, or from any world that is [`Filmed`].
//!
//! ```
//! use std::sync::Arc;
//! use subgoal_engine::{Limits, Options};
//! use subgoal_graph::{HeuristicScorer, Loading, SceneSearch, read_task};
//! use subgoal_pages::{PAGE_NODES, decision_page};
//!
//! let (skills, scene) = read_task(&["../fixtures/tasks/tray.pddl"], &Loading::default())?;
//! let mut search = SceneSearch::new(skills, &scene, Arc::new(HeuristicScorer), Options::default(), &Loading::default())?;
//! let answer = search.plan(&Limits::default())?.answer;
//! assert!(decision_page("The tray", &search.view(PAGE_NODES), answer.calibrated).contains("lay-cloth"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod dot;
mod film;
mod markup;

use maud::{Markup, PreEscaped, html};
use serde_json::json;
use subgoal_graph::SearchView;
use subgoal_policies::Happening;

pub use dot::dot;
pub use film::{Filmed, Recording};
pub use markup::framed;

/// The nodes of a search that a page can show and a reader take in.
pub const PAGE_NODES: usize = 120;

/// An offline page with the search graph behind one answer. `calibrated` is that answer's.
pub fn decision_page(title: &str, search: &SearchView, calibrated: bool) -> String {
    let meaning = match calibrated {
        true => "The value is the probability of reaching the goal before a failure.",
        false => {
            "The bounds are probabilities, but a value between them rests on a heuristic's score and is none."
        }
    };
    page(title, &html! { p { (meaning) } }, &json!({"searches": [search]}))
}

/// An offline page with a replay of an episode, its timeline, and the graph of each of its searches.
pub fn episode_page(title: &str, recording: &Recording) -> String {
    let Recording { run, searches, film, steps_per_second } = recording;
    let events = run.trace.events.iter().map(|event| {
        let mut fields = json!(event);
        fields["text"] = event.what.to_string().into();
        fields
    });
    let alarms =
        run.trace.events.iter().filter(|event| matches!(event.what, Happening::Alarm { .. })).count();
    let replay = html! {
        p {
            "The episode " span class=(if run.success { "good" } else { "bad" }) { (run.stop) }
            (format!(" after {:.1} s. ", run.trace.steps as f64 / steps_per_second))
            (format!("The first search gave it a probability of {:.2}. ", run.predicted))
            "Replans: " (run.replans) ". Gate alarms: " (alarms) "."
        }
        @if !film.solids.is_empty() {
            div.columns {
                div { h3 { "From above" } svg #above.panel width="100%" height="300" {} }
                div { h3 { "From the front" } svg #front.panel width="100%" height="300" {} }
            }
        }
        div.controls {
            button #play { "Play" }
            input #moment type="range" min="0" value="0" aria-label="control step";
            output #clock {}
        }
        svg #timeline width="100%" {}
        ol #events.panel.scroll {}
        h2 { "The searches" }
        p { label { "Show " select #which {} } " Values and bounds here hold under the risk that the skills state and any that the network learned." }
    };
    let data = json!({
        "searches": searches,
        "events": events.collect::<Vec<_>>(),
        "film": film,
        "steps_per_second": steps_per_second,
    });
    page(title, &replay, &data)
}

fn page(title: &str, top: &Markup, data: &serde_json::Value) -> String {
    let scripts = [include_str!("elements.js"), include_str!("scene.js"), include_str!("search.js")];
    let body = html! {
        (top)
        p #summary {}
        div #graph.panel.scroll {}
        p.faint {
            "Each box is a state with its value, from red (0) to green (1); click one to see it. The thick blue way "
            "is the plan. A dashed box has not been expanded. A dashed stub marks subgoals or states that are not "
            "shown, because the width or this page cut them, or the search never opened them. "
            span #omitted {}
        }
        div.columns {
            div { h3 #state {} div #scene {} }
            div { h3 { "Its subgoals" } div #subgoals.scroll {} }
        }
        // With no `<` in it, no name can end the element.
        script #data type="application/json" { (PreEscaped(data.to_string().replace('<', "\\u003c"))) }
        script {
            (PreEscaped(scripts.concat()))
            @if data.get("film").is_some() { (PreEscaped(include_str!("replay.js"))) }
        }
    };
    framed(title, &body)
}
