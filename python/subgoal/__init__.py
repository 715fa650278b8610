"""Which subgoal next, and how likely is the goal before a failure?

`plan` answers once, and a `Planner` keeps its search from step to step. A `Search` does the same for a domain of your
own. An `Agent` plans, acts in a `World` with a `Policy`, and replans. A `Scenario` makes worlds to record, train
and study in. The modules `fixtures`, `gym`, `lerobot`, `openpi`, `py_trees`, `ray`, `rerun`, `ros`, `spark_dsg` and
`unified_planning` join these to other tools.
"""

from ._agent import Acting, Agent, Run, Thresholds
from ._background import Background, Latest
from ._batch import States, Subgoals
from ._decision import Call, Candidate, Decision
from ._improving import Improving, improve
from ._induction import Audit, Finding, Learned, check_log, train_skills
from ._native import Error, InputError
from ._networks import Contrastive, CorrectionHead, Estimate, FlowPolicy, LearnedMonitor, Model
from ._parts import (
    Cause,
    Domain,
    Evaluation,
    Flow,
    Images,
    Observation,
    Policy,
    SampledDomain,
    Solid,
    Status,
    Subgoal,
    World,
    WorldStatus,
)
from ._planning import Planner, Search, plan, plan_many
from ._rates import Difference, Rate
from ._results import Calibration, Outcome, Results
from ._scenario import Case, Scenario, cases
from ._study import Profile, Study, profile, run_study
from ._tasks import Scene, Skills, read_task
from ._training import (
    Demonstration,
    collect,
    read_demonstrations,
    read_episodes,
    record_demonstrations,
    train_corrector,
    train_monitor,
    train_policy,
    train_value,
    train_verifier,
    write_demonstrations,
    write_episodes,
)
from ._vision import Encoder

__all__ = [
    "Acting",
    "Agent",
    "Audit",
    "Background",
    "Calibration",
    "Call",
    "Candidate",
    "Cause",
    "Case",
    "Contrastive",
    "CorrectionHead",
    "Decision",
    "Demonstration",
    "Difference",
    "Domain",
    "Encoder",
    "Error",
    "Estimate",
    "Evaluation",
    "Finding",
    "Flow",
    "FlowPolicy",
    "Images",
    "Improving",
    "InputError",
    "Latest",
    "Learned",
    "LearnedMonitor",
    "Model",
    "Observation",
    "Outcome",
    "Planner",
    "Policy",
    "Profile",
    "Rate",
    "Results",
    "Run",
    "SampledDomain",
    "Scenario",
    "Scene",
    "Search",
    "Skills",
    "Solid",
    "States",
    "Status",
    "Study",
    "Subgoal",
    "Subgoals",
    "Thresholds",
    "World",
    "WorldStatus",
    "cases",
    "check_log",
    "collect",
    "improve",
    "plan",
    "plan_many",
    "profile",
    "read_demonstrations",
    "read_episodes",
    "read_task",
    "record_demonstrations",
    "run_study",
    "train_corrector",
    "train_monitor",
    "train_policy",
    "train_skills",
    "train_value",
    "train_verifier",
    "write_demonstrations",
    "write_episodes",
]
