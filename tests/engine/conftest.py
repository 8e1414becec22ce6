import pytest

from adcheck_engine.core import registry


@pytest.fixture(autouse=True)
def rules_last_for_one_test():
    before = list(registry.registered)
    yield
    registry.install(before)
