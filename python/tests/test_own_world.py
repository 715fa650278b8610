import contextlib
import csv
import json
import os
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import subgoal
from subgoal import fixtures

TUTORIAL = (Path(__file__).parents[2] / "docs/own-world.md").read_text()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("crossing")


@pytest.fixture(scope="module")
def page(folder):
    """The names that the manual's page leaves behind, once it has run."""
    names = {"__name__": "__main__"}
    with contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", TUTORIAL, re.S)), names)
    return names


def rows(folder, table):
    with open(folder / table) as file:
        return list(csv.DictReader(file))


def outcomes(folder):
    return [(row["variant"], row["width"], row["success"], row["predicted"]) for row in rows(folder, "episodes.csv")]


def test_the_manuals_world_goes_from_recording_to_a_width_study_and_a_replay(page, folder):
    assert page["model"].report["learned_risk"]
    wins = {(row["variant"], row["width"]): int(row["successes"]) for row in rows(folder, "study/results.csv")}
    # A river has a plank that holds with probability 1 - 0.4 ** 3, so 88% of the worlds can be crossed.
    assert wins["by prior", "3"] >= max(78, wins["by prior", "1"] + 25)
    assert '"name":"cart"' in (folder / "episode.html").read_text()


def test_the_manuals_log_alone_gives_a_planner_that_keeps_to_wide_planks(page):
    widths, decision = page["Rivers"](seed=7).widths, page["decision"]
    taken = [widths[int(step.arguments[1][-2]), int(step.arguments[1][-1])] for step in decision.plan]
    assert len(taken) == 2 and min(taken) >= 0.3 and decision.value > 0.9
    assert re.search(r"\(>= \(width \?x2\) 0\.30\d?\d?\)", page["first"].skills.pddl)
    findings = subgoal.check_log(page["Crossing"].skills, page["log"]).findings
    assert [it.fault for it in findings] == ["missing-condition", "failure"]


def test_the_manuals_commands_plan_over_planks_that_hold(page, folder):
    commands = "\n".join(re.findall(r"```sh\n(.*?)```", TUTORIAL, re.S))
    path = f"{Path(os.environ['SUBGOAL']).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-e", "-c", commands], cwd=folder, env={**os.environ, "PATH": path}, check=True)
    widths = page["Rivers"](seed=7).widths
    taken = [widths[int(river), int(y)] for river, y in re.findall(r"plank(\d)(\d)", (folder / "plan.txt").read_text())]
    assert len(taken) == 2 and min(taken) >= 0.3 > widths.min()
    assert (folder / "decision.html").exists()


def test_ray_plays_a_scenario_as_the_plain_study_does(page, folder):
    from subgoal.ray import run_study

    run_study(folder / "spec.toml", folder / "on-ray", scenarios=[page["crossing"]], workers=2)
    assert outcomes(folder / "on-ray") == outcomes(folder / "study")


def test_a_study_takes_a_scenarios_own_policy_and_plays_a_new_version_again(page, tmp_path):
    class Straight:
        def draw(self, observation, count, seed):
            return [np.clip(observation.features, -0.1, 0.1)]

    scenario = page["Crossing"]()
    (spec := tmp_path / "spec.toml").write_text('episodes = 20\ntasks = [{ world = "crossing" }]')
    with pytest.raises(subgoal.InputError, match="needs a `policy`"):
        subgoal.Study(spec, tmp_path, scenarios=[scenario])
    scenario.policy = Straight()
    subgoal.run_study(spec, tmp_path, scenarios=[scenario])
    assert 0 < int(rows(tmp_path, "results.csv")[0]["successes"]) < 20
    assert subgoal.Study(spec, tmp_path, scenarios=[scenario]).missing() == []
    scenario.version = "with wider planks"
    assert subgoal.Study(spec, tmp_path, scenarios=[scenario]).missing() == [0]


def test_an_exception_in_a_scenario_arrives_as_itself_from_any_thread(page, folder, tmp_path):
    scenario, mine = page["Crossing"](), LookupError()

    def fail(case):
        raise mine

    scenario.world = fail
    for call in (
        lambda: subgoal.record_demonstrations(scenario, episodes=2),
        lambda: subgoal.profile(scenario),
        lambda: subgoal.run_study(folder / "spec.toml", tmp_path, scenarios=[scenario]),
    ):
        with pytest.raises(LookupError) as caught:
            call()
        assert caught.value is mine
    assert len(subgoal.record_demonstrations(page["crossing"], episodes=20)) > 0


def test_training_and_test_worlds_share_no_seed(page):
    seeds = []

    class Watched(page["Crossing"]):
        def world(self, case):
            seeds[-1].add(case.seed)
            return super().world(case)

    agent = subgoal.Agent(Watched.skills, subgoal.FlowPolicy(page["policy"]._native))
    for call in (
        lambda: subgoal.record_demonstrations(Watched(), episodes=30),
        lambda: agent.record(Watched(), episodes=30),
        lambda: agent.calibrate(Watched()),
        lambda: subgoal.profile(Watched(), repeats=1),
    ):
        seeds.append(set())
        call()
    assert len(set.union(*seeds)) == sum(map(len, seeds)) == 30 + 30 + 48 + 100


def test_recorded_data_is_stored_whole(page, tmp_path):
    subgoal.write_demonstrations(tmp_path / "demos", page["demonstrations"])
    assert list(map(len, subgoal.read_demonstrations(tmp_path / "demos"))) == list(map(len, page["demonstrations"]))
    log = []
    run = page["agent"].run(page["Rivers"](seed=3), log=log)
    subgoal.write_episodes(tmp_path / "log.jsonl", log)
    assert json.loads((tmp_path / "log.jsonl").read_text()) == log[0]
    assert (log[0]["end"], len(log[0]["steps"])) == (run.stop, 2)


def test_thresholds_are_stored_with_the_policy_and_hold_only_for_what_they_measured(page, folder):
    skills, policy, calibrated = page["Crossing"].skills, subgoal.FlowPolicy.load(folder / "policy"), page["agent"]
    assert subgoal.Agent(skills, policy, model=folder / "model").thresholds == calibrated.thresholds
    gap, disagreement = calibrated.thresholds.gap, calibrated.thresholds.disagreement
    assert gap < np.inf and subgoal.Agent(skills, policy).thresholds == subgoal.Thresholds(
        gap=gap, disagreement=disagreement
    )
    assert subgoal.Agent(skills, policy, monitor=lambda *_: 0).thresholds.gap == np.inf

    ours = fixtures.shipped("drawer-packing")
    # Too few readings give no threshold, and must not replace the stored ones.
    subgoal.Agent(ours.skills, ours.policy).calibrate([])
    agent = subgoal.Agent(ours.skills, ours.policy, model=ours.model)
    runs = [agent.run(fixtures.Simulation("drawer-packing", episode=n, disturb=True)) for n in range(4)]
    assert any(event["event"] == "alarm" for run in runs for event in run.events)


def test_every_option_of_the_loop_is_known_to_the_native_module(page):
    for name in subgoal.Acting.__annotations__.keys() - {"draws", "switching"}:
        with pytest.raises(subgoal.InputError, match=f"`{name}`: invalid type"):
            subgoal.Agent(page["Crossing"].skills, page["policy"], verifier="simulate", **{name: [1]})
    with pytest.raises(TypeError, match="retrys"):
        subgoal.Agent(page["Crossing"].skills, page["policy"], retrys=1)


def test_skills_from_files_can_be_pickled(tasks):
    skills, scene = subgoal.read_task(tasks / "stacking-3.json", tasks / "stacking.pddl")
    again = pickle.loads(pickle.dumps(skills))
    assert subgoal.Planner(again, scene).plan().value == subgoal.Planner(skills, scene).plan().value


def test_improving_goes_on_after_a_stop_and_ray_gives_the_same_model(page, tmp_path):
    from subgoal.ray import improve as improve_on_ray

    def improve(how, out, **more):
        return how(
            page["crossing"], page["policy"], rounds=2, episodes=30, steps=24, budget=2000, out=tmp_path / out, **more
        )

    def stop(figures):
        if figures["round"] == 1:
            raise LookupError

    whole = improve(subgoal.improve, "whole").report["rounds"]
    assert [(it["round"], it["episodes"], it["held_out"]) for it in whole] == [(n, 30, 20) for n in range(3)]
    with pytest.raises(LookupError):
        improve(subgoal.improve, "stopped", progress=stop)
    assert not (tmp_path / "stopped/round-2/manifest.json").exists()
    assert improve(subgoal.improve, "stopped").report["rounds"] == whole
    assert improve(improve_on_ray, "ray", workers=2).report["rounds"] == whole
    with pytest.raises(subgoal.InputError, match="give another folder"):
        improve(subgoal.improve, "whole", seed=1)


def test_a_stopped_recording_goes_on_where_it_was_and_gives_what_an_unbroken_one_does(page, tmp_path):
    played = []

    class Stopped(page["Crossing"]):
        is_first = True

        def world(self, case):
            if case.episode == 15 and self.is_first:
                self.is_first = False
                raise KeyboardInterrupt
            played.append(case.episode)
            return super().world(case)

    agent = subgoal.Agent(Stopped.skills, page["policy"])
    for record in (
        lambda *given, **more: list(map(len, subgoal.record_demonstrations(*given, **more))),
        lambda *given, **more: [episode["steps"] for episode in agent.record(*given, **more)],
    ):
        scenario = Stopped()
        with pytest.raises(KeyboardInterrupt):
            record(scenario, episodes=25, out=tmp_path)
        played.clear()
        resumed = record(scenario, episodes=25, out=tmp_path)
        assert sorted(played) == list(range(10, 25))
        assert resumed == record(scenario, episodes=25)
        scenario.version = "../with wider planks"
        played.clear()
        record(scenario, episodes=10, out=tmp_path)
        assert len(played) == 10
    assert sum(path.suffix != ".key" for path in tmp_path.iterdir()) == 8


def test_a_study_meets_the_listed_test_cases_and_with_no_false_alarms_no_others(page, tmp_path):
    met = []

    class Watched(page["Crossing"]):
        policy = subgoal.FlowPolicy(page["policy"]._native)

        def world(self, case):
            met.append(case)
            return super().world(case)

    (spec := tmp_path / "spec.toml").write_text(
        'episodes = 5\nseeds = [3]\ntasks = [{ world = "crossing", false_alarms = 0 }]'
    )
    subgoal.run_study(spec, tmp_path, scenarios=[Watched()])
    assert set(met) == set(subgoal.cases("test", 5, seed=3))
    assert list(subgoal.cases("test", range(3, 5), seed=3)) == list(subgoal.cases("test", 5, seed=3))[3:]
    with pytest.raises(subgoal.InputError, match="exam"):
        list(subgoal.cases("exam", 1))


def test_rates_and_paired_differences_have_the_textbooks_intervals():
    assert str(subgoal.Rate.of([True] * 81 + [False] * 182)) == "30.8% (25.5 to 36.6) of 263"
    assert str(subgoal.Rate.of([])) == "unknown, of 0"
    # 8 pairs go one way and 2 the other, of 40. With half a pair more in each cell that is 6 / 42, give or take 0.149.
    first, second = [True] * 8 + [False] * 2 + [True] * 30, [False] * 8 + [True] * 32
    assert str(subgoal.Difference.of(first, second)) == "+15.0 (-0.6 to +29.1)"
    with pytest.raises(subgoal.InputError, match="same episodes"):
        subgoal.Difference.of(first, second[1:])
