"""The page of one decision in headless Chromium, and the DOT export in Graphviz."""

import json
import subprocess
import xml.etree.ElementTree as ET

import pytest
from playwright.sync_api import expect

STACKING = ["fixtures/tasks/stacking.pddl", "fixtures/tasks/stacking-3.json"]

# PDDL names may hold anything but spaces, brackets and semicolons.
ODD = '</script><img/src=x/onerror=boom>"\\n&lt'


@pytest.fixture
def task(tmp_path):
    def write(text):
        (tmp_path / "task.pddl").write_text(text)
        return tmp_path / "task.pddl"

    return write


def two_ways(first, second, more=""):
    return f"""(define (domain ways) (:predicates (begun) (half) (there) (hurt)) (:functions (paces))
      (:action left :precondition (not (begun)) :effect (and (begun) {first}))
      (:action right :precondition (not (begun)) :effect (and (begun) {second}))
      (:action finish :precondition (half) :effect (there)) {more})
    (define (problem ways) (:init (= (paces) 0)) (:goal (there)) (:constraints (always (not (hurt)))))"""


PACE = "(:action pace :precondition (and (begun) (not (half))) :effect (increase (paces) 1))"
ARRIVE = "(:action arrive :precondition (>= (paces) 1e9) :effect (there))"

REASONS = {
    "safer": (
        two_ways("(probabilistic 0.6 (there) 0.4 (hurt))", "(probabilistic 0.9 (there) 0.1 (hurt))"),
        "It is safer: at least 0.900, against at most 0.600 for (left).",
    ),
    "cheaper": (
        two_ways("(there) (increase (total-cost) 5)", "(there) (increase (total-cost) 2)"),
        "It is cheaper: an expected cost of 2.0, against 5.0 for (left), which is as safe.",
    ),
    "fewer steps": (
        two_ways("(probabilistic 0.9 (half) 0.1 (hurt))", "(probabilistic 0.9 (there) 0.1 (hurt))"),
        "It takes fewer steps: 1.0 on average, against 1.9 for (left), which is as safe.",
    ),
    "the only one proved": (
        two_ways("", "(there)", PACE + ARRIVE),
        "It is the only one proved to reach 1.000. (left) may be as safe, but has 0.000 so far.",
    ),
}


@pytest.mark.parametrize("merit", REASONS)
def test_the_choice_has_its_reason_in_a_sentence(report, page, task, merit):
    text, sentence = REASONS[merit]
    report("plan", task(text), "--budget", 200)
    expect(page.locator("#summary b")).to_have_text("(right)")
    expect(page.locator("#reason")).to_have_text(sentence)


def test_a_large_task_starts_from_its_plan_with_whole_names_and_opens_to_every_object(report, page, task):
    things = [f"item{number}_smallitem_from_the_upstairs_bathroom" for number in range(150)]
    text = f"""(define (domain house) (:predicates (lies ?x) (held ?x))
      (:action take :parameters (?x) :precondition (lies ?x) :effect (and (held ?x) (not (lies ?x)))))
    (define (problem house) (:objects {" ".join(things)}) (:init {" ".join(f"(lies {it})" for it in things)})
      (:goal (and (held {things[140]}) (held {things[7]}))))"""
    plan = json.loads(report("plan", task(text), "--json"))["plan"]
    expect(page.locator("#summary")).to_contain_text("The plan reaches the goal in 2 steps.")
    expect(page.locator("#plan b")).to_have_text([f"1. {plan[0]}", f"2. {plan[1]}", "The goal"])
    taken = plan[0][len("(take ") : -1]
    expect(page.locator("#plan li").first.locator(".fact")).to_have_text([f"+(held {taken})", f"−(lies {taken})"])

    expect(page.locator("#objects li")).to_have_count(0)
    page.locator("#scene summary").click()
    page.locator("#objects .more").click()
    assert set(page.locator("#objects .chip").all_inner_texts()) == set(things)
    page.locator("#find").fill("Item149_")
    expect(page.locator("#objects .chip")).to_have_text([things[149]])


def test_an_unfinished_plan_says_so(report, page):
    answer = json.loads(report("plan", STACKING[0], "fixtures/tasks/stacking-7.pddl", "--budget", 3, "--json"))
    assert answer["plan"] and not answer["plan_complete"]
    expect(page.locator("#summary .bad")).to_contain_text("The plan is unfinished")
    expect(page.locator("#plan li").last).to_contain_text("Unfinished")


def test_back_and_forward_show_each_state_under_its_own_name(report, page):
    report("plan", *STACKING)
    page.locator("#scene summary").click()
    page.locator("#explored summary").click()

    def shown():
        return [page.locator(part).inner_text() for part in ("#state", "#subgoals", "#objects")]

    expect(page.locator("#objects li").first).to_be_visible()
    seen = [shown()]
    off_plan = page.locator("#graph .node:not(.planned)").first
    for target in (page.locator("#subgoals .chosen button").first, off_plan, page.locator("#plan button").nth(2)):
        target.click()
        seen.append(shown())
    names = ["The start", "After step 1", f"State {off_plan.get_attribute('data-node')}", "After step 2"]
    assert [state.split(":")[0] for state, *_ in seen] == names
    assert "(holding eggs)" in seen[1][2] and "(holding eggs)" not in seen[0][2]

    for move, expected in [*((page.go_back, it) for it in seen[2::-1]), (page.go_forward, seen[1])]:
        move()
        expect(page.locator("#state")).to_have_text(expected[0])
        assert shown() == expected
    page.reload()
    expect(page.locator("#state")).to_have_text(seen[1][0])


@pytest.mark.parametrize("files", [STACKING, ["fixtures/tasks/boxes.pddl", "fixtures/tasks/boxes.json"]])
def test_every_state_of_the_graph_can_be_shown(report, page, files):
    report("plan", *files, "--export-nodes", 40)
    page.locator("#scene summary").click()
    for node in page.locator("#graph .node").all():
        node.dispatch_event("click")
        expect(page.locator("#graph .selected")).to_have_attribute("data-node", node.get_attribute("data-node"))


def test_the_keyboard_alone_reaches_the_plan_the_outcomes_and_the_graph(report, page):
    def tab_to(selector):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"the Tab key does not reach {selector}")

    report("plan", *STACKING)
    for selector, key, state in [("#plan button", "ArrowDown", 1), ("#subgoals .chosen button", "Enter", 2)]:
        tab_to(selector)
        page.keyboard.press(key)
        expect(page.locator("#state")).to_contain_text(f"After step {state}")
    tab_to("#explored summary")
    page.keyboard.press("Enter")
    tab_to("#graph .selected")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#state")).to_contain_text("After step 1")
    expect(page.locator("[data-node='1']")).to_be_focused()


def test_a_users_boxes_are_drawn_with_the_places_coloured_by_value(report, page, task, tmp_path):
    skills = task("""(define (domain bench) (:predicates (held ?a) (set ?a) (fell)) (:functions (box-0 ?a) (box-2 ?a))
      (:action put :parameters (?a) :control (?x - number) :precondition (and (held ?a) (>= ?x 0) (<= ?x 8))
        :effect (and (not (held ?a)) (set ?a) (assign (box-0 ?a) ?x) (assign (box-2 ?a) (+ ?x 2))
                     (probabilistic 0.05 (fell)) (when (< ?x 4) (probabilistic 0.5 (fell))))))""")
    nodes = [{"id": "bench", "box": [0, 0, 10, 3]}, {"id": "vase", "held": True, "box": [11, 1, 13, 2]}]
    scene = {"graph": {"goal": "(and (set vase) (< (box-0 vase) 9) (< (box-2 vase) 11))", "always": "(not (fell))"}}
    (tmp_path / "scene.json").write_text(json.dumps({**scene, "nodes": nodes, "edges": []}))
    answer = json.loads(report("plan", skills, tmp_path / "scene.json", "--width", 16, "--json"))

    page.get_by_label("Whole scene").check()
    assert set(page.locator("#boxes .name").all_text_contents()) == {"bench", "vase"}
    bench = page.locator("#boxes rect.box").first
    left, width = (float(bench.get_attribute(name)) for name in ("x", "width"))
    places = {}
    for place in page.locator("#boxes circle.place").all():
        places[10 * (float(place.get_attribute("cx")) - left) / width - 1] = place.get_attribute("fill")
    drawn = sorted(float(it["subgoal"][:-1].split()[-1]) for it in answer["candidates"])
    assert len(drawn) > 2 and sorted(places) == pytest.approx(drawn, abs=1e-6)
    colours = {(x > 4 - 1e-10, colour) for x, colour in places.items()}
    assert colours == {(True, "rgb(253 231 37)"), (False, "rgb(68 1 84)")}
    expect(page.locator("#boxes .place.chosen")).to_have_attribute("fill", "rgb(253 231 37)")


def test_names_stay_text(report, page, task, tmp_path):
    text = f"""(define (domain odd) (:predicates (near ?x ?y) (got ?x)) (:action get :parameters (?x) :effect (got ?x)))
    (define (problem odd) (:objects {ODD} b) (:init (near {ODD} b)) (:goal (got {ODD})))"""
    report("plan", task(text), "--export-dot", tmp_path / "a.dot")
    page.locator("#scene summary").click()
    expect(page.locator("#summary b")).to_have_text(f"(get {ODD})")
    expect(page.locator("#objects")).to_contain_text(f"(near {ODD} b)")
    expect(page.locator("img")).to_have_count(0)
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "a.dot"], check=True, capture_output=True).stdout
    assert f"(get {ODD})" in [element.text for element in ET.fromstring(drawn).iter()]


def test_a_plan_with_hidden_facts_shows_what_follows_each_observation(report, page):
    report("plan", "fixtures/tasks/drawer-search.pddl", "fixtures/tasks/drawer-search-3.json", "--budget", "2000")
    first = page.locator("#tree tr").nth(1)
    expect(first).to_contain_text("1. (pull top)")
    expect(first).to_contain_text("50.0% sensed no +(open top) → branch")
    page.get_by_text("Every object and fact in this state").click()
    expect(page.locator("#objects")).to_contain_text("(stuck middle) 40.0%")


def test_a_long_plan_among_many_objects_makes_a_small_page_with_every_state(report, page, task, tmp_path):
    things = [f"o{it}" for it in range(400)]
    domain = """(define (domain wiping) (:predicates (dirty ?x) (clean ?x))
      (:action wipe :parameters (?x) :precondition (dirty ?x) :effect (and (not (dirty ?x)) (clean ?x))))"""
    init = " ".join(f"(dirty {it})" for it in things)
    problem = f"(define (problem all) (:objects {' '.join(things)}) (:init {init}) (:goal (forall (?x) (clean ?x))))"
    report("plan", task(domain + problem), "--width", "400", "--export-json", tmp_path / "search.json")
    assert (tmp_path / "report.html").stat().st_size < 2e6
    whole = [sorted(node["state"]) for node in json.loads((tmp_path / "search.json").read_text())["nodes"]]
    assert page.evaluate("data.searches[0].nodes.map((node) => node.state.toSorted())") == whole
    page.locator("#plan button").nth(300).click()
    expect(page.locator("#subgoals")).to_contain_text("more subgoals were never opened")
