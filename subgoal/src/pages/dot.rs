use subgoal_engine::Status;
use subgoal_graph::SearchView;

/// The facts that a node's label lists.
const MOST_FACTS: usize = 16;

const CHOSEN: &str = r##", color="#0072b2", penwidth=2.5"##;

/// A quoted label of left-aligned lines. Graphviz expands both escapes and entities in one.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let escape = |line: String| {
        line.replace('\\', r"\\").replace('"', r#"\""#).replace('&', "&amp;").replace(char::is_control, " ")
    };
    format!("\"{}\"", lines.into_iter().map(|line| escape(line) + r"\l").collect::<String>())
}

/// The search in Graphviz's DOT language: a box for each state and an oval for each subgoal that has outcomes.
/// The plan is blue, and what was cut is dashed.
pub fn dot(search: &SearchView) -> String {
    let mut lines =
        vec!["digraph search {".to_owned(), "rankdir=LR; node [shape=box, fontsize=10];".to_owned()];
    for (number, node) in search.graph.nodes.iter().enumerate() {
        let head = match node.status {
            Status::Open => format!("{:.4} ({:.4} to {:.4})", node.value, node.lower, node.upper),
            Status::Goal => "goal".to_owned(),
            Status::Failed => "failed".to_owned(),
            Status::DeadEnd => "dead end".to_owned(),
        };
        // A number is listed where it differs from the root's, and ahead of the facts, as it is what tells draws apart.
        let numbers = search.numbers.get(number).into_iter().flatten();
        let moved =
            numbers.filter(|&(term, value)| number == 0 || search.numbers[0].get(term) != Some(value));
        let mut facts: Vec<String> = moved.map(|(term, value)| format!("{term} = {value}")).collect();
        facts.extend(node.state.iter().flatten().map(ToString::to_string));
        let more = (facts.len() > MOST_FACTS).then(|| format!("and {} more", facts.len() - MOST_FACTS));
        let text = [head].into_iter().chain(facts.into_iter().take(MOST_FACTS)).chain(more);
        lines.push(format!("n{number} [label={}{}];", label(text), if node.on_plan { CHOSEN } else { "" }));

        let mut cut = |from: &str, text: &str| {
            lines.push(format!(
                "{from}cut [label=\"{text}\", shape=plain]; {from} -> {from}cut [style=dashed];"
            ));
        };
        if node.cut {
            cut(&format!("n{number}"), "subgoals cut by the width");
        } else if node.subgoals.iter().any(|subgoal| subgoal.outcomes.is_empty()) {
            cut(&format!("n{number}"), "subgoals not opened");
        }
        for (index, subgoal) in node.subgoals.iter().enumerate() {
            if subgoal.outcomes.iter().any(|outcome| outcome.node.is_none()) {
                cut(&format!("n{number}s{index}"), "states not shown");
            }
        }
        for (index, subgoal) in node.subgoals.iter().enumerate().filter(|it| !it.1.outcomes.is_empty()) {
            let (name, about) = (format!("n{number}s{index}"), &subgoal.candidate);
            let style = if subgoal.chosen { CHOSEN } else { "" };
            let text = label([about.subgoal.clone(), format!("{:.4}, {} visits", about.value, about.visits)]);
            lines.push(format!(
                "{name} [label={text}, shape=oval{style}]; n{number} -> {name} [label=\"\"{style}];"
            ));
            for outcome in &subgoal.outcomes {
                let style = if outcome.node == Some(number + 1) { style } else { "" };
                let edge = |to| format!("{name} -> n{to} [label=\"{:.3}\"{style}];", outcome.probability);
                lines.extend(outcome.node.map(edge));
            }
        }
    }
    lines.join("\n  ") + "\n}\n"
}
