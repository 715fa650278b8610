"""The page of an episode in headless Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

TROUBLED = ["run", "drawer-packing", "--disturb", "--seed", 2, "--timeout", 60]


def events_of(printed):
    return json.loads(printed)["runs"][0]["events"]


def place_of_current(page, items):
    return page.locator(f"{items} button").evaluate_all("all => all.findIndex(it => it.hasAttribute('aria-current'))")


@pytest.mark.parametrize("world", ["plug-insertion", "drawer-packing", "conveyor-picking"])
def test_the_replay_moves(report, page, world):
    report("run", world, "--disturb", "--seed", 2)
    start = page.locator("#above").inner_html()
    page.locator("#moment").fill("90")
    expect(page.locator("#clock")).to_contain_text("3.0 s of")
    assert page.locator("#above").inner_html() != start
    page.locator("#play").click()
    expect(page.locator("#clock")).not_to_contain_text("3.0 s of")
    page.locator("#events button").first.click()
    expect(page.locator("#play")).to_have_text("Play")
    assert page.locator("#above").inner_html() == start
    page.locator("#timeline .lanes").click()
    assert page.locator("#above").inner_html() != start


def test_each_trigger_gives_its_reading_and_threshold_or_the_facts_that_differed(report, page):
    causes = {
        "alarm": r"gap (\S+)\), past the threshold of (\S+)$",
        "disagreement": r"disagree \((\S+)\), past the threshold of (\S+)$",
        "timeout": r"timed out after 60 steps",
        "mismatch": r"\([\w -]+\) is (missing|unexpected)",
    }
    met = set()
    for seed in (*range(6), 7):
        events = events_of(report("run", "drawer-packing", "--disturb", "--seed", seed, "--timeout", 60, "--json"))
        for event, text in zip(events, page.locator("#events li").all_inner_texts(), strict=True):
            if (kind := event.get("trigger", event["event"])) in causes:
                met.add(kind)
                assert (cause := re.search(causes[kind], text)), text
                if "reading" in event:
                    reading, threshold = map(float, cause.groups())
                    assert reading == pytest.approx(event["reading"], abs=1e-3) and reading >= threshold
    assert met == set(causes)


def test_with_variants_each_event_opens_the_search_whose_plan_it_follows(report, page):
    flags = ["--split", "unseen", "--disturb", "--verify", "simulate", "--variants", 3, "--false-alarms", 0, "--json"]
    events = events_of(report("run", "plug-insertion", "--seed", 39, *flags))
    kinds = [event["event"] for event in events]
    assert "switched" in kinds and kinds.count("planned") > 1
    for place, event in enumerate(events):
        page.locator("#events button").nth(place).click()
        if event["event"] == "planned":
            steps = [f"{number + 1}. {step}" for number, step in enumerate(event["plan"])]
            assert page.locator("#plan b").all_inner_texts()[:-1] == steps
        elif event["event"] in ("began", "switched"):
            expect(page.locator("#plan [aria-current] b")).to_contain_text(event["subgoal"])
    # A switched subgoal is tried in place of the one that began.
    tried = [
        it["subgoal"]
        for it, then in zip(events, [*kinds[1:], None], strict=True)
        if then != "switched" and it["event"] in ("began", "switched")
    ]
    assert page.locator("#timeline .try").all_text_contents() == tried


def test_the_replay_the_events_and_the_search_follow_each_other(report, page):
    events = events_of(report(*TROUBLED, "--json"))
    replan = max(place for place, event in enumerate(events) if event["event"] == "planned")
    last = page.locator("#which option").count() - 1
    assert last > 0

    page.locator("#moment").fill(str(events[replan]["step"]))
    assert place_of_current(page, "#events") == replan + 1
    assert page.locator("#which").evaluate("it => it.selectedIndex") == last
    expect(page.locator("#summary b")).to_have_text(events[replan]["plan"][0])

    page.locator("#which").select_option(index=0)
    expect(page.locator("#moment")).to_have_value("0")
    assert place_of_current(page, "#events") == 0

    second = next(it for it in events if it["event"] == "began" and it["plan_step"] == 1)
    page.locator("#which").select_option(index=second["search"])
    planned_at = page.locator("#moment").input_value()
    page.locator("#plan button").nth(1).click()
    expect(page.locator("#moment")).to_have_value(str(second["step"]))
    assert place_of_current(page, "#events") == events.index(second)

    page.go_back()
    expect(page.locator("#moment")).to_have_value(planned_at)
    expect(page.locator("#state")).to_contain_text("The start")


def test_the_keyboard_alone_works_the_replay(report, page):
    events = events_of(report(*TROUBLED, "--json"))
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator("#clock")).not_to_contain_text("0.0 s of")
    for key in ("Space", "Tab", "End"):
        page.keyboard.press(key)
    assert place_of_current(page, "#events") == len(events) - 1
    for key in ("Tab", "Home"):
        page.keyboard.press(key)
    expect(page.locator("#clock")).to_contain_text("0.0 s of")


def test_the_tote_shows_its_boxes_and_as_many_places_as_the_width(report, page):
    report("run", "tote-packing", "--width", 8)
    expect(page.locator("#boxes svg").first.locator("circle.place")).to_have_count(8)
    assert page.locator("#boxes svg").first.locator("rect.box").count() > 5
