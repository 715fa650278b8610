"""What the pages say is what the command says."""

import csv
import json
import re

import pytest
from playwright.sync_api import expect

TRAY = "fixtures/tasks/tray.pddl"
KEY = ["fixtures/tasks/drawer-search.pddl", "fixtures/tasks/drawer-search-3.json"]
NUMBER = r"(?<![\w.-])\d+(?:\.\d+)?"

LEAP = """(define (domain leap) (:predicates (up) (down) (there) (hurt) (logged) (dusty))
  (:action warm-up :precondition (down) :effect (and (up) (not (down)) (logged)))
  (:action jump :precondition (up) :effect (probabilistic 0.2 (there) 0.3 (and (down) (not (up))) 0.5 (hurt)))
  (:action dust :precondition (there) :effect (not (dusty))))
(define (problem leap) (:init (down) (dusty)) (:goal (there)) (:constraints (always (not (hurt)))))"""


def figures(locator):
    return [float(it) for it in re.findall(NUMBER, locator.inner_text())]


def percent(share):
    return 0.1 if 0 < share < 0.001 else 100 * share


@pytest.mark.parametrize(
    "arguments",
    [
        [TRAY],
        [TRAY, "--at-least", 0.7],
        [TRAY, "--at-least", 0.99],
        [*KEY, "--budget", 2000],
        ["fixtures/tasks/washing-up.pddl", "--budget", 5],
        ["fixtures/tasks/boxes.pddl", "fixtures/tasks/boxes.json", "--budget", 100],
    ],
)
def test_every_figure_of_a_decision_is_the_commands(report, page, tmp_path, arguments):
    answer = json.loads(report("plan", *arguments, "--json", "--export-json", tmp_path / "graph.json"))
    nodes = json.loads((tmp_path / "graph.json").read_text())["nodes"]
    page.locator("#summary b").evaluate("it => it.remove()")
    stated = [answer[key] for key in ("value", "lower", "upper", "cost") if key in answer]
    assert figures(page.locator("#summary")) == pytest.approx([*stated, len(answer["plan"])], abs=6e-4)
    assert ("P(goal)" in page.locator("#summary").inner_text()) == answer["calibrated"]
    assert figures(page.locator("#state")) == pytest.approx(stated[:3], abs=6e-4)
    risks = [figures(it)[0] for it in page.locator("#plan .risk").all()]
    assert risks == pytest.approx([percent(it["risk"]) for it in answer["steps"] if it["risk"]], abs=0.06)

    for number, node in enumerate(it for it in nodes if it.get("reason")):
        page.locator("#plan button").nth(number).click()
        own = [node[key] for key in ("value", "lower", "upper")]
        assert figures(page.locator("#state"))[-3:] == pytest.approx(own, abs=6e-4)
        page.locator("#subgoals .more").evaluate_all("all => all.forEach(it => { it.click(); it.click(); })")
        subgoals = {it["subgoal"]: it for it in node["subgoals"]}
        candidates = {it["subgoal"]: it for it in answer["candidates"] if number == 0}
        rows = page.locator("#subgoals tr:has(td)").evaluate_all(
            """rows => rows.map(({cells: [name, value, last]}) =>
              [name.title, name.lastChild.textContent, value.innerText, last.querySelector('.outcomes')?.innerText])"""
        )
        assert candidates.keys() <= {row[0] for row in rows}
        for name, about, values, outcomes in rows:
            truth, listed = candidates.get(name, subgoals[name]), subgoals[name]["outcomes"]
            survival = [1 - sum(it["probability"] for it in listed if it["status"] == "failed")] if listed else []
            expected = [*survival, *(truth[key] for key in ("visits", "prior", "value", "lower", "upper"))]
            assert [float(it) for it in re.findall(NUMBER, f"{about} {values}")] == pytest.approx(expected, abs=6e-4)
            shares = sorted((percent(it["probability"]) for it in listed), reverse=True)
            assert [float(it) for it in re.findall(r"([\d.]+)%", outcomes or "")] == pytest.approx(shares, abs=0.06)
        if number == 3:
            break
    shown = [figures(it)[0] for it in page.locator("#tree small").all()]
    told = [percent(it["probability"]) for step in answer.get("tree", [])[:12] for it in step["outcomes"]]
    assert shown == pytest.approx(told, abs=0.06)


def test_a_probability_that_was_asked_for_is_shown_or_said_to_be_missed(report, page):
    report("plan", TRAY, "--at-least", 0.7)
    expect(page.locator("#summary")).to_contain_text("P(goal) 0.779")
    expect(page.locator("#summary .bad")).to_have_count(0)
    report("plan", TRAY, "--at-least", 0.99)
    expect(page.locator("#summary .bad")).to_contain_text("No policy was found with the probability asked for")


def test_a_search_has_one_probability_in_a_replays_header_events_and_panel(report, page):
    run = json.loads(report("run", "tote-packing", "--split", "unseen", "--disturb", "--seed", 4, "--json"))["runs"][0]
    assert figures(page.locator("#outlook"))[:2] == pytest.approx([run["predicted"], run["replans"]], abs=6e-4)
    expect(page.locator("#summary")).to_contain_text(f"P(goal) {run['predicted']:.3f}. ")
    expect(page.locator("#basis")).to_contain_text("the model's own")
    expect(page.locator("#state")).to_have_text("The start")
    for number, event in enumerate(it for it in run["events"] if it["event"] == "planned"):
        page.locator("#which").select_option(index=number)
        expect(page.locator("#summary")).to_contain_text(f" {event['value']:.3f}")


def test_a_replays_later_state_has_things_where_they_then_are(report, page):
    def place_of(name):
        box = page.locator("#boxes svg").first.locator(".box", has_text=re.compile(f"^{name}$"))
        drawer = page.locator("#boxes svg").first.locator(".box", has_text=re.compile("^drawer$"))
        own, around = box.bounding_box(), drawer.bounding_box()
        return all(0 < own[at] - around[at] < around[size] for at, size in [("x", "width"), ("y", "height")])

    run = json.loads(report("run", "drawer-packing", "--json"))["runs"][0]
    assert run["success"] and run["replans"] == 0
    plan = run["events"][0]["plan"]
    step, can = next((place + 1, it.split()[1].strip(")")) for place, it in enumerate(plan) if it.startswith("(put-in"))
    assert not place_of(can)
    page.locator("#plan button").nth(step).click()
    expect(page.locator("#boxes .caption")).to_contain_text("as the robot then saw them")
    assert place_of(can)


def test_a_state_that_was_only_imagined_says_which_boxes_have_not_been_moved(report, page, tmp_path):
    (tmp_path / "d.pddl").write_text(
        "(define (domain d) (:predicates (gone ?x)) (:action take :parameters (?x) :effect (gone ?x)))"
    )
    nodes = [{"id": "Cup", "box": [0, 0, 1, 1]}, {"id": "jug", "box": [2, 0, 3, 1]}]
    (tmp_path / "s.json").write_text(json.dumps({"graph": {"goal": "(gone Cup)"}, "nodes": nodes}))
    report("plan", tmp_path / "d.pddl", tmp_path / "s.json")
    page.locator("#plan button").last.click()
    expect(page.locator("#boxes .caption")).to_contain_text("the dashed ones are where they were")
    expect(page.locator("#boxes .stale")).to_have_text(["Cup"])


def test_a_step_lists_the_changes_that_the_plan_counts_on_and_its_risk(report, page, tmp_path):
    (tmp_path / "task.pddl").write_text(LEAP)
    report("plan", tmp_path / "task.pddl")
    step = page.locator("#plan li").nth(1)
    expect(step.locator(".fact")).to_have_text(["+(there)"])
    expect(step.locator(".risk")).to_have_text("Risk 50.0%: the rule (not (hurt)) is broken")


def test_every_fact_is_listed_though_nothing_reads_it(report, page, tmp_path):
    (tmp_path / "task.pddl").write_text(LEAP)
    report("plan", tmp_path / "task.pddl")
    page.locator("#scene summary").click()
    page.locator("#plan button").last.click()
    assert set(page.locator("#objects span.fact").all_inner_texts()) == {"(up)", "(there)", "(logged)", "(dusty)"}


def test_many_outcomes_come_likeliest_first_with_their_failures_and_a_way_to_the_rest(report, page, tmp_path):
    chances = " ".join(f"(probabilistic 0.8 (lit{it}))" for it in range(4))
    lit = " ".join(f"(lit{it})" for it in range(4))
    (tmp_path / "task.pddl").write_text(f"""(define (domain d) (:predicates {lit} (fire))
      (:action strike :effect (and {chances} (probabilistic 0.01 (fire)))))
    (define (problem p) (:goal (and {lit})) (:constraints (always (not (fire)))))""")
    report("plan", tmp_path / "task.pddl", "--export-nodes", 4)
    row = page.locator("#subgoals .chosen")
    expect(row.locator(".outcomes small").first).to_have_text("40.6% goal")
    expect(row.locator(".sum").last).to_have_text("1.0% failed in all")
    row.locator(".more").click()
    expect(row.locator(".outcomes small")).to_have_count(32)


def test_an_outcome_that_is_off_the_page_still_says_that_it_fails(report, page):
    report("plan", TRAY, "--export-nodes", 1)
    page.locator("#plan button").nth(1).click()
    expect(page.locator("#subgoals tr", has_text="(carry-by-hand bowl)")).to_contain_text("8.0% failed")


def test_no_plan_comes_with_its_cause(report, page, tmp_path):
    (tmp_path / "task.pddl").write_text(LEAP.replace("(:init (down)", "(:init"))
    answer = json.loads(report("plan", tmp_path / "task.pddl", "--json"))
    assert answer["cause"].startswith("(there) is out of reach: (jump) needs (up)")
    expect(page.locator("#summary .bad")).to_have_text(f"There is no way to the goal: {answer['cause']}.")


def test_a_lost_replay_says_why_and_its_last_bar_is_not_green(report, page):
    flags = ["--split", "unseen", "--disturb", "--delay", 12, "--json"]
    events = json.loads(report("run", "conveyor-picking", *flags))["runs"][0]["events"]
    last = events[-1]
    expect(page.locator("#ending .bad")).to_have_text(f"failed during {last['subgoal']}: {last['cause']}")
    expect(page.locator("#timeline .try").last).to_have_class("try lost")
    expect(page.locator("#timeline .disturbed")).to_have_count(sum(it["event"] == "disturbed" for it in events))


def test_baselines_stand_apart_and_in_the_findings_and_the_causes_are_counted(subgoal, page, tmp_path):
    (tmp_path / "spec.toml").write_text("""
        episodes = 20
        widths = [1]
        tasks = [{ world = "tote-packing", split = "unseen" }]
        variants = [{ name = "narrow" }, { name = "greedy", search = "greedy" }, { name = "rule", search = "rule" }]""")
    subgoal("study", tmp_path / "spec.toml", "--out", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    with open(tmp_path / "results.csv") as file:
        rows = list(csv.DictReader(file))
    assert [row["width"] for row in rows] == ["1", "", ""]
    narrow, greedy, rule = wins = [int(row["successes"]) for row in rows]
    assert min(greedy, rule) > narrow
    for name, own in [("greedy", greedy), ("rule", rule)]:
        expect(page.locator("li", has_text=f"{name}, a baseline")).to_contain_text(
            f"{5 * own:.1f}%, which is more than"
        )
    for summary in page.locator("summary").all():
        summary.click()
    expect(page.locator(".baselines").first.locator("td:first-child")).to_have_text(["greedy", "rule"])
    expect(page.locator("details table:has-text('K=1'):not(.causes)").first).not_to_contain_text("greedy")
    lost = [sum(map(int, page.locator(f".causes td:nth-child({it})").all_inner_texts())) for it in (2, 3, 4)]
    assert lost == [20 - it for it in wins]
