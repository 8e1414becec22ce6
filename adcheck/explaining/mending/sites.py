"""The expressions that an edit may change, and what the claim does when their values are changed."""

import ast
import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from adcheck.differences.vectors import Vector
from adcheck.explaining.arrays import is_array, like, to_numpy
from adcheck.explaining.mending import limits, syntax
from adcheck.explaining.mending.functions import Candidate, Editable, candidate, tap_call
from adcheck.explaining.mending.purity import dotted, global_value
from adcheck.explaining.mending.sandbox import Codes, Sandbox, is_close
from adcheck.explaining.mending.state import snapshot
from adcheck.explaining.mending.target import Target, is_right
from adcheck.explaining.mending.variations import Variation
from adcheck_engine import NoTangent, ZeroTangent

Scope = dict[str, Any]
_VALUES = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Constant, ast.Call, ast.Subscript, ast.Attribute)
_VALUES += (ast.Compare, ast.IfExp)  # type: ignore[assignment]
_NO_ARITHMETIC = (ast.Assert, ast.Raise, ast.JoinedStr, ast.withitem, ast.Delete, ast.ExceptHandler)
_ABSENT = (type(None), ZeroTangent, NoTangent)
_SCOPES = (ast.stmt, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp)
# A nudge is this share of a value's size: far above the slack, and short of most edges of a domain.
_NUDGE = 0.1


class Bench:
    """Runs the claim with a change, and gives its residual; or None if it raises."""

    def __init__(self, sandbox: Sandbox, target: Target, variation: Variation | None = None) -> None:
        """`variation` is the one that `target` was made in."""
        self.sandbox, self.target = sandbox, target
        self.setting = variation.setting if variation else contextlib.nullcontext
        self._is_sealed = bool(variation and variation.is_switched)
        self.unedited: Vector | None = self.run({})
        if self.unedited is not None and target.allow_for(self.unedited):
            self.unedited = self.run({})

    def run(self, codes: Codes | None) -> Vector | None:
        claim = None if codes is None else self._guarded(self.target.claim, codes)
        if claim is None:
            return None
        if not self.target.is_measured:
            self._measure()
        if not self.target.is_measured:
            return None
        return self.target.residual(claim) if len(claim) == self.target.size else None  # a value was reshaped

    def _measure(self) -> None:
        def measure() -> None:
            with self.setting():
                self.target.measure(self.sandbox.tick)

        if self._is_sealed:
            self.sandbox.run(measure, {}, seconds=np.inf, is_sealed=True)
            return
        try:
            measure()
        finally:
            self.sandbox.state.restore()

    def _guarded(self, work: Callable[[], Vector], codes: Codes) -> Vector | None:
        # Where the unedited code raises, it has not shown what its later calls are given.
        self.sandbox.tap.is_edited = bool(codes) and self.unedited is not None

        def varied() -> Vector:
            with self.setting():
                return work()

        return self.sandbox.run(varied, codes, is_sealed=self._is_sealed)

    def credit(self, edit: Candidate) -> bool:
        """From now on, a residual is as if the edit's effect were added. False if that is not known."""
        edited = self.run(self.sandbox.compiled(edit.changes))
        if edited is None or self.unedited is None or not np.isfinite(edited - self.unedited).all():
            return False
        self.target.expect_less(self.unedited - edited)
        self.unedited = edited
        return True

    def keeps_the_value(self, codes: Codes) -> bool:
        value = self._guarded(self.target.value, codes)
        return value is not None and is_close(value, self.target.first.value)

    @property
    def wrong(self) -> np.ndarray:
        return np.zeros(0, bool) if self.unedited is None else ~(np.abs(self.unedited) <= 1)


class Site:
    def __init__(self, tapped: "Tapped", node: ast.expr, number: int) -> None:
        self.tapped, self.function, self.node, self.number = tapped, tapped.function, node, number
        self.parent: Any = self.function.parents[node]
        self.statement = self.function.statement_of(node)
        self.runs = 0
        self.kind: type = type(None)
        self.values: list[Any] = []  # in its first runs; None where that is no array of numbers
        self.shape: tuple[int, ...] | None = None
        self._widened_to: tuple[int, ...] = ()
        self._changes: list[np.ndarray] = []  # added in each run, by `settled`

    def note(self, value: Any) -> Any:
        self.runs += 1
        if self.runs <= limits.MOST_RUNS_KEPT:
            self.kind = type(value)
            self.values.append(np.zeros(()) if self.is_absent else to_numpy(value))
            if is_array(value) and not isinstance(value, np.ndarray | np.generic) and self.is_known:
                self.tapped.example = value
            is_number = isinstance(value, int | float | complex)
            self.shape = tuple(value.shape) if is_array(value) else () if is_number else None
        return value

    def edit(self, new: ast.AST, cost: float) -> Candidate:
        return candidate(self.function, self.node, new, cost)

    @property
    def is_known(self) -> bool:
        """Whether its values were recorded, which those of a traced array cannot be."""
        return bool(self.values) and all(each is not None for each in self.values)

    @functools.cached_property
    def size(self) -> float:
        finite = [
            np.abs(1.0 * each[np.isfinite(each)]).max(initial=0) for each in self.values if self.is_known
        ]
        return float(max(finite, default=0)) or 1.0

    def altered(self, alter: Callable[[Any, int], Any]) -> Vector | None:
        """`alter` gets the value in each run of the expression, and the number of that run."""
        self._set(alter)
        return self.tapped.bench.run(self.tapped.codes)

    def _set(self, alter: Callable[[Any, int], Any]) -> None:
        runs = iter(range(sys.maxsize))
        self.tapped.bench.sandbox.tap.actions = {self.number: lambda value: alter(value, next(runs))}

    def scaled(self, factor: float) -> Vector | None:
        return self.altered(lambda value, _: value * factor)

    @property
    def is_absent(self) -> bool:
        """Whether it hands back no derivative at all."""
        return (
            self.kind in _ABSENT
            and self.runs > 0
            and isinstance(self.parent, ast.Tuple | ast.List | ast.Return)
        )

    def shifted(self, value: Any, change: np.ndarray) -> Any:
        """The sum, in the value's own framework and precision."""
        value = 0.0 if self.is_absent else value
        if isinstance(value, np.ndarray | np.generic):
            return value + change.astype(np.result_type(value, 1.0))
        if is_array(value):
            return value + like(change, value * 1.0)
        if self.tapped.example is not None and (change.shape or self.is_absent):
            return value + like(change, self.tapped.example * 1.0)
        return value + (change if change.shape else change.item())

    def _nudge(self, times: float) -> Callable[[Any, int], Any]:
        rng, size = np.random.default_rng(0), times * _NUDGE * self.size
        draw: Callable[[Any], Any] = functools.partial(rng.uniform, 1, 2)
        # Fresh noise in each run of a solver's callback would make the solver take ever shorter steps.
        draw = functools.cache(draw) if self.runs > limits.MOST_RUNS_KEPT else draw

        def alter(value: Any, _: int) -> Any:
            value = 0.0 if self.is_absent else value
            if not self.is_known and is_array(value):
                return value * (1 + times * _NUDGE)  # a traced tangent has to stay linear
            return self.shifted(value, size * draw(self._widened_to or getattr(value, "shape", ())))

        return alter

    def widened(self, shape: tuple[int, ...]) -> "Site | None":
        """The same expression with room for an array, if it is broadcast to that shape anyway.

        That is what is left where the only array in a product was lost, as in `g + 2 * lam` for `lam * w`.
        """
        wide, before = Site(self.tapped, self.node, self.number), self.tapped.bench.unedited
        wide.runs, wide.kind, wide.shape, wide._widened_to = self.runs, self.kind, shape, shape
        try:
            wide.values = [np.broadcast_to(each, shape) for each in self.values]
        except ValueError:
            return None
        same = wide.altered(wide._nudge(0))
        return wide if same is not None and before is not None and is_right(same - before) else None

    def settled(self, change: np.ndarray) -> "Site | None":
        """The same expression, in a run where `change` is added to its values and makes the claim right.

        In a recurrence, its later values and the variables around it are then what a right edit would see.
        """
        other = Site(self.tapped, self.node, self.number)
        parts = np.split(change, np.cumsum([each.size for each in self.values])[:-1])
        other._changes = [part.reshape(each.shape) for part, each in zip(parts, self.values, strict=True)]
        if (
            self._widened_to
            or self.altered(lambda value, run: other._changed(other.note(value), run)) is None
        ):
            return None
        return other if other.is_known and other.runs == self.runs else None

    def _changed(self, value: Any, run: int) -> Any:
        return self.shifted(value, self._changes[run]) if self._changes else value

    @functools.cached_property
    def nudged(self) -> Vector | None:
        """The residual with its value moved a little. None unless it is a quantity of the claim alone."""
        if self.shape is None or self.kind is bool:
            return None
        if self.function.is_shared:
            self._set(self._nudge(1))
            if not self.tapped.bench.keeps_the_value(self.tapped.codes):
                return None
        return self.altered(self._nudge(1))

    @functools.cached_property
    def moves(self) -> np.ndarray | None:
        """The entries of the claim that it feeds."""
        before = self.tapped.bench.unedited
        if before is None or self.nudged is None:
            return None
        moves = _differs(self.nudged, before)
        if self.is_known and self.values[0].dtype.kind == "b":
            flipped = self.altered(lambda value, _: ~value)
            moves |= flipped is not None and _differs(flipped, before)
        # Through a sign or a comparison, only a large change shows.
        for times in (1 / _NUDGE, -1 / _NUDGE):
            if (
                not moves[self.tapped.bench.wrong].all()
                and (far := self.altered(self._nudge(times))) is not None
            ):
                moves |= np.isfinite(far) & ~np.isclose(far, before, 1e-9, 1e-1)
        return moves

    @property
    def covers(self) -> bool:
        """Whether it feeds every wrong entry. A NaN stays one whatever feeds it, and so clears nothing."""
        bench = self.tapped.bench
        if self.moves is None or bench.unedited is None:
            return False
        return bool(self.moves[bench.wrong & np.isfinite(bench.unedited)].all())

    @functools.cached_property
    def is_affine(self) -> bool:
        """Also far away, beyond any kink that is near."""
        before, near = self.tapped.bench.unedited, self.nudged
        far = None if near is None else self.altered(self._nudge(-1 / _NUDGE))
        if before is None or near is None or far is None:
            return False
        gap = _NUDGE * (far - before) + near - before
        return bool((np.abs(gap) <= 2 + 1e-9 * np.abs(far)).all())

    @property
    def place(self) -> tuple[ast.AST, int]:
        """The same for the sites that see the same variables, in the same runs."""
        around = next(each for each in self.function.ancestors(self.node) if isinstance(each, _SCOPES))
        return self.node if self._changes else around, -self.runs if self._changes else self.runs

    def scopes(self) -> list[Scope]:
        """Copies of the variables that it could use, in each of its first runs."""
        if self.place not in self.tapped.scopes:
            found = self.tapped.scopes[self.place] = []
            tap = self.tapped.bench.sandbox.tap

            def record(value: Any, run: int) -> Any:
                if run < limits.MOST_RUNS_KEPT:
                    frame = sys._getframe(3)
                    own = frame.f_code.co_qualname
                    outer = [each for name, each in sorted(tap.frames.items()) if own.startswith(f"{name}.")]
                    variables = {k: frame.f_globals[k] for k in frame.f_code.co_names if k in frame.f_globals}
                    for each in (*outer, frame):
                        variables |= each.f_locals
                    found.append({name: snapshot(each) for name, each in variables.items()})
                return self._changed(value, run)

            self.altered(record)
        return self.tapped.scopes[self.place]


def _differs(residual: Vector, before: Vector) -> np.ndarray:
    return ~np.isclose(residual, before, 1e-12, 1e-3, equal_nan=True)


class Tapped:
    """A function with every site passed through the `Tap`, so that one compilation serves all of them."""

    def __init__(self, function: Editable, bench: Bench) -> None:
        self.function, self.bench = function, bench
        self.example: Any = None  # one of its framework's arrays
        self.scopes: dict[tuple[ast.AST, int], list[Scope]] = {}
        self.open = [node for node in function.nodes if self._is_open(node)]  # all that may be edited
        nodes = [node for node in self.open if isinstance(node, _VALUES) and self._is_read(node)]
        self._sites = {node: Site(self, node, number) for number, node in enumerate(nodes)}
        outermost = [each for each in nodes if self._sites.keys().isdisjoint(function.ancestors(each))]
        self.codes = {
            function: bench.sandbox.version(function, [(each, self._tap(each)) for each in outermost])
        }
        self.run({site: site.note for site in self._sites.values()})
        self.sites = [site for site in self._sites.values() if site.runs]

    def run(self, actions: dict[Site, Callable[[Any], Any]]) -> Vector | None:
        """With the value of each site passed through its action."""
        self.bench.sandbox.tap.actions = {site.number: action for site, action in actions.items()}
        return self.bench.run(self.codes)

    def site_of(self, node: ast.AST) -> Site | None:
        site = self._sites.get(node)  # type: ignore[call-overload]
        return site if site and site.runs else None

    def _is_open(self, node: ast.AST) -> bool:
        sandbox, function, inner = self.bench.sandbox, self.function, None
        for each in (node, *function.ancestors(node)):
            is_handler = isinstance(each, ast.ExceptHandler) and isinstance(inner, ast.stmt)
            if (isinstance(each, _NO_ARITHMETIC) and not is_handler) or each in sandbox.skipped:
                return False
            if inner is not None and sandbox.purity.is_foreign(function, each):
                return False
            inner = each
        return True

    def _is_read(self, node: Any) -> bool:
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return False
        if getattr(self.function.parents[node], "func", None) is node:
            return False
        if isinstance(node, ast.Constant):
            return not isinstance(node.value, str | bytes | type(...))
        names, is_start = dotted(node), isinstance(self.function.parents[node], ast.Attribute)
        return not (names and is_start and isinstance(global_value(self.function, names[0]), ModuleType))

    def _tap(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self._tap, node))
        if not isinstance(node, ast.AST) or self._sites.keys().isdisjoint(ast.walk(node)):
            return node
        copy: Any = ast.copy_location(
            syntax.changed(node, **{k: self._tap(v) for k, v in ast.iter_fields(node)}), node
        )
        site = self._sites.get(node)  # type: ignore[call-overload]
        return ast.copy_location(tap_call("see", ast.Constant(site.number), copy), node) if site else copy

    def statements(self) -> Iterator[tuple[Any, list[Site]]]:
        """Those that ran, each with its sites, outermost first."""
        found: dict[ast.AST, list[Site]] = {}
        for site in self.sites:
            found.setdefault(site.statement, []).append(site)
        return iter(found.items())
