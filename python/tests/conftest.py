import contextlib
import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def tasks():
    return ROOT / "fixtures/tasks"


@pytest.fixture
def interrupted():
    """Expects its block to be ended by a Ctrl-C that comes a moment after it starts."""

    @contextlib.contextmanager
    def expect():
        previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
        # Python drops an exception that falls into a finaliser, and an endless search would then never end.
        signal.setitimer(signal.ITIMER_REAL, 0.5, 10)
        try:
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)

    return expect
