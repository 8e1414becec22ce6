"""Running a scenario's code, to get the problems that the checker takes."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from msgspec.structs import replace

import adcheck
from adcheck.backends import registry
from adcheck.options import TYPES, WORDS
from adcheck.problem import Argument, Problem
from adcheck.scenarios import settings
from adcheck.scenarios.binding import bind
from adcheck.scenarios.errors import ScenarioError
from adcheck.scenarios.imports import SCENARIO_MODULE, import_file, scenario_imports
from adcheck.scenarios.scenario import Named, Scenario
from adcheck.scenarios.seeding import new_generators_seeded, seed_everything, seed_framework
from adcheck.scenarios.values import Namespace, Recipe, make_bounds, make_value, stated_dtype
from adcheck.spelling import suggest


@contextmanager
def open_problems(scenario: Scenario, backend: str) -> Iterator[Iterator[Problem]]:
    """Run the code afresh, and give the problem at each point. Its rules hold until the block ends."""
    registration = registry.get(backend)
    arrays = registration.import_arrays()
    # Importing a framework takes seconds, so one is seeded only once something else has imported it.
    seeders = {
        each.packages[0]: partial(seed_framework, each, scenario.seed) for each in registry.frameworks()
    }
    with (
        # A framework's context may hide a change to the global setting that it overrides, until it ends.
        settings.restored() if registration.packages else nullcontext(),
        registration.scenario_context(
            {stated_dtype(each, scenario.parameters) for each in scenario.inputs.values()}
        ),
        registration.on_device(scenario.device)
        if scenario.device and registration.packages
        else nullcontext(),
        scenario_imports(scenario.file.folder, seeders),
        new_generators_seeded(),
    ):
        # A real module, since dataclasses and pickle look a class's module up by name.
        module = sys.modules[SCENARIO_MODULE] = ModuleType(SCENARIO_MODULE)
        try:
            namespace = vars(module)
            namespace.update(__file__=scenario.file.absolute, np=np, xp=arrays, adcheck=adcheck)
            namespace.update(deepcopy(scenario.parameters))
            seed_everything(scenario.seed)
            for code in scenario.code:
                code.execute(namespace)
            yield _problems(scenario, namespace)
        finally:
            sys.modules.pop(SCENARIO_MODULE, None)


def _problems(scenario: Scenario, namespace: Namespace) -> Iterator[Problem]:
    function = _find(scenario.function, scenario, namespace)
    options: dict[str, Any] = {
        key: _find(value, scenario, namespace) if isinstance(value, Named) else value
        for key, value in scenario.given(TYPES).items()
    }
    for point in range(scenario.points):
        if point:
            # Whatever the last check drew, every backend gets the same points.
            seed_everything(int(np.random.SeedSequence([scenario.seed, point]).generate_state(1)[0]))

        def make(recipe: Recipe, point: int = point) -> Any:
            return make_value(recipe, namespace, scenario.seed, point)

        arguments = [
            Argument(
                name=name,
                value=make(recipe),
                differentiated=recipe.differentiated,
                is_stated_constant=not recipe.differentiated,
                bounds=make_bounds(recipe, namespace),
                structure=recipe.structure if recipe.differentiated else None,
            )
            for name, recipe in (scenario.inputs | scenario.constants).items()
        ]
        if "expect" in options:
            options["expect"] = replace(
                scenario.expect,
                value=make(scenario.expected_value) if scenario.expected_value else None,
                gradient={name: make(recipe) for name, recipe in scenario.expected_gradient.items()},
            )
        yield Problem(
            function=function,
            arguments=bind(function, arguments, scenario.argument_order),
            point=point,
            **options,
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
        defined += [WORDS[named.key]] if named.key in WORDS else []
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
