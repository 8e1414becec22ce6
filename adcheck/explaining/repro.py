"""From a draft to the text of a small scenario that has been seen to fail the same way."""

import base64
import contextlib
import dataclasses
import io
import math
import os
import tempfile
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import yaml
from msgspec.structs import replace

from adcheck.checking import check_problem
from adcheck.explaining.draft import Draft, Expression
from adcheck.explaining.expressions import array_text
from adcheck.explaining.mending import effects
from adcheck.explaining.mending.footprint import Footprint
from adcheck.explaining.shrinking import Values, shrink
from adcheck.results import Check
from adcheck.scenarios.errors import FileError
from adcheck.scenarios.loading import load_file
from adcheck.scenarios.problems import open_problems
from adcheck.scenarios.scenario import Scenario
from adcheck.tracebacks import describe

SECONDS_TO_SHRINK = 10.0
_MOST_LISTED_ENTRIES = 2_000


class Repro(NamedTuple):
    text: str = ""
    summary: str = ""  # what it holds, or why there is none


class Origin(Protocol):
    """A scenario or a result."""

    id: str
    name: str


class _Dumper(yaml.SafeDumper):
    def represent_str(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def _written(value: Any, options: dict[str, Any], is_input: bool) -> Any:
    if isinstance(value, Expression):
        return {"expr": value.text, **options}
    if not isinstance(value, np.ndarray):
        return {"value": value, **options} if options else value
    if value.size > _MOST_LISTED_ENTRIES:
        np.save(packed := io.BytesIO(), value)
        data = f"__import__('base64').b64decode('{base64.b64encode(packed.getvalue()).decode()}')"
        return {"expr": f"np.load(__import__('io').BytesIO({data}))", **options}
    if value.dtype.kind == "c" or not value.size or (not value.shape and not is_input):
        return {"expr": array_text(value), **options}
    if value.dtype not in (float, int, bool):
        # The shortest digits that give the same number in this precision.
        entries = value.astype(str).astype(float) if value.dtype.kind == "f" else value
        return {"value": entries.tolist(), "dtype": str(value.dtype), **options}
    return {"value": value.tolist(), **options} if options else value.tolist()


def _text(draft: Draft, origin: Origin) -> str:
    code = "\n".join(part.rstrip() + "\n" for part in draft.code if part.strip())
    scenario: dict[str, Any] = {
        "name": f"{origin.name}-repro",
        "description": f"Reproduces {origin.id}",
        "code": code,
    }
    scenario = {key: value for key, value in scenario.items() if value} | draft.keys
    for key, values in (("inputs", draft.inputs), ("constants", draft.constants)):
        if values:
            scenario[key] = {
                n: _written(v, draft.options.get(n, {}), key == "inputs") for n, v in values.items()
            }
    return yaml.dump(
        scenario, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=100
    )


def _is_alike(check: Check, goal: Check) -> bool:
    def manner(each: Check) -> tuple[Any, ...]:
        # A field becomes an input of its own in a narrowed scenario.
        pattern = each.pattern.replace("dropped field", "all zero")
        return (
            each.status,
            each.derivative,
            # A search lists too few entries to be sure of a pattern.
            all(math.isfinite(wrong.got) for wrong in each.mismatches[:1]) if goal.trigger else pattern,
            each.failure and each.failure.kinds[0],
            bool(each.mismatches),
        )

    same_reason = goal.status != "inconclusive" or check.reason == goal.reason
    return manner(check) == manner(goal) and same_reason


def _fails(scenario: Scenario, goal: Check) -> bool:
    with (
        contextlib.suppress(Exception),
        open_problems(scenario, goal.backend) as problems,
    ):
        return any(
            _is_alike(check, goal) for problem in problems for check in check_problem(problem, goal.backend)
        )
    return False


def _loaded(text: str, folder: str) -> Scenario | None:
    path = os.path.join(folder, f"repro{len(os.listdir(folder))}.yaml")
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    try:
        return load_file(path)[0]
    except FileError:
        return None


def _with_values(draft: Draft, values: Values) -> Draft:
    inputs, constants = ({name: values[name] for name in group} for group in (draft.inputs, draft.constants))
    return dataclasses.replace(draft, inputs=inputs, constants=constants)


def _shrunk(draft: Draft, origin: Origin, folder: str) -> Draft | None:
    """None if the draft does not fail as it should. Candidates skip YAML, which is slow for large arrays."""
    values = draft.inputs | draft.constants
    placeholders = {name: value if isinstance(value, Expression) else 0.0 for name, value in values.items()}
    template = _loaded(_text(_with_values(draft, placeholders), origin), folder)
    if template is None:
        return None

    def still_fails(candidate: Values) -> bool:
        inputs, constants = (
            {
                n: r if isinstance(candidate[n], Expression) else replace(r, source=candidate[n])
                for n, r in group.items()
            }
            for group in (template.inputs, template.constants)
        )
        return _fails(replace(template, inputs=inputs, constants=constants), draft.goal)

    footprint = Footprint(folder)
    with effects.listening(footprint.hold):
        with footprint.learning():
            if not still_fails(values):
                return None
        # Any other point would differ from `expect` too, for no fault of the code's.
        deadline = -math.inf if "expect" in draft.keys else time.monotonic() + SECONDS_TO_SHRINK
        return _with_values(draft, shrink(values, still_fails, lambda: time.monotonic() < deadline))


def _entries(draft: Draft) -> int:
    return sum(np.size(value) for value in draft.inputs.values() if not isinstance(value, Expression))


def write_repro(drafts: Sequence[Draft], origin: Origin) -> Repro:
    """The first draft that still fails when it is run from an empty folder."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for draft in drafts:
            small = _shrunk(draft, origin, folder)
            for candidate in (small, draft) if small else ():
                text = _text(candidate, origin)
                scenario = _loaded(text, folder)
                if scenario and _fails(scenario, draft.goal):
                    before, after = _entries(draft), _entries(candidate)
                    facts = [f"narrowed to {draft.narrowed_to}"] * bool(draft.narrowed_to)
                    facts += [f"inputs shrunk from {before:,} entries to {after:,}"] * (after < before)
                    return Repro(text, ", ".join(facts))
        return Repro(summary=_why_not(drafts[-1], origin, folder))


def _why_not(draft: Draft, origin: Origin, folder: str) -> str:
    failure = None
    try:
        if scenario := _loaded(_text(draft, origin), folder):
            with open_problems(scenario, draft.goal.backend) as problems:
                checks = [each for problem in problems for each in check_problem(problem, draft.goal.backend)]
            failure = next((each.failure for each in checks if each.status == "error"), None)
    except Exception as error:
        failure = describe(error.__cause__ or error)
    cause = "it may read files, be random, or need state that was not copied"
    if failure:
        cause = f"there it raises {failure.headline.splitlines()[0]}"
    return f"it does not fail the same way away from its folder; {cause}"
