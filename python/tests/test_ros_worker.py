"""The queue behind the node, where a test can hold it up and see every answer."""

import threading
from functools import partial
from time import monotonic

from cupboard import DOMAIN, Cupboard
from test_planning import ENDLESS

import subgoal
from subgoal._worker import Request, Worker


def seen(*facts, **graph):
    return subgoal.Scene.of(Cupboard().scene() | {"graph": {"facts": list(facts), **graph}})


def test_of_requests_that_queue_up_only_those_that_leave_no_trace_are_skipped():
    may_ground, answers = threading.Event(), []

    def make(scene):
        assert may_ground.wait(60)
        return subgoal.Planner(subgoal.Skills.from_pddl(DOMAIN), scene)

    worker, cup = Worker(make, answers.append), "(has-cup left)"
    requests = {
        "first": {"scene": seen(cup, goal="(served)", always="(not (broken))")},
        "new goal": {"scene": seen(cup, goal="(held)")},
        "frame": {"scene": seen(cup)},
        "last frame": {"scene": seen(cup)},
        "step": {"facts": ["(open left)"], "did": "(look left)", "saw": True},
        "facts": {"facts": []},
        "last facts": {"facts": ["(open left)"]},
    }
    jobs = [worker.submit(Request(id=id, **request)) for id, request in requests.items()]
    may_ground.set()
    assert jobs[-1].last.result(60).latest.decision.plan == ["(grasp left)"]
    assert [it.id for it in answers if it.is_final] == list(requests)
    assert [it.id for it in answers if it.error] == [it.id for it in answers if it.is_skipped] == ["frame", "facts"]
    assert {it.id for it in answers if it.is_current} == {"last facts"}


def test_a_deadline_ends_a_search_that_has_more_time():
    worker = Worker(partial(subgoal.Planner, subgoal.Skills.from_pddl(ENDLESS)))
    job = worker.submit(Request(scene=subgoal.Scene.from_pddl(ENDLESS), limits={"time": 1e6}, deadline=monotonic()))
    assert job.last.result(60).latest.decision.stop == "deadline"


def test_a_callbacks_exception_is_an_answer_and_says_that_the_scene_was_taken():
    worker = Worker(partial(subgoal.Planner, subgoal.Skills.from_pddl(DOMAIN), evaluator=lambda *_: 1 / 0))
    answer = worker.submit(Request(scene=subgoal.Scene.of(Cupboard().scene()))).last.result(60)
    assert answer.error.startswith("ZeroDivisionError") and answer.is_taken and answer.is_final
