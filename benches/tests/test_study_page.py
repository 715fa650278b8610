"""A study's report in headless Chromium."""

import csv
import re

from playwright.sync_api import expect

GREEDY_FIRST = """
episodes = 20
widths = [1, 4]
tasks = [{ world = "drawer-packing", split = "unseen" }]
variants = [{ name = "greedy", search = "greedy" }, { name = "by prior", propose = "prior" }]
"""


def test_the_quick_study_gives_a_report_with_plots(subgoal, page, tmp_path):
    subgoal("study", "benches/studies/quick.toml", "--out", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("figure:visible svg")).to_have_count(3)
    page.locator("summary").first.click()
    expect(page.locator("details[open]")).to_contain_text("of 40")


def test_a_study_whose_first_variant_is_greedy_compares_every_width_with_it(subgoal, page, tmp_path):
    (tmp_path / "spec.toml").write_text(GREEDY_FIRST)
    subgoal("study", tmp_path / "spec.toml", "--out", tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    with open(tmp_path / "results.csv") as file:
        greedy, *searched = (100 * int(row["successes"]) / 20 for row in csv.DictReader(file))
    expect(page.locator(".differences th")).to_have_text(["variant", "K=1", "K=4"])
    cells = page.locator(".differences td").all_inner_texts()[1:]
    assert [float(re.match(r"[-+]?[\d.]+", cell)[0]) for cell in cells] == [it - greedy for it in searched]
