"""Whose derivative is checked. A backend evaluates and claims, and judges nothing."""

from adcheck.backends import registry
from adcheck.backends.base import Backend
from adcheck.backends.detection import advice, framework_of
from adcheck.problem import InvalidProblem, Problem


def open_backend(name: str, problem: Problem) -> Backend:
    registration = registry.get(name)
    inputs = [argument.value for argument in problem.arguments if argument.differentiated]
    if registration.uses_engine and (framework := framework_of([problem.function, *inputs])):
        raise InvalidProblem(advice(framework), "wrong backend")
    if registration.is_hand_written and (framework := framework_of(inputs)):
        from adcheck.backends.bridge import in_numpy_terms

        problem = in_numpy_terms(problem, registry.get(framework).open(problem))
    elif problem.device:
        registration.on_device(problem.device)
    backend = registration.open(problem)
    if isinstance(backend.derivatives, str) or not (backend.derivatives or backend.second_derivatives):
        raise InvalidProblem(f"the {name} backend must list the names of its claims in `derivatives`")
    return backend
