"""`scipy.sparse.linalg`. However a solver found its solution, the derivative is that of the system's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import linalg

from ...core.aliases import Array, Function
from ...core.composites import Composite
from ...core.context import context
from ...core.frames import user_line
from ...core.lost import lost
from ...core.nonlinear import Nonlinear
from ...core.records import raw, settled
from ...core.rule_kinds import Linear
from ...core.snapshots import same_bits
from ...core.values import concrete, has_derivative, is_differentiable
from ..callbacks import without_traces
from ..side_effects import Solve, calling_back
from ..table import HANDLERS, REFUSING, array, implements, no_rule
from ..twins import with_derivative_of
from . import entries as algebra
from .entries import Entries
from .matrix_functions import exponential
from .searches import for_constants_only
from .sparse_matrices import differentiated_like, entries_of, is_differentiated, is_sparse, plain
from .twins import exact_result, like, signature_of

_SPLU = "scipy.sparse.linalg.splu"
_UNCONVERGED = (3, 6, 7)  # the reasons to stop, of `lsqr` and `lsmr`, that are limits
_LARGEST_DENSE = 4000  # unknowns, where a rule has to form the whole matrix


def _solved(b: Array, factors: Any, dtype: np.dtype, transposed: bool) -> Array:
    """SuperLU takes only right-hand sides of its own dtype."""
    if b.dtype.kind == "c" and dtype.kind != "c":
        return _solved(b.real, factors, dtype, transposed) + 1j * _solved(b.imag, factors, dtype, transposed)
    return factors.solve(np.asarray(b, dtype), "T" if transposed else "N")


class _System:
    """A matrix's pattern and its LU factors, which every derivative of a solution shares."""

    def __init__(self, entries: Entries, name: str) -> None:
        self.shape, self.places, self.coordinates = entries.shape, entries.places, entries.coordinates
        values = concrete(entries.values)
        self.dtype = np.result_type(values, np.float64)
        try:
            self.factors = linalg.splu(
                sparse.csc_array((values.astype(self.dtype), self.coordinates), self.shape)
            )
        except RuntimeError:
            no_rule(f"{name} of a singular matrix", "Fix enough unknowns to make the solution unique")

    def is_singular(self) -> bool:
        pivots = np.abs(self.factors.U.diagonal())
        return bool(pivots.min() <= len(pivots) * np.finfo(pivots.dtype).eps * pivots.max())


def _solve(values: Array, b: Array, system: _System, transposed: bool) -> Array:
    return _solved(b, system.factors, system.dtype, transposed)


def _push_solve(tangents: Any, x: Array, values: Array, b: Array, system: _System, transposed: bool) -> Array:
    change, db = tangents[:2]
    if change is not None:
        entries = Entries(system.shape, system.places, change)
        moved = algebra.times_dense(entries.transposed() if transposed else entries, x)
        db = -moved if db is None else db - moved
    return _SOLVE(values, db, system, transposed)


class _Solve(Nonlinear):
    name = "sparse solve"

    def pull(self, g: Any, out: Any, args: Sequence[Any], wanted: Sequence[bool]) -> Sequence[Any]:
        values, _, system, transposed = args
        of_b = self(values, g, system, not transposed)
        rows, columns = system.coordinates[:: -1 if transposed else 1]
        of_values = -np.sum(of_b[rows] * out[columns], -1) if wanted[0] else None
        return of_values, of_b if wanted[1] else None


_SOLVE = _Solve(_solve, _push_solve)


def _solution(entries: Entries, b: Any, system: _System, transposed: bool = False) -> Array:
    b = entries_of(b).dense() if is_sparse(b) else array(b)
    return _SOLVE(entries.values, b.reshape(entries.shape[0], -1), system, transposed)


def _exact(function: Function, matrix: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    """With a constant matrix, a compiled gradient can replay it for another right-hand side."""
    solve = functools.partial(function, plain(matrix).copy())
    return solve(plain(b), *args, **kwargs) if is_sparse(b) else exact_result(solve, b, *args, **kwargs)


@implements(linalg.spsolve)
def spsolve(A: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    exact, name = _exact(linalg.spsolve, A, b, *args, **kwargs), "scipy.sparse.linalg.spsolve"
    if not is_differentiated((A, b)):
        return exact
    twin = _solution(entries := entries_of(A), b, _System(entries, name))
    return differentiated_like(twin, exact) if is_sparse(exact) else like(twin, exact, name)


@implements(linalg.spsolve_triangular)
def spsolve_triangular(
    A: Any, b: Any, lower: bool = True, *, unit_diagonal: bool = False, **kwargs: Any
) -> Any:
    name = "scipy.sparse.linalg.spsolve_triangular"
    if any(kwargs.values()):
        no_rule(f"{name} with overwrite_A= or overwrite_b=", "Leave that option out")
    exact = _exact(linalg.spsolve_triangular, A, b, lower, unit_diagonal=unit_diagonal)
    entries = entries_of(A)
    rows, columns = entries.coordinates
    entries = entries.only(rows >= columns if lower else rows <= columns)
    if unit_diagonal:
        size = entries.shape[0]
        entries = algebra.overwritten(entries, np.arange(size) * (size + 1), np.ones(size))
    return like(_solution(entries, b, _System(entries, name)), exact, name)


class Factors(Composite):
    """What `splu` gives, and `factorized` too."""

    advice = "Use its `solve`, or np.linalg.slogdet for the determinant"

    def __init__(self, factors: Any, entries: Entries) -> None:
        self.kind, self._factors = type(factors), factors
        self._system, self.parts = _System(entries, _SPLU), (entries.values,)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._system.shape

    def plain(self) -> Any:
        return self._factors

    def mapped(self, replace: Callable[[Any], Any]) -> Self:
        mapped = super().mapped(replace)
        if not same_bits(raw(mapped.parts[0]), raw(self.parts[0])):
            mapped._system = _System(Entries(self.shape, self._system.places, mapped.parts[0]), _SPLU)
            mapped._factors = mapped._system.factors
        return mapped

    def solve(self, rhs: ArrayLike, trans: str = "N") -> Array:
        exact = exact_result(self._factors.solve, rhs, trans)
        entries, rhs = Entries(self.shape, self._system.places, self.parts[0]), array(rhs)
        twin = _solution(entries, rhs.conj() if trans == "H" else rhs, self._system, trans != "N")
        return with_derivative_of(twin.conj() if trans == "H" else twin, exact)

    __call__ = solve


@implements(linalg.splu)
def splu(A: Any, *args: Any, **kwargs: Any) -> Any:
    factors = linalg.splu(plain(A), *args, **kwargs)
    return Factors(factors, entries_of(A)) if is_differentiated(A) else factors


@implements(linalg.factorized)
def factorized(A: Any) -> Any:
    return splu(A.tocsc()) if is_differentiated(A) else linalg.factorized(plain(A))


_BY_FACTORS: Linear = Linear(
    _solved, lambda g, y, b, factors, dtype, transposed: _BY_FACTORS(g, factors, dtype, not transposed)
)


@implements((linalg.SuperLU, "solve"))
def solve_by_constant_factors(factors: Any, rhs: ArrayLike, trans: str = "N") -> Array:
    exact, rhs = exact_result(factors.solve, rhs, trans), array(rhs)
    twin = _BY_FACTORS(rhs.conj() if trans == "H" else rhs, factors, exact.dtype, trans != "N")
    return with_derivative_of(twin.conj() if trans == "H" else twin, exact)


def _logged(operator: Any, original: Any, solve: Solve) -> Any:
    """The operator for the solver to call."""
    if not isinstance(operator, linalg.LinearOperator):
        return operator
    matvec = solve.logged(operator.matvec, lambda v: concrete(_product(original, v, solve)))
    return linalg.LinearOperator(operator.shape, matvec, operator.rmatvec, dtype=operator.dtype)


def _product(operator: Any, vector: np.ndarray, solve: Solve) -> Array:
    solve.rewind()
    return settled(array(context.call(operator.matvec, vector)) * 1)  # it may hand back its own buffer


def _operator_entries(operator: Any, solution: np.ndarray, solve: Solve) -> Entries:
    """A matrix-free operator shows its entries one column at a time."""
    if not isinstance(operator, linalg.LinearOperator):
        return entries_of(operator)
    name = solve.name
    if operator.shape[1] > _LARGEST_DENSE:
        no_rule(
            f"{name} of a LinearOperator with more than {_LARGEST_DENSE} unknowns", "Pass a sparse matrix"
        )
    dense = np.stack([_product(operator, unit, solve) for unit in np.eye(operator.shape[1])], 1)
    matrix, product = concrete(dense), concrete(_product(operator, solution, solve))
    slack = np.finfo(np.result_type(product, 1.0)).eps ** 0.4 * np.max(
        np.abs(matrix) @ np.abs(solution), initial=0
    )
    if np.any(np.abs(matrix @ solution - product) > slack):
        no_rule(f"{name} of a LinearOperator that is not linear", "Use scipy.optimize.fsolve")
    entries = algebra.of_dense(dense)
    return entries if has_derivative(dense) else entries.only(concrete(entries.values) != 0)


def _iterative(function: Function) -> Function:
    name = f"scipy.sparse.linalg.{function.__name__}"

    @calling_back(name)
    def handler(solve: Solve, /, A: Any, b: ArrayLike, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("shift"):
            no_rule(f"{name} with shift=", "Subtract it from the diagonal")

        def solver() -> Any:
            # Where the solver starts, and its preconditioner, have no bearing on the solution.
            given = plain(A), plain(args), {key: plain(each) for key, each in kwargs.items()}
            matrix, others, options = solve.copied(without_traces(given))
            return function(_logged(matrix, A, solve), plain(b), *others, **options)

        solution, info = solve.run(solver)
        entries = _operator_entries(A, solution, solve)
        if not solve.confirm(is_differentiated((entries.values, b))):
            return solution, info
        if info:
            no_rule(f"{name}, where it has not converged,", "Allow it more iterations, or use spsolve")
        if (system := _System(entries, name)).is_singular():
            no_rule(f"{name} of a singular matrix", "Fix enough unknowns to make the solution unique")
        return like(_solution(entries, b, system), solution.copy(), name), info

    return handler


for _name in ("bicg", "bicgstab", "cg", "cgs", "gcrotmk", "gmres", "lgmres", "minres", "qmr", "tfqmr"):
    HANDLERS[getattr(linalg, _name)] = _iterative(getattr(linalg, _name))


def _least_squares(function: Function) -> Function:
    name = f"scipy.sparse.linalg.{function.__name__}"

    @calling_back(name)
    def handler(solve: Solve, /, *args: Any, **kwargs: Any) -> Any:
        given = signature_of(function).bind(*args, **kwargs).arguments
        A, b, damp, start = given["A"], given["b"], given.get("damp", 0.0), given.get("x0")

        def solver() -> Any:
            options = solve.copied(without_traces({key: plain(each) for key, each in given.items()}))
            return function(**options | {"A": _logged(options["A"], A, solve)})

        solution, stop, count, *estimates = solve.run(solver)
        entries = _operator_entries(A, solution, solve)
        if not solve.confirm(is_differentiated((entries.values, b, damp, start))):
            return solution, stop, count, *estimates
        if stop in _UNCONVERGED:
            no_rule(
                f"{name}, where it has not converged,", "Allow it more iterations, or use np.linalg.lstsq"
            )
        if np.prod(entries.shape) > _LARGEST_DENSE**2:
            no_rule(
                f"{name} of more than {_LARGEST_DENSE**2:,} entries", "Use spsolve on the normal equations"
            )
        # It finds the shortest step from its start, and that is also what `damp` weighs.
        matrix, size = entries.dense(), len(solution)
        start = np.zeros(size) if start is None else array(start)
        misfit = array(b).reshape(-1) - matrix @ start
        if has_derivative(damp) or damp:
            matrix, misfit = np.vstack([matrix, damp * np.eye(size)]), np.append(misfit, np.zeros(size))
        twin = start + np.linalg.lstsq(matrix, misfit)[0]
        reason = f"an estimate that {name} reports at {user_line()} has no derivative, but is used afterwards"
        reason += ". Compute it from the solution."
        estimates = [lost(each, reason) if is_differentiable(each) else each for each in estimates]
        return like(twin, solution.copy(), name), stop, count, *estimates

    return handler


HANDLERS.update({each: _least_squares(each) for each in (linalg.lsqr, linalg.lsmr)})
REFUSING[linalg.lobpcg] = for_constants_only(
    linalg.lobpcg, "scipy.sparse.linalg.lobpcg", "Take `.toarray()`, and use scipy.linalg.eigh"
)


@implements(linalg.expm_multiply)
def expm_multiply(
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Array:
    name = "scipy.sparse.linalg.expm_multiply"
    if A.shape[0] > _LARGEST_DENSE or is_sparse(B):
        no_rule(f"{name} of a sparse `B`, or of more than {_LARGEST_DENSE} unknowns,")
    if isinstance(A, linalg.LinearOperator):
        no_rule(f"{name} of a LinearOperator", "Use a sparse matrix")
    exact = _exact(linalg.expm_multiply, A, B, start, stop, num, endpoint, traceA)
    matrix = entries_of(A).dense()
    if all(each is None for each in (start, stop, num, endpoint)):
        return like(exponential(matrix) @ array(B), exact, name)
    intervals = max(len(exact) - (endpoint is None or bool(endpoint)), 1)
    step, states = exponential((stop - start) / intervals * matrix), [exponential(start * matrix) @ array(B)]
    for _ in range(len(exact) - 1):
        states.append(step @ states[-1])
    return like(np.stack(states), exact, name)
