"""Opens the pages in headless Chromium, and the DOT export in Graphviz. $SUBGOAL is the binary."""

import os
import shutil
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]

# PDDL names may hold anything but spaces, brackets and semicolons.
ODD = '</script><img/src=x/onerror=boom>"\\n&lt'
ODD_TASK = f"""(define (domain odd) (:predicates (near ?x ?y) (got ?x))
  (:action get :parameters (?x) :effect (got ?x)))
(define (problem odd) (:objects {ODD} b) (:init (near {ODD} b)) (:goal (got {ODD})))"""


def subgoal(*arguments):
    subprocess.run([os.environ["SUBGOAL"], *map(str, arguments)], check=True, cwd=ROOT, capture_output=True)


@pytest.fixture
def page():
    """A page that must log no error and fetch nothing."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
        yield page
        assert faults == []


def test_a_click_on_a_node_shows_its_scene_and_subgoals(page, tmp_path):
    subgoal("plan", "fixtures/tasks/stacking.pddl", "fixtures/tasks/stacking-3.json", "--report", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator("#subgoals .chosen")).to_contain_text("(pick eggs books)")
    page.locator("[data-node='1']").click()
    expect(page.locator("#state")).to_contain_text("State 1")
    expect(page.locator("#scene")).to_contain_text("New since the start: (clear books) (holding eggs)")
    expect(page.locator("#subgoals .chosen")).to_contain_text("(place eggs")
    page.locator("#subgoals .chosen button").first.click()
    expect(page.locator("#graph .selected")).to_have_attribute("data-node", "2")
    for node in page.locator("#graph .node").all():
        node.dispatch_event("click")


@pytest.mark.parametrize("world", ["plug-insertion", "drawer-packing"])
def test_the_replay_moves(page, tmp_path, world):
    subgoal("run", world, "--disturb", "--seed", 2, "--report", tmp_path / "a.html")
    page.goto((tmp_path / "a.html").as_uri())
    start = page.locator("#above").inner_html()
    page.locator("#moment").fill("90")
    expect(page.locator("#clock")).to_contain_text("3.0 s of")
    assert page.locator("#above").inner_html() != start
    page.locator("#play").click()
    expect(page.locator("#clock")).not_to_contain_text("3.0 s of")
    page.locator("#play").click()
    page.locator("#events li").first.click()
    assert page.locator("#above").inner_html() == start
    page.locator("#timeline").click()
    assert page.locator("#above").inner_html() != start
    page.locator("#which").select_option(index=page.locator("#which option").count() - 1)
    page.locator("[data-node='1']").click()
    expect(page.locator("#state")).to_contain_text("State 1")


def test_names_stay_text(page, tmp_path):
    (tmp_path / "odd.pddl").write_text(ODD_TASK)
    subgoal("plan", tmp_path / "odd.pddl", "--report", tmp_path / "a.html", "--export-dot", tmp_path / "a.dot")
    page.goto((tmp_path / "a.html").as_uri())
    expect(page.locator("#summary b")).to_have_text(f"(get {ODD})")
    expect(page.locator("img")).to_have_count(0)
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "a.dot"], check=True, capture_output=True).stdout
    assert f"(get {ODD})" in [element.text for element in ET.fromstring(drawn).iter()]


def test_the_quick_study_gives_a_report_with_plots(page, tmp_path):
    subgoal("study", "benches/studies/quick.toml", "--out", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure svg")).to_have_count(3)
    page.locator("summary").first.click()
    expect(page.locator("details[open]")).to_contain_text("of 40")
