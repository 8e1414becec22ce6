"""Running a scenario's code, to get the problems that the checker takes."""

import importlib
import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from types import ModuleType
from typing import Any

import numpy as np

import adcheck
from adcheck.backends import array_module, scenario_context
from adcheck.problem import Argument, Problem
from adcheck.scenarios import settings
from adcheck.scenarios.binding import bind
from adcheck.scenarios.errors import ScenarioError, suggest
from adcheck.scenarios.imports import SCENARIO_MODULE, import_file, scenario_imports
from adcheck.scenarios.scenario import Named, Scenario
from adcheck.scenarios.values import Namespace, Recipe, make_bounds, make_value, stated_dtype


@contextmanager
def open_problems(scenario: Scenario, backend: str) -> Iterator[Iterator[Problem]]:
    """Run the code afresh, and give the problem at each point. Its rules hold until the block ends."""
    array_module(backend)
    with (
        # JAX's context hides a change to the global setting that it overrides, until it ends.
        settings.restored() if backend == "jax" else nullcontext(),
        scenario_context(
            backend, {stated_dtype(each, scenario.parameters) for each in scenario.inputs.values()}
        ),
        scenario_imports(scenario.file.folder, {"torch": lambda: _seed_torch(scenario.seed)}),
    ):
        # A real module, since dataclasses and pickle look a class's module up by name.
        module = sys.modules[SCENARIO_MODULE] = ModuleType(SCENARIO_MODULE)
        try:
            namespace = vars(module)
            namespace.update(
                __file__=scenario.file.absolute, np=np, xp=array_module(backend), adcheck=adcheck
            )
            namespace.update(deepcopy(scenario.parameters))
            _seed(scenario.seed)
            for code in scenario.code:
                code.execute(namespace)
            yield _problems(scenario, namespace)
        finally:
            sys.modules.pop(SCENARIO_MODULE, None)


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    _seed_torch(seed)


def _seed_torch(seed: int) -> None:
    # Importing torch takes seconds, so it is seeded only once something else has.
    if manual_seed := getattr(sys.modules.get("torch"), "manual_seed", None):
        manual_seed(seed)


def _problems(scenario: Scenario, namespace: Namespace) -> Iterator[Problem]:
    def find(named: Any) -> Any:
        return _find(named, scenario, namespace) if isinstance(named, Named) else named

    function, reference = find(scenario.function), find(scenario.reference)
    derivatives = {key: find(named) for key, named in scenario.derivatives.items()}
    for point in range(scenario.points):
        if point:
            # Whatever the last check drew, every backend gets the same points.
            _seed(int(np.random.SeedSequence([scenario.seed, point]).generate_state(1)[0]))

        def make(recipe: Recipe, point: int = point) -> Any:
            return make_value(recipe, namespace, scenario.seed, point)

        arguments = [
            Argument(
                name=name,
                value=make(recipe),
                differentiated=recipe.differentiated,
                bounds=make_bounds(recipe, namespace),
                structure=recipe.structure if recipe.differentiated else None,
            )
            for name, recipe in (scenario.inputs | scenario.constants).items()
        ]
        yield Problem(
            function=function,
            arguments=bind(function, arguments, scenario.argument_order),
            derivatives=derivatives,
            reference=reference,
            order=scenario.order,
            rtol=scenario.rtol,
            atol=scenario.atol,
            seed=scenario.seed,
            point=point,
            expected_value=make(scenario.expected_value) if scenario.expected_value else None,
            expected_gradient={name: make(recipe) for name, recipe in scenario.expected_gradient.items()},
            expected_rules=scenario.expected_rules,
        )


def _find(named: Named, scenario: Scenario, namespace: Namespace) -> Callable[..., Any]:
    expression = named.expression
    if named.module:
        namespace = namespace | {named.attribute: _attribute(named, scenario)}
    try:
        found = expression.evaluate(namespace)
    except NameError as error:
        written = expression.text.strip()
        if error.name != written.partition(".")[0]:
            raise
        defined = [name for name, value in namespace.items() if callable(value)]
        advice = f"; {suggest(written, defined)}" if defined else ""
        if "." in written:
            advice = f"; for a module's function, write `{':'.join(written.rsplit('.', 1))}`"
        problem = f"`{named.key}` needs `{error.name}`, which `code` does not define"
        raise ScenarioError(expression.line, problem + advice) from None
    if not callable(found):
        raise ScenarioError(
            expression.line, f"`{named.key}` must be a function, but is of type {type(found).__name__}"
        )
    return found


def _attribute(named: Named, scenario: Scenario) -> Any:
    line = named.expression.line
    if not named.module.endswith(".py"):
        module = importlib.import_module(named.module)
    elif os.path.isfile(path := scenario.file.beside(named.module)):
        module = import_file(path)
    else:
        raise ScenarioError(line, f"`{named.key}`: there is no `{named.module}` beside this file")
    if not hasattr(module, named.attribute):
        public = [name for name in dir(module) if not name.startswith("_")]
        advice = suggest(named.attribute, public)
        raise ScenarioError(line, f"`{named.key}`: `{named.module}` has no `{named.attribute}`; {advice}")
    return getattr(module, named.attribute)
