"""Which subgoal next, and how likely is the goal before a failure?

`plan` answers once, and a `Planner` keeps its search from step to step. A `Search` does the same for a domain of your
own. An `Agent` plans, acts in a `World` with a `Policy`, and replans. The modules `fixtures`, `gym`, `openpi` and
`ray` join these to simulators, policy servers and clusters.
"""

from ._agent import Agent, Run, Thresholds
from ._decision import Candidate, Decision
from ._native import Error, InputError
from ._networks import Contrastive, FlowPolicy, Model
from ._parts import Domain, Evaluation, Observation, Policy, SampledDomain, Status, Subgoal, World
from ._planning import Planner, Search, plan
from ._study import Study, run_study
from ._tasks import Scene, Skills, read_task
from ._training import Demonstration, collect, read_demonstrations, train_policy, train_value, train_verifier

__all__ = [
    "Agent",
    "Candidate",
    "Contrastive",
    "Decision",
    "Demonstration",
    "Domain",
    "Error",
    "Evaluation",
    "FlowPolicy",
    "InputError",
    "Model",
    "Observation",
    "Planner",
    "Policy",
    "Run",
    "SampledDomain",
    "Scene",
    "Search",
    "Skills",
    "Status",
    "Study",
    "Subgoal",
    "Thresholds",
    "World",
    "collect",
    "plan",
    "read_demonstrations",
    "read_task",
    "run_study",
    "train_policy",
    "train_value",
    "train_verifier",
]
