import subprocess
import sys
from pathlib import Path

import pytest
from skimage import data, io

SCRIPT = Path(__file__).parents[2] / "examples/image/plan.py"


@pytest.fixture
def photograph(tmp_path):
    """A cup on a table, with a spoon that leans on it from the front."""
    io.imsave(tmp_path / "coffee.png", data.coffee())
    return tmp_path / "coffee.png"


def plan(*arguments):
    return subprocess.run([sys.executable, SCRIPT, *arguments], capture_output=True, text=True)


def test_the_spoon_in_front_of_the_cup_goes_first(photograph):
    seen, value, *steps = plan(photograph, "(stowed cup1)").stdout.splitlines()
    assert seen == "Seen: dining-table1, cup1, spoon1"
    assert steps == ["(pick spoon1)", "(stow spoon1)", "(pick cup1)", "(stow cup1)"]
    # With a detector that is sure, it would be 0.960. Each of two scores is at least 0.8.
    assert 0.96 * 0.8**2 < float(value.split()[-1]) < 0.96


def test_a_goal_about_something_unseen_is_refused_by_name(photograph):
    result = plan(photograph, "(stowed fork1)")
    assert result.returncode == 2 and "fork1" in result.stderr.splitlines()[-1]
