"""The pages can be read, pressed and found again."""

import itertools
import json

import pytest
from playwright.sync_api import expect

TROUBLED = ["run", "drawer-packing", "--disturb", "--seed", 2, "--timeout", 60, "--json"]


def overlaps(parts):
    boxes = parts.evaluate_all("all => all.map(it => it.getBoundingClientRect().toJSON())")
    assert len(boxes) > 3
    return [
        (a, b)
        for a, b in itertools.combinations(boxes, 2)
        if min(a["right"], b["right"]) - max(a["left"], b["left"]) > 1
        and min(a["bottom"], b["bottom"]) - max(a["top"], b["top"]) > 1
    ]


@pytest.fixture
def chore(report, tmp_path):
    def show(count):
        things = [f"o{it}" for it in range(count)]
        (tmp_path / "task.pddl").write_text(f"""(define (domain d) (:predicates (clean ?x))
          (:action wipe :parameters (?x) :precondition (not (clean ?x)) :effect (clean ?x)))
        (define (problem p) (:objects {" ".join(things)}) (:goal (forall (?x) (clean ?x))))""")
        report("plan", tmp_path / "task.pddl")

    return show


@pytest.mark.parametrize("width", [360, 1280])
def test_no_name_or_pin_covers_another_and_a_pin_and_its_row_find_each_other(report, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    report("run", "tote-packing", "--split", "unseen")
    for step in (0, 5):
        page.locator("#plan button").nth(step).click()
        for picture in [*page.locator("#boxes svg").all(), page.locator("#above")]:
            assert overlaps(picture.locator(".pin circle, .name")) == []
    page.locator("#plan button").first.click()
    pins = page.locator("#boxes svg").first.locator(".pin")
    expect(pins).to_have_count(16)
    for pin in pins.all():
        assert pin.bounding_box()["height"] >= 20
        pin.click()
        expect(page.locator("tr.picked .swatch")).to_have_text(pin.get_attribute("data-rank"))
        name = pin.locator("title").text_content().rsplit(":", 1)[0]
        expect(page.locator("tr.picked")).to_contain_text(name)
    page.locator(".swatch").nth(2).click()
    expect(page.locator("#boxes .outline.picked").first).to_have_attribute("data-rank", "3")


def test_a_long_plan_is_one_stop_for_the_tab_key_and_the_arrows_move_along_it(chore, page):
    chore(223)
    page.keyboard.press("Tab")
    for key, state in [("ArrowDown", 1), ("PageDown", 11), ("End", 223), ("ArrowUp", 222)]:
        page.keyboard.press(key)
        expect(page.locator("#state")).to_contain_text(f"After step {state}:")
    page.keyboard.press("Tab")
    assert not page.evaluate("document.activeElement.matches('#plan *')")


def test_a_plan_that_is_cut_says_so(chore, page):
    page.set_viewport_size({"width": 360, "height": 700})
    chore(12)
    note = page.locator("#plan + .cut-off")
    expect(note).to_contain_text("more below")
    page.locator("#plan button").last.click()
    expect(note).not_to_contain_text("below")
    expect(note).to_contain_text("more above")
    chore(2)
    expect(note).to_be_empty()


def test_the_sliders_moment_outlasts_a_reload(report, page):
    report(*TROUBLED)
    page.locator("#moment").fill("77")
    page.reload()
    expect(page.locator("#moment")).to_have_value("77")


def test_a_mark_selects_its_own_event_and_a_replan_has_its_reason_beside_it(report, page):
    events = json.loads(report(*TROUBLED))["runs"][0]["events"]
    marks = page.locator("#timeline .mark").all()
    assert len(marks) > 3
    for mark in marks:
        mark.dispatch_event("click")
        expect(page.locator("#events button").nth(int(mark.get_attribute("data-event")))).to_have_attribute(
            "aria-current", "true"
        )
    page.locator("#events button").first.click()
    expect(page.locator("#occasion")).to_be_empty()
    replan = max(place for place, event in enumerate(events) if event["event"] == "planned")
    page.locator(f"#timeline [data-event='{replan}']").click()
    expect(page.locator("#events button").nth(replan)).to_have_attribute("aria-current", "true")
    reason = page.locator("#events li").nth(replan - 1).inner_text().split("trigger: ")[1]
    expect(page.locator("#occasion")).to_contain_text(f"Why it planned again: {reason}")
