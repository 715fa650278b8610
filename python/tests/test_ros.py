"""The node, in a process of its own, over the real rclpy."""

import json
import re
import signal

import pytest
import ros_client
from cupboard import DOMAIN, STEPS, Cupboard
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import String
from test_planning import ENDLESS

import subgoal
from subgoal.ros.node import DECISION_QOS

ros = ros_client.ros

# The node makes no planner until its standard input has a line.
HELD_UP = """
import sys, subgoal.ros.node as node
make = node.Planner
node.Planner = lambda *task, **options: [sys.stdin.readline(), make(*task, **options)][1]
"""

# The first round of its search never ends.
STUCK = """
import functools, sys, subgoal.ros.node as node
node.Planner = functools.partial(node.Planner, evaluator=lambda *_: [print("stuck", file=sys.stderr), input()])
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    (folder / "cupboard.pddl").write_text(DOMAIN)
    (folder / "endless.pddl").write_text(ENDLESS)
    return folder


@pytest.fixture(scope="module")
def tea(ros, files):
    client = ros(domain=files / "cupboard.pddl")
    assert not client.call("subgoal/check").success and "no scene yet" in client.call("subgoal/plan").message
    assert "no scene yet" in client.ask(facts=[])["error"]
    yield client
    client.stop()


def set_parameter(client, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return client.call("subgoal/set_parameters", SetParameters, parameters=parameters).results[0]


@pytest.mark.parametrize("sight", ["facts", "scene"])
def test_a_second_process_does_a_chore_with_a_hidden_fact_and_a_failed_try(tea, sight):
    world, values = Cupboard(), []
    answer = tea.ask(scene=world.scene())
    while (did := answer["subgoal"]) is not None:
        assert answer["current"] and len(values) < 10
        values.append(answer["value"])
        _, saw = world.do(did)
        answer = tea.ask(did=did, saw=saw, **{sight: world.facts if sight == "facts" else world.scene()})
    assert (answer["status"], world.done) == ("goal", STEPS)
    assert values == pytest.approx([0.8 * 0.95, 0.5 * 0.95, 0.95, 0.95, 0.95])


def test_an_answer_has_every_field_of_the_planners(tea):
    answer = tea.ask(scene=Cupboard().scene())
    with subgoal.Planner(subgoal.Skills.from_pddl(DOMAIN), Cupboard().scene()).start() as search:
        own = json.loads(search.wait().json)
    assert answer.keys() == own.keys() | {"id", "current", "final"} and answer["tree"] == own["tree"]


def test_a_scene_with_no_did_brings_its_own_belief_and_keeps_the_goal(tea):
    scene = Cupboard().scene()
    tea.ask(scene=scene)
    assert tea.ask(did="(look left)", saw=True, facts=["(open left)"])["value"] == pytest.approx(0.95)
    del scene["graph"]["goal"], scene["graph"]["always"]
    assert tea.ask(scene=scene)["value"] == pytest.approx(0.76)
    assert tea.ask(facts=["(broken)"])["status"] == "failed"


BAD_REQUESTS = [
    ({"facts": [], "sow": True}, "unknown key `sow` .did you mean `saw`"),
    ({"facts": [], "goal": "(held)"}, "unknown key `goal`"),
    ({"facts": [], "\ud800": 1}, "unknown key"),
    ({"facts": ["\ud800"]}, "surrogates"),
    ({"facts": "(held)"}, "`facts` must be a list"),
    ({"facts": [], "numbers": {"(x)": float("nan")}}, "finite numbers"),
    ({"facts": [], "horizon": -1}, "count of steps"),
    ({"facts": [], "saw": True}, "`saw` needs `did`"),
    ({"facts": [], "scene": {}}, "either `facts` or `scene`"),
    ({"did": "(look right)", "saw": True}, "either `facts` or `scene`"),
    ({"facts": [], "did": "(look right)", "saw": 0.9}, "true or false"),
    ({"facts": [], "did": "(look right)"}, "give what it `saw`"),
    ({"facts": [], "did": "(look up)", "saw": True}, "no object `up`"),
    ({"facts": ["(opne right)"], "did": "(look right)", "saw": False}, "opne"),
    ({"scene": {"graph": {"goal": "(servd)"}, "nodes": []}}, "did you mean `served`"),
    ({"scene": {"nodes": 3}}, "the scene"),
]


def test_bad_requests_are_refused_and_leave_the_belief_as_it_was(tea):
    tea.ask(scene=Cupboard().scene())
    tea.ask(did="(look left)", saw=False, facts=["(open left)"])
    for request, cause in BAD_REQUESTS:
        answer = tea.ask(**request)
        assert re.search(cause, answer["error"]) and not answer["taken"] and "subgoal" not in answer
    for text, cause in [("{", "no JSON"), ("[" * 10**5, "no JSON"), ("[]", "an object"), ('{"a":1,"a":2}', "twice")]:
        tea.answers.clear()
        tea.send(String(data=text))
        assert cause in tea.answer(None)["error"]

    # Neither the services nor a late subscriber take the older scene's answer for the present one.
    for name in ("subgoal/plan", "subgoal/check"):
        response = tea.call(name)
        assert not response.success and "twice" in json.loads(response.message)["error"]
    heard = []
    tea.node.create_subscription(String, "subgoal/decision", heard.append, DECISION_QOS)
    assert "twice" in json.loads(tea.until(lambda: heard)[0].data)["error"]
    assert "did you mean `saw`" in tea.errors()

    answer = tea.ask(did="(look right)", saw=True, facts=["(open left)", "(open right)"])
    assert (answer["subgoal"], answer["warnings"]) == ("(grasp right)", [])


def test_the_services_plan_and_check_the_present_scene(tea):
    scene = Cupboard().scene()
    scene["edges"].append({"source": "left", "target": "right", "relation": "faces"})
    id = tea.ask(scene=scene)["id"]
    planned, checked = tea.call("subgoal/plan"), tea.call("subgoal/check")
    assert planned.success and checked.success and "faces" in json.loads(checked.message)["warnings"][0]
    assert json.loads(planned.message).items() >= {"id": id, "subgoal": "(look left)", "final": True}.items()
    assert tea.call("subgoal/cancel").message == "there is no search to cancel"


def test_limits_change_while_it_runs_and_bad_ones_are_refused(tea):
    for name, value, cause in [("time", -1, "0 or more"), ("budget", "many", "a number"), ("width", 2, "read-only")]:
        result = set_parameter(tea, name, value)
        assert not result.successful and cause in result.reason
    assert set_parameter(tea, "budget", 1).successful
    assert tea.ask(scene=Cupboard().scene())["stop"] == "budget"
    assert set_parameter(tea, "budget", 10**6).successful


def test_no_reading_of_a_burst_is_lost_and_cancel_is_heard_while_grounding_is_held_up(ros, tmp_path):
    (domain := tmp_path / "coin.pddl").write_text("""(define (domain coin) (:requirements :contingent)
      (:predicates (heads) (won)) (:action peek :observe (probabilistic 0.51 (heads)))
      (:action bet :precondition (heads) :effect (won)))""")
    client = ros(domain=domain, budget=1, prelude=HELD_UP)
    client.send(scene={"graph": {"goal": "(won)", "one_of": [{"(heads)": 0.5}]}, "nodes": []})
    ids = [client.send(did="(peek)", saw=count % 5 < 3) for count in range(100)]
    client.until(lambda: client.call("subgoal/cancel").message == "cancelled")
    assert client.answers == []
    print(file=client.process.stdin, flush=True)
    client.answer(ids[-1])
    assert set_parameter(client, "budget", 20).successful
    candidates = json.loads(client.call("subgoal/plan").message)["candidates"]
    odds = (0.51 / 0.49) ** 20
    assert next(it["value"] for it in candidates if it["subgoal"] == "(bet)") == pytest.approx(odds / (1 + odds))
    heard = [it["id"] for it in client.answers]
    assert heard == sorted(heard)
    client.stop()


def test_an_endless_search_publishes_as_it_goes_until_a_cancel_a_request_or_a_signal(ros, files):
    client = ros(domain=files / "endless.pddl", problem=files / "endless.pddl", time=10**6)
    early = client.answer(None, lambda it: it["expansions"] > 0)
    assert early["current"] and not early["final"] and early["subgoal"].startswith(("(raise", "(lower"))
    waiting = [client.begin("subgoal/plan") for _ in range(4)]
    client.answer(None, lambda it: it["expansions"] > early["expansions"])
    assert client.call("subgoal/check").success and not any(call.done() for call in waiting)
    # A call that is still on its way would start the search again.
    client.until(lambda: client.call("subgoal/cancel").success and all(call.done() for call in waiting))
    assert {json.loads(call.result().message)["stop"] for call in waiting} == {"cancelled"}

    overtaken = client.send(facts=[])
    client.answer(overtaken, lambda it: True)
    assert client.ask(facts=["(up s1)", "(down s1)"])["plan"] == ["(win s1)"]
    assert not any(it["final"] and it["current"] for it in client.answers if it["id"] == overtaken)

    client.answer(client.send(facts=[]), lambda it: True)
    client.stop(signal.SIGTERM)


@pytest.mark.parametrize("prelude", [HELD_UP, STUCK], ids=["grounding", "round"])
def test_a_signal_ends_it_in_the_middle_of_long_work(ros, files, prelude):
    client = ros(domain=files / "endless.pddl", problem=files / "endless.pddl", prelude=prelude)
    client.until(lambda: prelude == HELD_UP or "stuck" in client.errors())
    assert client.call("subgoal/cancel").message == "cancelled"
    client.stop()


def test_a_horizon_is_for_the_first_request_and_later_ones_give_their_own(ros, files):
    client = ros(domain=files / "cupboard.pddl", horizon=3)
    assert client.ask(scene=Cupboard().scene())["value"] == pytest.approx(0.6 * 0.6 * 0.95)
    step = {"did": "(look left)", "saw": True, "facts": ["(open left)"]}
    assert "steps left" in client.ask(**step)["error"]
    assert client.ask(**step, horizon=2)["value"] == pytest.approx(0.6 * 0.95)
    assert json.loads(client.call("subgoal/plan").message)["value"] == pytest.approx(0.6 * 0.95)
    client.stop()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-p", "tiem:=2"], "unknown parameter `tiem` (did you mean `time`?)"),
        (["-p", "strategy:=best"], "bad parameter `strategy`"),
        (["-p", "first_proof:=never"], "expected true or false"),
        (["-p", "problem:=nowhere.json"], "nowhere.json"),
        (["--", "scene.json"], "unexpected argument `scene.json`"),
        (["--time", "2"], "--time"),
    ],
)
def test_a_bad_command_line_ends_it_with_the_cause(ros, files, arguments, cause):
    client = ros(*arguments, domain=files / "cupboard.pddl")
    assert (
        client.process.wait(ros_client.PATIENCE) == 2
        and cause in client.errors()
        and "Traceback" not in client.errors()
    )
