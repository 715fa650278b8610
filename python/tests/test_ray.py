import csv
import os
import shutil
import signal
import threading

import psutil
import pytest

import subgoal

SPEC = """episodes = 12
seeds = [1, 2]
widths = [1, 2, 4]
budgets = [32]
tasks = [{ world = "plug-insertion", model = "../model" }, { files = ["../tray.pddl"] }]
"""


def outcomes(folder):
    with open(folder / "episodes.csv") as table:
        rows = csv.DictReader(table)
        return [{key: it for key, it in row.items() if "seconds" not in key and key != "latency"} for row in rows]


def kill_a_busy_worker(killed, is_over):
    while not killed and not is_over.wait(0.05):
        for process in psutil.Process().children(recursive=True):
            try:
                if "".join(process.cmdline()).startswith("ray::_play"):
                    os.kill(process.pid, signal.SIGKILL)
                    return killed.append(process.pid)
            except psutil.Error:
                continue


@pytest.mark.parametrize("kills", [False, True])
def test_two_ray_workers_give_the_outcomes_of_the_plain_run(kills, tasks, tmp_path):
    from subgoal.ray import run_study

    shutil.copy(tasks / "tray.pddl", tmp_path)
    shutil.copytree(tasks / "../models/plug-insertion/value", tmp_path / "model")
    (spec := tmp_path / "specs/spec.toml").parent.mkdir()
    spec.write_text(SPEC)
    subgoal.run_study(spec, tmp_path / "plain")

    # One cell is there already, and is left alone.
    subgoal.Study(spec, tmp_path / "ray").run([0])
    [first] = (tmp_path / "ray/cells").iterdir()
    stored, killed, is_over = first.read_bytes(), [], threading.Event()
    if kills:
        threading.Thread(target=kill_a_busy_worker, args=(killed, is_over), daemon=True).start()
    try:
        run_study(spec, tmp_path / "ray", workers=2)
    finally:
        is_over.set()
    assert len(killed) == kills and first.read_bytes() == stored
    assert outcomes(tmp_path / "ray") == outcomes(tmp_path / "plain") and len(outcomes(tmp_path / "ray")) == 144
