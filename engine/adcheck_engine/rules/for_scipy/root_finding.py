"""`scipy.optimize`: roots, which the implicit function theorem differentiates however they were found.

The other searches are refused. One that only compares values would seem to have a derivative of zero.
"""

import copy
from typing import Any

import numpy as np
from scipy import optimize
from scipy.optimize import elementwise

from ...core.aliases import Array, Function
from ...core.context import context, quietly
from ...core.records import settled
from ...core.values import has_derivative
from ..callbacks import Callback, Linearized, without_traces
from ..side_effects import Solve, calling_back
from ..table import HANDLERS, REFUSING, array, no_rule
from ..twins import with_derivative_of
from .searches import for_constants_only
from .twins import agrees, refined, signature_of

_SEARCHES = """
    minimize minimize_scalar least_squares leastsq curve_fit fmin fmin_powell fmin_cg fmin_bfgs fmin_ncg
    fmin_l_bfgs_b fmin_tnc fmin_cobyla fmin_slsqp fminbound brent golden bracket brute basinhopping direct
    differential_evolution dual_annealing shgo anderson broyden1 broyden2 newton_krylov line_search
"""
_RESIDUALS = ("fun", "fvec")  # zero at every root, and so constant


def _differentiated(root: Any, callback: Callback, is_fixed_point: bool) -> Array:
    function, shape = callback.given(callback.parameters), np.shape(root)

    def residual(x: Array) -> Array:
        point = x.reshape(shape)[()]
        value = array(function(point))
        return settled((value - point if is_fixed_point else value).reshape(-1))

    def newton_step(x: Array) -> Array:
        step = Linearized(residual, [settled(x)], context.tapes[-1].mode)
        return x - np.linalg.solve(step.jacobian(), step.value)

    if np.iscomplexobj(root):
        no_rule(f"{callback.name} of complex numbers", "Split them into real and imaginary parts")
    try:
        twin = quietly(refined, np.ravel(root).astype(float), newton_step)
    except np.linalg.LinAlgError:
        no_rule(f"{callback.name}, where the Jacobian is singular or not square,")
    if not agrees(twin, root):  # away from a root, Newton's step is long
        no_rule(
            f"{callback.name}, where it ends at a jump or short of a root,",
            "Smooth the function, or start nearer",
        )
    return with_derivative_of(twin, root)


def _handler(solver: Function, field: str) -> Function:
    name = f"scipy.optimize.{solver.__name__}"

    @calling_back(name)
    def handler(solve: Solve, /, *args: Any, **kwargs: Any) -> Any:
        given = signature_of(solver).bind(*args, **kwargs).arguments
        first, extra = next(iter(given)), given.get("args", ())
        callback = Callback(solve, given.pop(first), extra if isinstance(extra, tuple) else (extra,))
        result = solve.run(lambda: solver(callback.plain(), **solve.copied(without_traces(given))))
        if not solve.confirm(any(map(has_derivative, callback.parameters))):
            return result
        if any(given.get(key) is True for key in ("jac", "fprime", "fprime2")):
            no_rule(f"{name} of a function that returns its own derivative", "Pass the two apart")
        if isinstance(result, tuple):
            # What follows the root describes the search, and a second copy of it would have no derivative.
            if any(hasattr(each, "root") for each in result):
                no_rule(f"{name} with full_output=True", "Use scipy.optimize.root_scalar")
            return _differentiated(result[0], callback, False), *(
                solve.report(each, *_RESIDUALS) for each in result[1:]
            )
        if not field:
            return _differentiated(result, callback, solver is optimize.fixed_point)
        result = copy.copy(solve.report(result, field, *_RESIDUALS))
        setattr(result, field, _differentiated(getattr(result, field), callback, False))
        return result

    return handler


def _for_constants_only(search: Function) -> Function:
    advice = (
        "Search with values from adcheck.stop_gradient, and then start scipy.optimize.fsolve there, "
        "on the gradient of the objective"
    )
    return for_constants_only(search, f"scipy.optimize.{search.__name__}", advice)


for _name in _SEARCHES.split():
    if _search := vars(optimize).get(_name):
        REFUSING[_search] = _for_constants_only(_search)
for _name in elementwise.__all__:
    REFUSING[getattr(elementwise, _name)] = _for_constants_only(getattr(elementwise, _name))
for _name in ("bisect", "brenth", "brentq", "fixed_point", "fsolve", "newton", "ridder", "toms748"):
    HANDLERS[getattr(optimize, _name)] = _handler(getattr(optimize, _name), "")
HANDLERS[optimize.root] = _handler(optimize.root, "x")
HANDLERS[optimize.root_scalar] = _handler(optimize.root_scalar, "root")
