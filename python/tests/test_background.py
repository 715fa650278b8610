import math
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from test_planning import ENDLESS, endless

import subgoal


def first(search, test):
    return next(it for it in (search.wait(0.01) for _ in range(60_000)) if it and test(it))


def test_a_background_search_is_read_handed_a_scene_and_cancelled():
    planner = endless()
    with planner.start(time=math.inf) as search:
        early = first(search, lambda it: it.decision.expansions > 0)
        assert early.is_current and not early.is_final and early.decision.subgoal.startswith(("(raise", "(lower"))
        first(search, lambda it: it.decision.expansions > early.decision.expansions)
        with pytest.raises(subgoal.Error, match="in the background"):
            planner.plan()
        search.cancel()
        assert search.wait().decision.stop == "cancelled"

        search.observe(subgoal.Scene.from_pddl(ENDLESS.replace("(:goal", "(:init (up s1) (down s1)) (:goal")))
        latest = search.wait()
        assert (latest.is_current, latest.is_final, latest.decision.plan) == (True, True, ["(win s1)"])
        search.observe({"graph": {"goal": "(wonn)"}, "nodes": []})
        with pytest.raises(subgoal.InputError, match="did you mean `won`"):
            search.wait()
    assert planner.plan().plan == ["(win s1)"]
    with pytest.raises(subgoal.Error, match="closed"):
        search.latest()


def test_a_callback_runs_in_the_background_and_its_exception_arrives_as_itself(interrupted):
    with endless(evaluator=lambda states, _: np.ones(len(states))).start(time=math.inf) as search, interrupted():
        search.wait()
    with endless(evaluator=lambda *_: 1 / 0).start() as search, pytest.raises(ZeroDivisionError):
        search.wait()


def test_a_program_can_end_with_its_search_still_running():
    code = """from test_planning import endless
search = endless(evaluator=lambda states, _: [1] * len(states)).start(time=float("inf"))
search.wait(0.1)"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, timeout=120)


def test_a_callback_can_close_its_own_search():
    searches, is_known, is_closed = [], threading.Event(), threading.Event()

    def evaluator(states, subgoals):
        is_known.wait()
        searches[0].close()
        is_closed.set()
        return np.ones(len(states))

    planner = endless(evaluator=evaluator)
    searches.append(planner.start(time=math.inf))
    is_known.set()
    assert is_closed.wait(60)
    for thread in threading.enumerate():
        if "give_back" in thread.name:
            thread.join()
    assert planner.plan(budget=3).expansions == 3
