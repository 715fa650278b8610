//! Studies, profiles and exports, as a researcher drives them.

mod common;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use common::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A bet that is won 6 times in 10 whichever way it is placed.
const BET: &str = "(define (domain bet) (:predicates (ready) (won))
    (:action red :precondition (ready) :effect (and (not (ready)) (probabilistic 0.6 (won))))
    (:action black :precondition (ready) :effect (and (not (ready)) (probabilistic 0.6 (won)))))
    (define (problem once) (:init (ready)) (:goal (won)))";

const SPEC: &str = r#"episodes = 50
widths = [1, 2, "auto"]
[[tasks]]
files = ["bet.pddl"]
"#;

fn folder_with(spec: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("bet.pddl"), BET).unwrap();
    fs::write(folder.path().join("spec.toml"), spec).unwrap();
    folder
}

/// Runs the study into `out`, and returns what it said on standard error.
fn study(folder: &TempDir, out: &str) -> String {
    let output = run_in(&format!("study TMP/spec.toml --out TMP/{out}"), folder.path());
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// The rows of a table, less the columns that hold times.
fn rows(folder: &TempDir, file: &str) -> Vec<BTreeMap<String, String>> {
    let mut table = csv::Reader::from_path(folder.path().join(file)).unwrap();
    let timeless = |mut row: BTreeMap<String, String>| {
        row.retain(|column, _| !column.contains("latency") && !column.contains("seconds"));
        row
    };
    table.deserialize().map(Result::unwrap).map(timeless).collect()
}

fn stored(folder: &Path) -> Vec<std::path::PathBuf> {
    let files = fs::read_dir(folder.join("cells")).into_iter().flatten().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect()
}

#[test]
fn all_variants_meet_the_same_luck_and_each_seed_its_own() {
    let variants = r#"variants = [{ name = "engine" }, { name = "mean", search = "mean-backups" },
        { name = "greedy", search = "greedy" }, { name = "prior", search = "prior" }]"#;
    let folder = folder_with(&format!("seeds = [1, 2]\n{variants}\n{SPEC}"));
    study(&folder, "out");
    let episodes = rows(&folder, "out/episodes.csv");
    let cells: Vec<String> =
        episodes.chunks(50).map(|cell| cell.iter().map(|row| &*row["success"]).collect()).collect();
    assert_eq!(cells.len(), 2 * (3 + 3 + 1 + 1));
    assert!(cells.chunks(2).all(|seeds| seeds == &cells[..2]) && cells[0] != cells[1]);

    let first = &rows(&folder, "out/results.csv")[0];
    assert_eq!(first["successes"], cells[0].matches('1').count().to_string());
    let number = |column: &str| first[column].parse::<f64>().unwrap();
    assert!(first["width"] == "1" && number("wilson_low") < 0.6 && 0.6 < number("wilson_high"));
    let page = fs::read_to_string(folder.path().join("out/report.html")).unwrap();
    assert!(page.contains("within noise") && page.contains("<svg") && !page.contains("<script"));
    let about: Value =
        serde_json::from_slice(&fs::read(folder.path().join("out/study.json")).unwrap()).unwrap();
    assert_eq!(
        (&about["seeds"], &about["machines"][0]["release"]),
        (&json!([1, 2]), &json!(env!("CARGO_PKG_VERSION")))
    );
}

#[test]
fn a_temperature_draws_anew_in_each_episode() {
    let folder =
        folder_with(&format!("{SPEC}[[variants]]\nname = \"hot\"\nwidths = [1]\ntemperature = 1000"));
    fs::write(folder.path().join("bet.pddl"), BET.replacen("0.6", "1", 1).replace("0.6", "0.001")).unwrap();
    study(&folder, "out");
    assert!((12..38).contains(&rows(&folder, "out/results.csv")[0]["successes"].parse().unwrap()));
}

#[test]
fn a_study_killed_midway_and_resumed_gives_the_outcomes_of_one_run_whole() {
    let folder = folder_with(
        r#"episodes = 6
        seeds = [2]
        widths = [1, 2, 3, 4, 5, 6]
        budgets = [16]
        tasks = [{ world = "plug-insertion", disturb = true }]
        variants = [{ name = "engine" }, { name = "mean", search = "mean-backups" }]"#,
    );
    let mut doomed = start("study TMP/spec.toml --out TMP/killed --threads 1", folder.path());
    while stored(&folder.path().join("killed")).is_empty() {
        assert!(doomed.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    doomed.kill().unwrap();
    doomed.wait().unwrap();
    let kept = stored(&folder.path().join("killed")).len();
    assert!(kept < 12 && study(&folder, "killed").contains(&format!("{kept} of 12 cells are stored")));
    study(&folder, "whole");
    assert_eq!(rows(&folder, "killed/episodes.csv"), rows(&folder, "whole/episodes.csv"));
}

#[test]
fn a_changed_spec_or_task_reuses_only_the_cells_that_it_leaves_alone() {
    let folder = folder_with(SPEC);
    study(&folder, "out");
    let changes = [
        (
            "spec.toml",
            format!("\u{feff}title = \"é\"\r\n{}name = \"renamed\"", SPEC.replace('\n', "\r\n")),
            "3 of 3",
        ),
        ("spec.toml", SPEC.replace("2, ", "3, "), "2 of 3"),
        ("spec.toml", SPEC.replace("50", "51"), "0 of 3"),
        ("spec.toml", format!("budgets = [9]\n{SPEC}"), "0 of 3"),
        ("spec.toml", format!("{SPEC}max_steps = 7"), "0 of 3"),
        ("spec.toml", format!("{SPEC}[[variants]]\nname = \"search\"\nbatch = 2"), "0 of 3"),
        ("spec.toml", SPEC.to_owned(), "3 of 3"),
        ("bet.pddl", BET.replace("0.6", "1"), "0 of 3"),
    ];
    for (file, text, reused) in changes {
        fs::write(folder.path().join(file), &text).unwrap();
        assert!(study(&folder, "out").contains(reused), "{text}");
    }
    assert!(rows(&folder, "out/results.csv").iter().all(|row| row["successes"] == "50"));
}

#[test]
fn cells_run_alone_add_up_to_the_study_and_a_damaged_one_is_refused_by_name() {
    let folder = folder_with(SPEC);
    let run = |flags: &str| run_in(&format!("study TMP/spec.toml --out TMP/out {flags}"), folder.path());
    assert!(run("--cell 1").status.success() && run("--cell 3").status.code() == Some(2));
    let list = String::from_utf8(run("--list").stdout).unwrap();
    assert_eq!(
        list.lines().map(|line| line.split('\t').nth(1).unwrap()).collect::<Vec<_>>(),
        ["to run", "stored", "to run"]
    );
    let cell = stored(&folder.path().join("out")).remove(0);
    assert!(study(&folder, "out").contains("1 of 3"));

    let whole = fs::read_to_string(&cell).unwrap();
    let cases = [
        (whole[..99].to_owned(), "delete the file"),
        (whole.replace("\"version\":1", "\"version\":2"), "version 2"),
        (whole.replace("\"width\":2", "\"width\":1"), "not the cell"),
    ];
    for (text, cause) in cases {
        fs::write(&cell, text).unwrap();
        let output = run("--list");
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && said.contains(cell.to_str().unwrap()) && said.contains(cause)
        );
    }
}

#[test]
fn a_slip_in_a_spec_is_named_and_nothing_is_written() {
    let cases = [
        (SPEC.replace("widths", "widhts"), "spec.toml:2: unknown field `widhts`"),
        (format!("{SPEC}modle = \"m\""), "spec.toml:5: unknown field `modle`"),
        (
            format!("{SPEC}[[variants]]\nname = \"a\"\npropose = \"priors\""),
            "spec.toml:7: unknown variant `priors`",
        ),
        (SPEC.replace("[1,", "[0,"), "`0` is no width"),
        (SPEC.replace("[1,", "[2,"), "`widths` has `2` twice"),
        (SPEC.replace("= 50", "= 0"), "spec.toml:1: "),
        (SPEC.replace("= 50", "= 5000000"), "past the limit of 10000000 episodes"),
        (format!("deadlines = [-1]\n{SPEC}"), "`deadlines` has -1"),
        (format!("{SPEC}split = \"unseen\""), "`split`, which goes only with a `world`"),
        (format!("{SPEC}world = \"plug-insertion\""), "either `world` or `files`"),
        (
            format!("{SPEC}[[variants]]\nname = \"a\"\ngate = false"),
            "sets `gate`, but the task `bet` is no world",
        ),
        (SPEC.replace("bet.pddl", "lost.pddl"), "lost.pddl"),
    ];
    for (spec, message) in cases {
        let folder = folder_with(&spec);
        let output = run_in("study TMP/spec.toml --out TMP/out", folder.path());
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{message}: {output:?}");
        assert!(output.status.code() == Some(2) && !folder.path().join("out").exists());
    }
}

#[test]
fn names_stay_text_in_tables_and_pages() {
    let folder =
        folder_with(&format!("{SPEC}name = '=1+1, \"<script>\"'\n[[variants]]\nname = '@<img src=x>'"));
    study(&folder, "out");
    let row = &rows(&folder, "out/results.csv")[0];
    assert_eq!([&row["task"], &row["variant"]], ["'=1+1, \"<script>\"", "'@<img src=x>"]);
    for file in ["out/report.html", "out/success.svg"] {
        let page = fs::read_to_string(folder.path().join(file)).unwrap();
        assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img") && !page.contains("<script"));
    }
}

#[test]
fn a_profile_has_a_row_for_each_width_and_batch() {
    let scratch = tempfile::tempdir().unwrap();
    let flags = "--widths 1,3 --batches 1,8 --budget 40 --repeats 4 --plot TMP/plot.svg --json";
    let profile = parsed(run_in(&format!("profile stacking.pddl stacking-7.pddl {flags}"), scratch.path()));
    let rows = profile["rows"].as_array().unwrap();
    let settings: Vec<_> =
        rows.iter().map(|row| json!([row["width"], row["batch"], row["repeats"]])).collect();
    assert_eq!(json!(settings), json!([[1, 1, 4], [3, 1, 4], [1, 8, 4], [3, 8, 4]]));
    for row in rows {
        let number = |field: &str| row[field].as_f64().unwrap();
        assert!(
            0.0 < number("seconds") && number("seconds") <= number("p95") && number("p95") <= number("p99")
        );
        assert!(number("width") / 2.0 < number("kept") && number("kept") <= number("width"));
    }
    // Each repeat starts with an empty graph, so it spends the whole budget again.
    assert_eq!(rows[3]["expansions"], 40);
    assert!(fs::read_to_string(scratch.path().join("plot.svg")).unwrap().contains("batch B"));

    let world = parsed(run_in("profile drawer-packing --widths auto --repeats 3 --json", scratch.path()));
    assert!(
        world["rows"][0]["width"] == "auto" && world["rows"][0]["phases"]["features"].as_f64() > Some(0.0)
    );
}

#[test]
fn an_export_follows_the_answer_and_marks_what_it_cuts() {
    let scratch = tempfile::tempdir().unwrap();
    let read = |file: &str| fs::read_to_string(scratch.path().join(file)).unwrap();
    let export = |flags: &str| {
        let files = "--export-json TMP/graph.json --export-dot TMP/graph.dot";
        let answer = parsed(run_in(&format!("plan tray.pddl {files} {flags} --json"), scratch.path()));
        (answer, serde_json::from_str::<Value>(&read("graph.json")).unwrap())
    };
    let (answer, graph) = export("--export-nodes 8");
    let nodes = graph["nodes"].as_array().unwrap();
    let subgoals = || nodes.iter().flat_map(|node| node["subgoals"].as_array().unwrap());
    let chosen: Vec<_> = subgoals().filter(|it| it["chosen"] == true).map(|it| &it["subgoal"]).collect();
    assert_eq!((json!(chosen), &nodes[0]["lower"]), (answer["plan"].clone(), &answer["lower"]));
    assert_eq!((nodes.len(), json!(8 + graph["omitted"].as_u64().unwrap())), (8, answer["nodes"].clone()));
    assert!(nodes[5]["status"] == "goal" && nodes[5]["on_plan"] == true && nodes[6]["on_plan"] == false);
    for outcomes in subgoals().map(|it| it["outcomes"].as_array().unwrap()).filter(|it| !it.is_empty()) {
        assert!(
            (outcomes.iter().map(|it| it["probability"].as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9
        );
    }
    assert!(read("graph.dot").contains("states not shown"));

    let (_, narrow) = export("--width 1");
    assert!(narrow["nodes"][0]["cut"] == true && narrow["omitted"] == 0);
    assert!(
        read("graph.dot").contains("cut by the width") && !read("graph.dot").contains("states not shown")
    );
    let folder = folder_with("");
    assert_eq!(run_in("plan TMP/bet.pddl --report TMP/bet.pddl", folder.path()).status.code(), Some(2));
}

#[test]
fn recording_an_episode_does_not_change_it() {
    let scratch = tempfile::tempdir().unwrap();
    let [plain, recorded] = ["", " --report TMP/page.html"].map(|flag| {
        let report =
            parsed(run_in(&format!("run plug-insertion --disturb --seed 2 --json{flag}"), scratch.path()));
        report["runs"][0]["events"].clone()
    });
    assert!(plain == recorded && scratch.path().join("page.html").exists());
}

#[test]
fn a_study_sweeps_the_draws_and_the_delay() {
    let folder = folder_with(
        r#"episodes = 3
        budgets = [16]
        tasks = [{ world = "plug-insertion", faithfulness = true }]
        variants = [{ name = "first" }, { name = "v", verify = "contrastive", draws = [1, 4] }, { name = "late", delay = [8] }]"#,
    );
    study(&folder, "out");
    let episodes = rows(&folder, "out/episodes.csv");
    let total = |variant: &str, column: &str| -> usize {
        episodes
            .iter()
            .filter(|row| row["variant"] == variant)
            .map(|row| row[column].parse::<usize>().unwrap())
            .sum()
    };
    assert_eq!(total("v, N=1", "control_steps"), total("first", "control_steps"));
    assert!(total("v, N=1", "overruled") == 0 && total("v, N=4", "overruled") > 0);
    assert!(
        total("late, D=8", "control_steps") > total("first", "control_steps")
            && total("first", "plan_right") > 0
    );
    let report = fs::read_to_string(folder.path().join("out/report.html")).unwrap();
    assert!(report.contains("Success against N") && report.contains("Success against D"));
}

#[test]
fn a_setting_that_would_do_nothing_is_refused() {
    for (flags, cause) in
        [("--draws 4", "needs `verify`"), ("--judge swiss", "needs `lm`"), ("--delay 17", "up to 16")]
    {
        let output = run_in(&format!("run plug-insertion {flags}"), Path::new(""));
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn processes_play_the_same_cells_as_threads() {
    let folder = folder_with(SPEC);
    study(&folder, "threads");
    study(&folder, "processes --processes 2");
    assert_eq!(rows(&folder, "processes/episodes.csv"), rows(&folder, "threads/episodes.csv"));
}

#[test]
fn many_scenes_get_a_line_each_and_a_bad_one_loses_no_other() {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("bad.pddl"), "(define (problem p) (:domain stacking) (:goal (flying)))")
        .unwrap();
    let command = "plan-many stacking-3.json TMP/bad.pddl stacking-7.pddl TMP/none.json --domain stacking.pddl --budget 300 --json";
    let output = run_in(command, scratch.path());
    let lines: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    assert!(output.status.code() == Some(2) && lines[1]["error"].as_str().unwrap().contains("flying"));
    assert!(lines[3]["error"].as_str().unwrap().contains("none.json"));
    for line in [&lines[0], &lines[2]] {
        let file = line["file"].as_str().unwrap();
        let alone = parsed(run_in(&format!("plan stacking.pddl {file} --budget 300 --json"), scratch.path()));
        assert_eq!([&line["plan"], &line["value"]], [&alone["plan"], &alone["value"]]);
    }
    assert_eq!(run_in("plan-many stacking-3.json", scratch.path()).status.code(), Some(2));
}

#[test]
fn a_profile_sweeps_the_number_of_searches() {
    let scratch = tempfile::tempdir().unwrap();
    let command = "profile stacking.pddl stacking-7.pddl --widths 2 --budget 20 --repeats 2 --json --plot TMP/p.svg --searches";
    let profile = parsed(run_in(&format!("{command} 1,5"), scratch.path()));
    let rows = profile["rows"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|it| [&it["searches"], &it["expansions"]])),
        [[1, 20], [5, 20]]
    );
    assert!(fs::read_to_string(scratch.path().join("p.svg")).unwrap().contains("searches at once"));
    assert_eq!(run_in(&format!("{command} 0"), scratch.path()).status.code(), Some(2));
}

#[test]
#[cfg(not(feature = "metal"))]
fn a_study_never_falls_back_from_its_device() {
    let folder = folder_with(&format!("device = \"metal\"\n{SPEC}"));
    let output = run_in("study TMP/spec.toml --out TMP/out", folder.path());
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("`metal` feature"));
}
