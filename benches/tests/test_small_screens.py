"""Each kind of page on a phone's screen."""

import pytest

WIDTH = 360

# The least height of a text's line, and of what a finger must hit, in pixels.
LEAST_TEXT, LEAST_TARGET = 9, 24


def heights(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(it => it.getBoundingClientRect().height)")


@pytest.mark.parametrize("kind", ["decision", "replay", "study"])
def test_a_page_fits_a_phone_and_can_be_read_and_pressed(subgoal, report, page, tmp_path, kind):
    page.set_viewport_size({"width": WIDTH, "height": 700})
    if kind == "decision":
        name = "a_name_with_no_place_to_break_it_" * 3
        (tmp_path / "task.pddl").write_text(f"""(define (domain d) (:predicates (got ?x))
          (:action get :parameters (?x) :effect (got ?x)))
        (define (problem p) (:objects {name} b) (:goal (got {name})))""")
        report("plan", tmp_path / "task.pddl")
    elif kind == "replay":
        report("run", "tote-packing")
    else:
        subgoal("study", "benches/studies/quick.toml", "--out", tmp_path)
        page.goto((tmp_path / "report.html").as_uri())
    for summary in page.locator("summary").all():
        summary.click()

    assert "width=device-width" in page.locator("meta[name=viewport]").get_attribute("content")
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    assert min(heights(page, "svg text:visible")) >= LEAST_TEXT
    assert min(heights(page, ":is(button, select, summary):visible")) >= LEAST_TARGET
