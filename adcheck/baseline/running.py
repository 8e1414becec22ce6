"""Running a scenario, or a call of `check`, to a result that a baseline can judge."""

import time
from collections.abc import Callable

from adcheck import api
from adcheck.backends import registry
from adcheck.baseline.measuring import Witness, give_up
from adcheck.baseline.recorded import Recorded
from adcheck.baseline.terms import terms_of
from adcheck.blaming.summary import name_the_culprit
from adcheck.checking.scene import Observer, Scene
from adcheck.problem import Problem
from adcheck.results import Result
from adcheck.scenarios.containment import Printed, Timeout, contained, time_limit
from adcheck.scenarios.problems import open_problems
from adcheck.scenarios.scenario import Scenario


def measured_scenario(scenario: Scenario, run: Callable[[Observer], Result], recorded: Recorded) -> Result:
    """`run` checks it. Its code then runs once more for each kind of backend, with time of its own."""
    witness = Witness(scenario.timeout, recorded)

    def observe(scene: Scene) -> None:
        witness(scene)
        name_the_culprit(scene)

    result = run(observe)
    result.terms = terms_of(scenario, witness.count(result.left_out))
    deadline = time.monotonic() + scenario.timeout
    for group in witness.groups(result.checks):
        done = 0  # points
        try:
            with (
                contained(Printed(discard=True)),
                time_limit(deadline - time.monotonic(), ""),
                open_problems(scenario, group[0].backend) as problems,
            ):
                for problem in problems:
                    witness.measure(problem, group)
                    done += 1
        except (Exception, Timeout) as error:
            left = [check for check in group if check.point >= done]
            give_up(left, f"measuring it ended in {type(error).__name__}")
    return result


def measured_call(check: Callable[[], Result], recorded: Recorded) -> Result:
    witness, outer = Witness(recorded=recorded), api.observer.get()
    problems: list[Problem] = []

    def observe(scene: Scene) -> None:
        witness(scene)
        problems.append(scene.problem)
        if outer:
            outer(scene)

    token = api.observer.set(observe)
    try:
        result = check()
    finally:
        api.observer.reset(token)
    result.terms = terms_of(problems[0], witness.count(result.left_out)) if problems else {}
    named = [each.backend.partition(" ")[0] for each in result.not_checked]
    result.backends = list(
        dict.fromkeys([*(each.backend for each in result.checks), *filter(registry.find, named)])
    )
    for group in witness.groups(result.checks):
        witness.measure(problems[0], group)
    return result
