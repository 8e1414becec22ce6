import pytest

from adcheck_engine import tracing
from adcheck_engine.core import registry


@pytest.fixture(autouse=True)
def rules_last_for_one_test():
    before = list(registry.registered)
    yield
    registry.install(before)


@pytest.fixture
def traces(monkeypatch):
    """Grows each time that a function is run rather than replayed."""
    runs, start = [], tracing.Trace.__init__
    monkeypatch.setattr(tracing.Trace, "__init__", lambda *args: runs.append(1) or start(*args))
    return runs
