"""`Result.explain`: what `adcheck explain` does, for a call of `adcheck.check`."""

import contextlib
import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from adcheck.backends import registry
from adcheck.blaming.blame import Culprit
from adcheck.checking.scene import Scene
from adcheck.explaining.study import Studies
from adcheck.explaining.text import explanation_lines
from adcheck.results import Result
from adcheck.writing import require_writable, write_file


def format_explanation(result: Result) -> str:
    return "\n".join(map(str, explanation_lines(result)))


def explain_result(result: Result, repro: "str | os.PathLike[str] | None", force: bool) -> Result:
    rerun = vars(result).get("rerun")
    if rerun is None:
        raise ValueError(
            "only the result that `adcheck.check` returned can be explained, since a copy has no function to "
            "rerun. For a scenario, run `adcheck explain`"
        )
    path = "" if repro is None else os.fspath(repro)
    if repro is not None and not path.lower().endswith((".yaml", ".yml")):
        raise ValueError("`repro` names a scenario file, so it must end in .yaml or .yml")
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{path} exists; choose another name, or give force=True to overwrite it")
    if path:
        require_writable(path, "scenario")
    refusals: list[str] = []
    studies = Studies(lambda scene, culprit: _drafts(scene, culprit, refusals) if path else [])
    explained = rerun(studies.add)
    drafts, why_none = studies.fill_in(explained)
    vars(explained)["rerun"] = rerun
    if path and explained.explanation:
        why_none = why_none or ("" if drafts else refusals[-1])
        written, summary = (False, why_none) if why_none else _write(drafts, explained, path, force)
        explained.explanation.repro, explained.explanation.repro_summary = path * written, summary
    return explained


def _drafts(scene: Scene, culprit: Culprit, refusals: list[str]) -> list[Any]:
    from adcheck.explaining import draft, standalone
    from adcheck.explaining.expressions import CannotWrite

    def narrowed() -> Any:
        assert culprit.operation and culprit.alone
        return draft.of_operation(
            scene.problem, culprit.operation, culprit.alone.check, standalone.SourceWriter(), []
        )

    found = []
    for make in (*[narrowed] * bool(culprit.operation), lambda: standalone.whole(scene)):
        try:
            found.append(make())
        except CannotWrite as error:
            refusals.append(str(error))
        except RecursionError:
            refusals.append("a value that the function uses refers to itself")
    return found


def _write(drafts: list[Any], result: Result, path: str, force: bool) -> tuple[bool, str]:
    from adcheck.explaining.repro import write_repro

    with _random_states_kept():
        text, summary = write_repro(drafts, replace(result, name=result.name.strip("<>")))
    if text:
        write_file(path, text, "scenario", replace=force)
    return bool(text), summary


@contextlib.contextmanager
def _random_states_kept() -> Iterator[None]:
    """Trying a scenario seeds the global generators, which here are the caller's."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for framework in registry.imported_frameworks():
            if fork := getattr(getattr(framework.import_arrays(), "random", None), "fork_rng", None):
                stack.enter_context(fork())
        yield
