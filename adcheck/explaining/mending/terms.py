"""The terms that an edit may bring in at one place, each with its values there.

They are the variables in scope, their sizes, the expressions that the function and its derivative already
have, and the usual factors of calculus applied to those.
"""

import ast
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from adcheck.explaining.arrays import is_array, is_tensor, to_numpy
from adcheck.explaining.mending import syntax
from adcheck.explaining.mending.dialect import Dialect
from adcheck.explaining.mending.functions import Editable
from adcheck.explaining.mending.sandbox import Sandbox
from adcheck.explaining.mending.sites import Scope, Site
from adcheck.explaining.mending.variations import is_sparse

# In names and numbers. A longer expression is a formula, and no term.
_LONGEST_COPIED, _LONGEST_IMITATED = 12, 5
_MOST_COPIED, _MOST_OPERANDS, _MOST_PAIRED = 400, 60, 14
# A vector this short may be a list of parameters, whose entries are terms.
_MOST_PARAMETERS = 8
_MOST_ALIKE = 6
_A_VARIABLE = 1.1  # the most that one costs
_LARGEST_PRODUCT = 1_000_000

# Functions whose slope is another function of the same library, up to its sign.
_SLOPES = {"sin": "cos", "cos": "sin", "sinh": "cosh", "cosh": "sinh", "abs": "sign", "cdf": "pdf"}
_SLOPES |= {"gammaln": "digamma", "lgamma": "digamma", "logsumexp": "softmax"}

# A template, what it computes, and what it adds to a term's cost. `{name}` is a function of the library.
_UNARY: list[tuple[str, Callable[[Any], Any], float]] = [
    ("a ** 2", np.square, 0.5),
    ("a ** 3", lambda a: a**3, 0.9),
    ("1 - a", lambda a: 1 - a, 0.8),
    ("1 + a", lambda a: 1 + a, 0.9),
    ("a - 1", lambda a: a - 1, 0.9),
    ("1 - a ** 2", lambda a: 1 - a**2, 1.0),
    ("1 + a ** 2", lambda a: 1 + a**2, 1.2),
    ("a > 0", lambda a: 1.0 * (a.real > 0), 0.8),
    ("a < 0", lambda a: 1.0 * (a.real < 0), 1.2),
    ("a <= 0", lambda a: 1.0 * (a.real <= 0), 1.3),
    *((f"{{{name}}}(a)", getattr(np, name), 1.0) for name in ("sqrt", "exp", "log", "sin", "cos", "sign")),
    *((f"{{{name}}}(a)", getattr(np, name), 1.3) for name in ("abs", "tanh", "sinh", "cosh")),
    ("{exp}(-a)", lambda a: np.exp(-a), 1.2),
    ("1 + {exp}(-a)", lambda a: 1 + np.exp(-a), 1.7),
    ("1 + {exp}(a)", lambda a: 1 + np.exp(a), 1.7),
    ("1 - {tanh}(a) ** 2", lambda a: 1 - np.tanh(a) ** 2, 1.5),
    ("{sqrt}(1 - a ** 2)", lambda a: np.sqrt(1 - a**2), 1.8),
    ("{sigmoid}(a)", lambda a: 1 / (1 + np.exp(-a)), 1.2),
    ("{abs}(a) < 1", lambda a: 1.0 * (np.abs(a) < 1), 1.8),
]


class Term:
    def __init__(
        self, node: Callable[[], ast.expr], cost: float, value: Callable[[int], np.ndarray], runs: int
    ) -> None:
        """`value` gives its value in one run of the line. Most terms are never needed as a tree."""
        self._node, self.cost, self.value, self.runs = node, cost, functools.cache(value), runs
        self.shape = self.value(0).shape
        self.is_a_mask = False

    @functools.cached_property
    def node(self) -> ast.expr:
        return self._node()

    @functools.cached_property
    def scalar(self) -> float | None:
        """Its value, if that is one real number in all runs."""
        values = {each.item() if each.shape == () else None for each in map(self.value, range(self.runs))}
        value = values.pop()
        return None if values or not isinstance(value, float) else value


def _known(node: ast.expr, cost: float, values: Sequence[np.ndarray]) -> Term:
    term = Term(
        lambda: node,
        cost,
        lambda run: 1.0 * values[run].astype(np.result_type(values[run], float)),
        len(values),
    )
    term.is_a_mask = values[0].dtype.kind == "b" and bool(term.shape)
    return term


def _derived(template: str, compute: Callable[..., Any], cost: float, *parts: Term) -> Iterator[Term]:
    def node() -> ast.expr:
        return syntax.expression(
            template, **{name: each.node for name, each in zip("ab", parts, strict=False)}
        )

    def value(run: int) -> np.ndarray:
        return np.asarray(compute(*(each.value(run) for each in parts)))

    with contextlib.suppress(ValueError, TypeError):  # the shapes do not fit
        yield Term(node, cost + sum(each.cost for each in parts), value, parts[0].runs)


def quotations(sandbox: Sandbox) -> list[ast.expr]:
    """The expressions of all the functions that are safe to run elsewhere."""
    found: dict[str, Any] = {}
    for function in sandbox.functions:
        for node in function.nodes if len(found) < _MOST_COPIED else ():
            if _is_quotable(function, node) and sandbox.purity.is_repeatable(function, node):
                for each in (node, _inlined(function, node, sandbox)):
                    found.setdefault(syntax.key(each), each)
    return [each for each in found.values() if syntax.size(each) <= _LONGEST_COPIED]


def _is_quotable(function: Editable, node: Any) -> bool:
    kinds = (ast.Name, ast.BinOp, ast.Call, ast.Subscript, ast.Attribute, ast.Compare, ast.UnaryOp)
    if isinstance(node, ast.Constant):
        return isinstance(node.value, float) and not (2 * node.value).is_integer()
    is_callee = getattr(function.parents[node], "func", None) is node
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    return isinstance(node, kinds) and is_read and not is_callee and syntax.size(node) <= _LONGEST_COPIED


def _inlined(function: Editable, node: Any, sandbox: Sandbox) -> Any:
    """With the function's own variables written out, since another function may not have them."""
    definitions = {
        each.targets[0].id: each.value
        for each in function.tree.body
        if isinstance(each, ast.Assign) and isinstance(each.targets[0], ast.Name) and each in function.parents
    }
    for name in [each for each in ast.walk(node) if isinstance(each, ast.Name) and each is not node]:
        if name.id in definitions and sandbox.purity.is_repeatable(function, definitions[name.id]):
            node = syntax.substituted(node, name, definitions[name.id])
    return node


class Terms:
    def __init__(self, site: Site, quoted: Sequence[ast.expr], dialect: Dialect) -> None:
        self.site, self.dialect, self._quoted = site, dialect, quoted
        self.scopes = site.scopes()
        self._seen: set[str] = set()

    def _evaluated(self, nodes: Iterable[tuple[ast.expr, float]]) -> list[Term]:
        bench, found = self.site.tapped.bench, []
        new = [(node, cost) for node, cost in nodes if not self._is_repeat(node)]

        def evaluate_all() -> None:
            with bench.setting(), getattr(bench.target.backend, "context", contextlib.nullcontext)():
                for node, cost in new:
                    with contextlib.suppress(Exception):
                        code = compile(syntax.key(node), "<term>", "eval")
                        values: list[Any] = [to_numpy(eval(code, scope)) for scope in self._namespaces]
                        if values and all(each is not None and each.size for each in values):
                            found.append(_known(node, cost, values))

        bench.sandbox.run(evaluate_all, {}, seconds=np.inf)
        return found

    @functools.cached_property
    def _namespaces(self) -> list[Scope]:
        return [self.site.function.namespace | scope for scope in self.scopes]

    def _is_repeat(self, node: ast.expr) -> bool:
        was_seen = (key := syntax.key(node)) in self._seen
        self._seen.add(key)
        return was_seen

    @functools.cached_property
    def variables(self) -> list[Term]:
        """Local names and what they hold, and the globals that any of the functions reads."""
        return self._evaluated(self._variables())

    def holding(self, is_wanted: Callable[[Any], bool]) -> list[ast.expr]:
        """The names in scope of values that are no arrays of numbers, such as sparse matrices."""
        return [syntax.name(name) for scope in self.scopes[:1] for name in scope if is_wanted(scope[name])]

    def _variables(self) -> Iterator[tuple[ast.expr, float]]:
        loops = (each for each in self.site.function.nodes if isinstance(each, ast.For | ast.AugAssign))
        counters = {getattr(each.target, "id", "") for each in loops if self.site.runs == 1}
        for name, value in (self.scopes[0] if self.scopes else {}).items():
            if not name.isidentifier() or name.strip("_") in ("", "class"):
                continue
            # After its loop, a counter is a number that means nothing.
            yield (node := syntax.name(name)), 1.0 + (name in counters and type(value) is int)
            if isinstance(value, dict) and name not in self._tables:
                keys = [key for key in value if isinstance(key, str)][:_MOST_OPERANDS]
                yield from ((ast.Subscript(node, ast.Constant(key), ast.Load()), 1.1) for key in keys)
            elif not (is_array(value) or is_sparse(value)) and not isinstance(
                value, ModuleType | type | FunctionType
            ):
                fields = [*getattr(value, "__dict__", ()), *getattr(value, "_fields", ())][:_MOST_OPERANDS]
                yield from (
                    (ast.Attribute(node, each, ast.Load()), 1.1) for each in fields if each.isidentifier()
                )
        for each in self._quoted:
            if isinstance(each, ast.Name | ast.Attribute) and getattr(each, "attr", "") not in (
                "T",
                "mT",
                "size",
            ):
                yield each, 1.1

    @functools.cached_property
    def _tables(self) -> set[str]:
        """What the code picks from by a computed key. To spell out that key would freeze it."""
        nodes = [node for each in self.site.tapped.bench.sandbox.functions for node in each.nodes]
        picks = [(each.value, each.slice) for each in nodes if isinstance(each, ast.Subscript)]
        gets: list[Any] = [each for each in nodes if syntax.callee_name(each) == "get"]
        picks += [
            (each.func.value, key) for each in gets if hasattr(each.func, "value") for key in each.args[:1]
        ]
        return {syntax.key(table) for table, key in picks if not isinstance(key, ast.Constant)}

    def _sizes(self) -> Iterator[tuple[ast.expr, float]]:
        nodes: list[Any] = [*self._quoted, *self.site.function.nodes]
        # The length of a list of parameters is fixed, and equals a factor only by chance.
        listed = [each.value for each in nodes if syntax.number_in(getattr(each, "slice", None))]
        listed += [each.value for each in nodes if isinstance(getattr(each, "targets", [0])[0], ast.Tuple)]
        parameters = set(map(syntax.key, listed))
        # An integer that is handed to a call, as in `x.mean(axis)`, may say which axis is meant.
        calls = [each for each in nodes if isinstance(each, ast.Call)]
        handed = {
            syntax.key(each) for call in calls for each in (*call.args, *(k.value for k in call.keywords))
        }
        scope = self.scopes[0] if self.scopes else {}
        axes = [name for name, value in scope.items() if type(value) is int and name in handed]
        for each in self.variables:
            for name in (name for name in axes if len(each.shape) > max(1, scope[name], -scope[name] - 1)):
                yield syntax.expression(f"a.shape[{name}]", a=each.node), 1.05
            if each.shape:
                is_fixed = len(each.shape) == 1 and each.shape[0] <= _MOST_PARAMETERS
                is_fixed &= syntax.key(each.node) in parameters
                yield syntax.expression("len(a)", a=each.node), 1.8 if is_fixed else 1.2
            for axis in range(1, len(each.shape)):
                yield syntax.expression(f"a.shape[{axis}]", a=each.node), 1.3
            if len(each.shape) > 1:
                is_torch = (
                    is_tensor(self.scopes[0].get(getattr(each.node, "id", ""))) or self.dialect.is_torch
                )
                yield syntax.expression("a.numel()" if is_torch else "a.size", a=each.node), 1.3

    @property
    def counts(self) -> list[Term]:
        """Of the masks that keep every entry, which so equal a size."""
        masks = (each for each in self.variables if each.is_a_mask and each.value(0).all())
        return [count for each in masks for count in _derived("a.sum()", np.sum, 0.2, each)]

    def _entries(self) -> Iterator[tuple[ast.expr, float]]:
        """Of what the code indexes already, at the indices that it uses."""
        indexed = [each for each in self._quoted if isinstance(each, ast.Subscript)]
        own = [each for each in self.site.function.nodes if isinstance(each, ast.Subscript)]
        simple = [
            each for each in own if not any(isinstance(part, ast.Call) for part in ast.walk(each.slice))
        ]
        indices = {syntax.key(each.slice): each.slice for each in (*simple, *indexed)}
        for value in {syntax.key(each.value): each.value for each in indexed}.values():
            for index in list(indices.values())[:_MOST_PAIRED]:
                yield ast.Subscript(value, index, ast.Load()), 1.5
                for step in (1, -1) if isinstance(index, ast.Name) else ():
                    yield ast.Subscript(value, syntax.plus(index, syntax.literal(step)), ast.Load()), 1.65
        for each in self.variables:
            if len(each.shape) == 1 and each.shape[0] <= _MOST_PARAMETERS and any(map(str.isdigit, indices)):
                yield from ((syntax.expression(f"a[{k}]", a=each.node), 1.6) for k in range(each.shape[0]))

    def _rows(self) -> Iterator[tuple[ast.expr, float]]:
        """In a loop, each array or list at the loop's own index."""
        scope = self.scopes[0] if self.scopes else {}
        rows = [each.node for each in self.variables if each.shape]
        rows += [syntax.name(name) for name, value in scope.items() if type(value) in (list, tuple)]
        loops = (each for each in self.site.function.ancestors(self.site.node) if isinstance(each, ast.For))
        for index in [each.target.id for each in loops if isinstance(each.target, ast.Name)]:
            yield from ((syntax.expression(f"a[{index}]", a=each), 1.5) for each in rows)

    @functools.cached_property
    def plain(self) -> list[Term]:
        """What is written somewhere already, and the sizes."""
        variables = self.variables
        quoted = ((each, 0.8 + 0.25 * syntax.size(each)) for each in self._quoted)
        # A size that the code already takes reads best, and after it that of the earliest argument.
        written = set(map(syntax.key, self._quoted))
        sizes = (
            (node, cost + at / 1000 - 0.1 * (syntax.key(node) in written))
            for at, (node, cost) in enumerate(self._sizes())
        )
        found = variables + self._evaluated(itertools.chain(sizes, quoted, self._entries(), self._rows()))
        return sorted(found, key=lambda each: each.cost)

    def _imitations(self) -> Iterator[tuple[ast.expr, float]]:
        """A call that is written for one variable, as in `x.mean(dim=1)`, with another in its place."""
        shapes = {syntax.key(each.node): each.shape for each in self.variables}
        for node in self._quoted:
            if not isinstance(node, ast.Call):
                continue
            if other := _SLOPES.get(getattr(node.func, "attr", "")):
                yield (
                    syntax.changed(node, func=syntax.changed(node.func, attr=other)),
                    1.2 + 0.25 * syntax.size(node),
                )
            if syntax.size(node) > _LONGEST_IMITATED:
                continue
            for old in (
                each for each in ast.walk(node) if isinstance(each, ast.Name) and each is not node.func
            ):
                if old.id not in shapes and old.id in self.site.function.namespace:  # such as `np`
                    continue
                for new in self.variables[:_MOST_PAIRED]:
                    if shapes.get(old.id, new.shape) == new.shape:
                        yield syntax.substituted(node, old, new.node), 1.4 + 0.25 * syntax.size(node)

    @functools.cached_property
    def everything(self) -> list[Term]:
        """The cheapest first, less those that only repeat another's values."""
        plain = self.plain
        operands = _distinct(plain)[:_MOST_OPERANDS]
        paired = [each for each in operands if each.cost < 1.2][:_MOST_PAIRED]
        found = [*plain, *self._evaluated(self._imitations())]
        for each in operands:
            found += [*self._functions_of(each), *self._rearrangements(each)]
        for a, b in itertools.product(paired, paired):
            found += self._combinations(a, b)
        for a, b in itertools.product(paired, operands):
            found += self._matrix_products(a, b) if len(a.shape) == 2 and b not in paired else ()
        return _distinct(sorted(found, key=lambda each: each.cost))

    def _spelled(self, template: str) -> str | None:
        name = template.partition("{")[2].partition("}")[0]
        callee = self.dialect.callee(name) if name else ""
        return None if callee is None else template.format(**{name or "_": callee})

    def _derived(
        self, template: str, compute: Callable[..., Any], cost: float, *parts: Term
    ) -> Iterator[Term]:
        if spelled := self._spelled(template):
            yield from _derived(spelled, compute, cost, *parts)

    def _functions_of(self, a: Term) -> Iterator[Term]:
        for template, compute, cost in _UNARY:
            yield from self._derived(template, compute, cost, a)
        if np.iscomplexobj(a.value(0)):
            yield from _derived("a.conj()", np.conj, 0.5, a)

    def _rearrangements(self, a: Term) -> Iterator[Term]:
        dimensions = len(a.shape)
        if dimensions == 1 and a.shape[0] ** 2 < _LARGEST_PRODUCT:
            yield from self._derived("{diag}(a)", np.diag, 1.0, a)
            yield from self._derived("{eye}(len(a))", lambda a: np.eye(len(a)), 0.8, a)
        if dimensions in (1, 2):
            yield from _derived(
                "a[:, None]" if dimensions == 1 else "a[:, :, None]", lambda a: a[..., None], 0.4, a
            )
        if dimensions == 2:
            yield from _derived("a.T", np.transpose, 0.4, a)
            yield from _derived("a[:, None, :]", lambda a: a[:, None], 0.6, a)
            yield from self._derived("{diag}(a)", np.diag, 1.2, a)
        yield from self._reductions(a, ("sum", "mean"), 1.0)
        for square in _derived("a ** 2", np.square, 0.3, a) if a.cost < 1.2 else ():
            yield from self._reductions(square, ("sum",), 1.0)

    def _reductions(self, a: Term, names: Sequence[str], cost: float) -> Iterator[Term]:
        dimensions = len(a.shape)
        ways: list[tuple[int | None, bool]] = [(None, False)] * bool(dimensions)
        if dimensions > 1:
            ways += [(axis, keep) for axis in range(dimensions) for keep in (False, True) if axis or not keep]
        for name, (axis, keep) in itertools.product(names, ways):
            compute = functools.partial(getattr(np, name), axis=axis, keepdims=keep)
            yield from _derived(self.dialect.reduction(name, axis, keep), compute, cost, a)

    def _matrix_products(self, a: Term, b: Term) -> Iterator[Term]:
        if a.shape and b.shape:
            yield from _derived("a @ b", _matmul, 0.3, a, b)
            yield from (
                _derived("a.T @ b", lambda a, b: _matmul(a.T, b), 0.5, a, b) if len(a.shape) == 2 else ()
            )
            yield from (
                _derived("a @ b.T", lambda a, b: _matmul(a, b.T), 0.5, a, b) if len(b.shape) == 2 else ()
            )

    def _combinations(self, a: Term, b: Term) -> Iterator[Term]:
        is_small = a.value(0).size * b.value(0).size < _LARGEST_PRODUCT
        if len(a.shape) == len(b.shape) == 1 and is_small:
            yield from self._derived("{outer}(a, b)", np.outer, 0.5, a, b)
        yield from self._matrix_products(a, b)
        if a is b:
            return
        yield from _derived("a - b", np.subtract, 0.3, a, b)
        yield from _derived("a + b", np.add, 0.4, a, b)
        yield from _derived("a > b", lambda a, b: 1.0 * (a.real > b.real), 0.6, a, b)
        yield from _derived("a == b", lambda a, b: 1.0 * (a == b), 0.9, a, b)
        if not b.shape:
            yield from self._derived("{abs}(a) <= b", lambda a, b: 1.0 * (abs(a) <= b.real), 1.0, a, b)
            yield from _derived("a ** (b - 1)", lambda a, b: a ** (b - 1), 1.0, a, b)
        for both in _derived("a * b", np.multiply, 0.0, a, b) if a.shape and b.shape else ():
            yield from self._reductions(both, ("sum", "mean"), 0.8)


def _matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if (a.size // a.shape[-1]) * (b.size // a.shape[-1]) > _LARGEST_PRODUCT:
        raise ValueError("too large to be a term")
    return a @ b


def _distinct(terms: Iterable[Term]) -> list[Term]:
    """An array that is the same number throughout, or not finite, is no use as a term either."""
    found: dict[Any, list[Term]] = {}
    for term in terms:
        with contextlib.suppress(ValueError, TypeError):  # its shapes fit only in some runs
            ends = [term.value(0), term.value(term.runs - 1)]
            is_varied = any(each.size == 1 or (each != each.flat[0]).any() for each in ends) or term.runs > 1
            is_varied |= term.cost <= _A_VARIABLE and ends[0].flat[0] not in (0, 1)  # such as equal counts
            if is_varied and all(np.isfinite(each).all() for each in ends):
                rounded = (each.astype(np.complex64).tobytes() for each in ends)
                alike = found.setdefault((term.shape, *rounded), [])
                # A count may equal another number by chance.
                if len(alike) < (_MOST_ALIKE if term.scalar and term.scalar.is_integer() else 1):
                    alike.append(term)
    return sorted((term for alike in found.values() for term in alike), key=lambda each: each.cost)
