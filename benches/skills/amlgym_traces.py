"""Learns AMLGym's domains from their ten traces each, beside SAM, and plans their test problems.

pip install unified-planning up-fast-downward pddl-plus-parser==3.14.7 anytree matplotlib pandas scikit-learn sympy
pip install --no-deps amlgym==1.0.14 n-sam==1.3.1
python benches/skills/amlgym_traces.py target/release/subgoal WORK

SAM is given the true domain's types, constants, predicates and parameters, and its plans come from Fast Downward as
AMLGym sets it up. `subgoal` is given the traces alone, and plans by itself. WORK keeps each result.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pddl_plus_parser.lisp_parsers import DomainParser, TrajectoryParser
from sam_learning.learners import SAMLearner
from unified_planning.engines import SequentialPlanValidator, ValidationResultStatus
from unified_planning.exceptions import UPException
from unified_planning.io import PDDLReader

PEER_SEARCH = "let(hff,ff(),let(hcea,cea(),lazy_greedy([hff,hcea],preferred=[hff,hcea])))"
PEER_SECONDS = 60

Learn = Callable[[str, Path], None]
Plan = Callable[[Path, Path], list[str] | None]


def folder_of(package: str) -> Path:
    found = importlib.util.find_spec(package)
    assert found and found.origin, f"install {package}"
    return Path(found.origin).parent


DATA = folder_of("amlgym") / "benchmarks"


def traces(name: str) -> list[Path]:
    return sorted((DATA / "trajectories/learning" / name).glob("*_traj"))


def episode(name: str, trace: Path) -> dict[str, Any]:
    """A trace as a line of a log. Its problem gives the objects' types."""
    file = DATA / "problems/learning" / name / trace.name.replace("_traj", "_prob.pddl")
    given = str(file) if file.read_text().strip() else None
    problem = PDDLReader().parse_problem(str(DATA / "domains" / f"{name}.pddl"), given)
    parts = [re.findall(r"\([^()]*\)", part) for part in re.split(r"\(:(?:state|action)", trace.read_text())[1:]]
    nodes = [{"id": it.name, "type": it.type.name} for it in problem.all_objects]
    if given is None:
        # Some of visitall's problems are empty files. It has one type.
        (kind,) = problem.user_types
        nodes = [{"id": it, "type": kind.name} for it in {word for fact in parts[0] for word in fact[:-1].split()[1:]}]
    scenes = [{"graph": {"facts": facts}, "nodes": nodes} for facts in parts[::2]]
    steps = [{"subgoal": call, "scene": scene} for (call,), scene in zip(parts[1::2], scenes[1:], strict=True)]
    return {"version": 1, "scene": scenes[0], "steps": steps, "end": "cutoff"}


def learn_ours(binary: Path, name: str, out: Path) -> None:
    log = out.with_suffix(".jsonl")
    if not log.exists():
        log.write_text("".join(json.dumps(episode(name, trace)) + "\n" for trace in traces(name)))
    subprocess.run([binary, "train", "skills", log, "--out", out], check=True, capture_output=True)


def learn_sam(name: str, out: Path) -> None:
    signature = DomainParser(DATA / "domains" / f"{name}.pddl", partial_parsing=True).parse_domain()
    observations = []
    with tempfile.TemporaryDirectory() as folder:
        for trace in traces(name):
            text = re.sub(" +", " ", trace.read_text()).replace("(:trajectory", "(")
            Path(folder, "trace").write_text(text.replace("(:action ", "(operator: ").replace("(:state ", "(:init ", 1))
            observations.append(TrajectoryParser(signature).parse_trajectory(Path(folder, "trace")))
    out.write_text(SAMLearner(partial_domain=signature).learn_action_model(observations)[0].to_pddl())


def plan_ours(binary: Path, seconds: float, domain: Path, problem: Path) -> list[str] | None:
    flags = ["--time", str(seconds), "--threads", "1", "--first-proof", "--json"]
    done = subprocess.run([binary, "plan", domain, problem, *flags], capture_output=True, check=False)
    answer = json.loads(done.stdout or "{}")
    return list(answer["plan"]) if answer.get("plan_complete") else None


def plan_peer(domain: Path, problem: Path) -> list[str] | None:
    driver = folder_of("up_fast_downward") / "downward" / "fast-downward.py"
    with tempfile.TemporaryDirectory() as folder:
        # Fast Downward wants a problem to name its domain exactly.
        name = re.findall(r"\(domain\s+([^\s)]+)", domain.read_text())[0]
        Path(folder, "problem").write_text(re.sub(r"\(:domain\s+[^\s)]+", f"(:domain {name}", problem.read_text()))
        flags = ["--search-time-limit", str(PEER_SECONDS), str(domain), "problem", "--search", PEER_SEARCH]
        subprocess.run([sys.executable, driver, *flags], cwd=folder, capture_output=True, check=False)
        plan = Path(folder, "sas_plan")
        return [it for it in plan.read_text().splitlines() if it.startswith("(")] if plan.exists() else None


def verdict(name: str, problem: Path, plan: list[str] | None) -> str:
    if plan is None:
        return "no plan"
    reader = PDDLReader()
    task = reader.parse_problem(str(DATA / "domains" / f"{name}.pddl"), str(problem))
    try:
        result = SequentialPlanValidator().validate(task, reader.parse_plan_string(task, "\n".join(plan)))
    except UPException:
        return "false plan"
    return "solved" if result.status == ValidationResultStatus.VALID else "false plan"


def measure(name: str, folder: Path, learn: Learn, plan: Plan) -> Counter[str]:
    domain, stored = folder / f"{name}.pddl", folder / f"{name}.json"
    if not stored.exists():
        folder.mkdir(parents=True, exist_ok=True)
        learn(name, domain)
        problems = sorted((DATA / "problems/solving" / name).glob("*.pddl"))
        stored.write_text(json.dumps([verdict(name, it, plan(domain, it)) for it in problems]))
    return Counter(json.loads(stored.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--time", type=float, default=10, help="the seconds of each of subgoal's searches")
    parser.add_argument("--only", choices=["subgoal", "SAM"])
    options = parser.parse_args()
    binary = options.binary.resolve()
    methods: dict[str, tuple[Learn, Plan]] = {
        "SAM": (learn_sam, plan_peer),
        "subgoal": (partial(learn_ours, binary), partial(plan_ours, binary, options.time)),
    }
    for method, (learn, plan) in methods.items():
        if options.only not in (None, method):
            continue
        total: Counter[str] = Counter()
        for name in sorted(it.name for it in (DATA / "problems/solving").iterdir()):
            counts = measure(name, options.work.resolve() / method, learn, plan)
            print(f"{method}, {name}: {dict(counts)}", flush=True)
            total += counts
        print(f"{method}, in all: {dict(total)}")


if __name__ == "__main__":
    main()
