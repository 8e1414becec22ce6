from ..engine.conftest import rules_last_for_one_test  # noqa: F401
