"""The slips that people make in typing a formula, each undone in every way that it could have been made."""

import ast
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from adcheck.explaining.mending import axes, brackets, syntax
from adcheck.explaining.mending.dialect import Dialect
from adcheck.explaining.mending.purity import full_name
from adcheck.explaining.mending.sites import Tapped
from adcheck.explaining.mending.syntax import changed
from adcheck.explaining.mending.terms import Term, Terms
from adcheck.explaining.mending.variations import is_sparse

Rewrite = tuple[ast.AST, float]  # a new node, and its cost

_CONFUSED_OPERATORS: dict[type, Sequence[type]] = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add, ast.Mult),
    ast.Mult: (ast.Div, ast.MatMult, ast.Add, ast.Sub, ast.Pow),
    ast.Div: (ast.Mult, ast.Sub),
    ast.FloorDiv: (ast.Div,),
    ast.MatMult: (ast.Mult,),
    ast.Pow: (ast.Mult,),
    ast.BitAnd: (ast.BitOr,),
    ast.BitOr: (ast.BitAnd,),
    ast.BitXor: (ast.Pow,),
}
_COMPARISONS = (ast.Gt, ast.Lt, ast.GtE, ast.LtE, ast.Eq, ast.NotEq)
_CONFUSED_FUNCTIONS = [
    ("sin", "cos", "tan"),
    ("sinh", "cosh", "tanh"),
    ("tanh", "tan", "sigmoid"),
    ("sin", "sinh"),
    ("cos", "cosh"),
    ("exp", "expm1", "log", "exp2"),
    ("log", "log1p", "log2", "log10"),
    ("sqrt", "rsqrt", "square"),
    ("abs", "sign"),
    ("sum", "mean", "prod", "cumsum"),
    ("max", "min"),
    ("argmax", "argmin"),
    ("maximum", "minimum"),
    ("std", "var"),
    ("real", "imag"),
    ("zeros", "ones", "eye"),
    ("zeros", "empty"),
    ("zeros_like", "ones_like", "empty_like"),
    ("triu", "tril"),
    ("triu_indices", "tril_indices"),
    ("dot", "outer", "multiply"),
    ("fft", "ifft"),
    ("convolve", "correlate"),
    ("repeat", "tile"),
    ("softmax", "log_softmax"),
    ("erf", "erfc"),
    ("gamma", "gammaln", "digamma"),
    ("lgamma", "digamma"),
    ("pdf", "cdf", "sf"),
    ("set", "add"),
    ("add", "subtract"),
    ("add_", "sub_", "copy_"),
    ("mul", "div"),
    ("mul_", "div_"),
    ("scatter", "scatter_add"),
    ("scatter_", "scatter_add_"),
    ("index_copy", "index_add"),
    ("index_copy_", "index_add_"),
]
_REDUCTIONS = axes.REDUCTIONS | {"norm", "roll"}
_COPIES = ("copy", "deepcopy", "clone")  # no derivative is wrong for having one
_WRAPPERS = ("sqrt", "exp", "log", "abs", "sign", "sin", "cos", "tanh", "sigmoid")
_SLICES = [(1, None), (None, -1), (None, None), (1, -1), (2, None), (None, -2)]
_MOST_SWAPPED = 8
_LARGEST_BROADCAST = 5_000


class Rewriter:
    def __init__(self, tapped: Tapped, dialect: Dialect, terms: Terms, axis_names: set[str]) -> None:
        self.tapped, self.function, self.dialect = tapped, tapped.function, dialect
        self.variables, self.sparse = terms.variables, terms.holding(is_sparse)
        self._terms, self._axis_names = terms, axis_names
        # An edit that changes a shape can only help if a shape is what is wrong.
        self.is_misshapen = tapped.bench.unedited is None
        # A column broadcast against a row has as many entries as the two multiplied.
        self.may_broadcast = all(math.prod(each.shape) <= _LARGEST_BROADCAST for each in self.variables)

    def of(self, node: Any) -> Iterator[Rewrite]:
        if method := getattr(self, f"_{type(node).__name__.lower()}", None):
            yield from method(node)
        if getattr(self.function.parents[node], "iter", None) is node:
            yield from self._backwards(node)
        if getattr(self.function.parents[node], "slice", None) is node:
            yield from ((each, 0.9) for each in self._terms.holding(lambda value: type(value) is slice))
        site = self.tapped.site_of(node)
        if site and site.kind in (tuple, list) and axes.is_an_axis(self.function, node):
            yield from self._inverse_order(node)
        if site and site.is_absent:
            yield from ((term.node, term.cost) for term in self.variables)
        elif site and site.shape is not None:
            if site.kind is int and self._counts(node):
                yield from self._off_by_one(node)
                if isinstance(node, ast.Name) and site.runs > 1:  # a lost stride
                    strides = (each for each in self._integers if each.scalar != 1)
                    yield from ((syntax.product(node, [(each.node, 1)]), 0.5 + each.cost) for each in strides)
                if isinstance(node, ast.Name | ast.Attribute) and not syntax.is_minus(site.parent):
                    yield syntax.negated(node), 0.7
            elif not isinstance(node, ast.Constant):
                yield from self._value(node, site.shape, site.is_known and site.values[0].dtype.kind)
            yield from self._other_variables(node, site.shape, site.kind is int and self._counts(node))

    def _inverse_order(self, order: Any) -> Iterator[Rewrite]:
        """The adjoint of a transposition. An axis that is counted from the end would be sorted first."""
        argsort, mod = map(self.dialect.callee, ("argsort", "mod"))
        templates = [f"{argsort}(a)", f"{argsort}({mod}(a, len(a)))"] if argsort and mod else []
        templates.append("[[k % len(a) for k in a].index(i) for i in range(len(a))]")
        if syntax.callee_name(self.function.parents[order]) == "argsort":
            templates = [f"{mod}(a, len(a))"] if mod else []
        for rank, each in enumerate(templates):
            yield syntax.expression(each, a=order), 0.6 + rank / 10

    def _counts(self, node: ast.AST) -> bool:
        """Whether an integer may be an index, an axis or a bound, and so must stay an integer."""
        around = (
            each for each in self.function.ancestors(node) if not isinstance(each, ast.BinOp | ast.UnaryOp)
        )
        site = self.tapped.site_of(self.function.parents[node])
        is_operand = isinstance(self.function.parents[node], ast.BinOp) and site and site.kind is not int
        return not is_operand and next(around, None) is not None

    @property
    def _integers(self) -> list[Term]:
        """The variables that hold one positive count throughout."""
        counts = (each for each in self.variables if each.scalar and each.scalar > 0)
        return [each for each in counts if each.value(0) % 1 == 0][:_MOST_SWAPPED]

    @property
    def _axes(self) -> list[ast.expr]:
        """The variables in scope that the code uses as an axis."""
        scalars = (each.node for each in self.variables if each.scalar is not None)
        return [each for each in scalars if syntax.key(each) in self._axis_names]

    def _shape(self, node: ast.AST) -> tuple[int, ...]:
        site = self.tapped.site_of(node)
        return (site and site.shape) or ()

    # Any value

    def _off_by_one(self, node: Any) -> Iterator[Rewrite]:
        if syntax.number_in(node) is None and not syntax.is_operation(
            self.function.parents[node], ast.Add, ast.Sub
        ):
            yield from ((_stepped(node, step), 0.9) for step in (1, -1))

    def _backwards(self, steps: Any) -> Iterator[Rewrite]:
        """An adjoint goes through the steps of a loop from the last to the first."""
        is_lazy = syntax.callee_name(steps) in ("zip", "enumerate")
        yield syntax.expression("reversed(list(a))" if is_lazy else "reversed(a)", a=steps), 1.2

    def _value(self, node: Any, shape: tuple[int, ...], kind: str | bool) -> Iterator[Rewrite]:
        parent: Any = self.function.parents[node]
        if not syntax.is_operation(parent, ast.Mult, ast.Div) and not syntax.is_minus(parent) and kind != "b":
            yield syntax.negated(node), 0.7
            yield from ((syntax.product(node, (), Fraction(2) ** power), 1.6) for power in (1, -1))
        if kind == "b":
            yield ast.UnaryOp(ast.Invert(), node), 1.2
        if len(shape) > 1 and (
            self.is_misshapen or shape[-1] == shape[-2] or (1 in shape[-2:] and self.may_broadcast)
        ):
            yield self.dialect.transposed(node, len(shape)), 0.8
        if kind == "c":
            # `2 * A.conj().T` reads better than `(2 * A.T).conj()`.
            yield syntax.expression("a.conj()", a=node), 0.7 + 0.1 * (not isinstance(node, ast.Name))
            yield syntax.expression("a.real", a=node), 1.2
        if not (syntax.is_operation(parent, ast.Pow) and parent.left is node) and not syntax.is_operation(
            node, ast.Pow
        ):
            yield syntax.raised(node, 2), 0.8
            yield syntax.raised(node, 3), 1.6
        yield syntax.expression("1 - a", a=node), 1.6
        yield from ((_stepped(node, step), 1.7) for step in (1, -1))
        yield syntax.expression("1 / a", a=node), 1.8
        if (exp := self.dialect.callee("exp")) and isinstance(parent, ast.Assign):
            yield syntax.expression(f"1 / (1 + {exp}(-a))", a=node), 2.0
        names = (*_WRAPPERS, "diag") if self.may_broadcast else _WRAPPERS
        yield from ((call, 1.9) for name in names if (call := self.dialect.call(name, node)))
        yield from self._reshaped(node, shape)
        yield from self._mapped_back(node, shape, kind)
        # A result may be too small because its one full term or factor was lost.
        for term in self.variables if self.is_misshapen and isinstance(parent, ast.stmt | ast.Tuple) else ():
            if len(term.shape) > len(shape):
                sums = (syntax.plus(node, term.node, subtract) for subtract in (False, True))
                yield from (
                    (each, 0.8 + term.cost) for each in (*sums, syntax.product(node, [(term.node, 1)]))
                )

    def _mapped_back(self, node: Any, shape: tuple[int, ...], kind: str | bool) -> Iterator[Rewrite]:
        """By an adjoint that no fit finds: of a sparse or a symmetric matrix, or of a permutation."""
        for matrix in self.sparse if shape else ():
            yield syntax.expression("a.T @ b", a=matrix, b=node), 1.3
            yield syntax.expression("a @ b", a=matrix, b=node), 1.6
        for term in (each for each in self.variables if shape and each.shape == shape[:1] * 2):
            if np.array_equal(term.value(0), term.value(0).T):
                yield syntax.expression("a.T @ b", a=term.node, b=node), 2.2
        for term in (each for each in self.variables if len(shape) and each.shape == shape[:1]):
            inverse = self.dialect.call("argsort", term.node)
            if inverse and np.array_equal(np.sort(term.value(0)), np.arange(shape[0])):
                if syntax.key(term.node) == syntax.key(node):
                    yield inverse, 1.0
                elif kind != "i":
                    yield syntax.expression("a[i]", a=node, i=inverse), 1.4
                    yield syntax.expression("a[i]", a=node, i=term.node), 1.5

    def _reshaped(self, node: Any, shape: tuple[int, ...]) -> Iterator[Rewrite]:
        cost = 1.0 if self.is_misshapen else 1.8
        templates = ["a.clone()" if self.dialect.is_torch else "a.copy()"] * (
            bool(shape) and isinstance(node, ast.Name)
        )
        templates += ["a.flip(0)" if self.dialect.is_torch else "a[::-1]"] * bool(shape)
        if self.may_broadcast:
            templates += {1: ["a[:, None]"], 2: ["a[:, :, None]", "a[:, None, :]", "a + a.T"]}.get(
                len(shape), []
            )
        templates += [self.dialect.reduction(name) for name in ("sum", "mean") if shape]
        for axis, keep in itertools.product(range(len(shape)) if len(shape) > 1 else (), (False, True)):
            templates.append(self.dialect.reduction("sum", axis, keep))
        if self.is_misshapen and shape:
            templates += ["a.ravel()", "a[1:]", "a[:-1]"]
        yield from ((syntax.expression(each, a=node), cost) for each in templates)

    def _other_variables(self, node: Any, shape: tuple[int, ...], is_integer: bool) -> Iterator[Rewrite]:
        is_named = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Constant | ast.Call)
        if not (is_named or (is_integer and syntax.number_in(node))):
            return
        if is_integer and axes.is_an_axis(self.function, node):
            yield from ((each, 0.5) for each in self._axes)
        cost = 0.0 if isinstance(node, ast.Name | ast.Attribute) else 0.7
        for term in self.variables:
            is_alike = term.shape == shape or self.is_misshapen
            if is_integer and not (term.value(0) == term.value(0).round()).all():
                continue
            may_fit = is_alike or not (term.shape and shape) or (self.may_broadcast and not cost)
            if may_fit and syntax.key(term.node) != syntax.key(node):
                yield term.node, term.cost + cost + (0 if is_alike else 0.8)

    # By the kind of node

    def _binop(self, node: ast.BinOp) -> Iterator[Rewrite]:
        if isinstance(node.op, ast.Mult):
            yield syntax.product(node.left, [(node.right, -1)]), 0.45
        for rank, operator in enumerate(_CONFUSED_OPERATORS.get(type(node.op), ())):
            is_huge = operator is ast.Pow and getattr(self.tapped.site_of(node), "kind", None) is int
            if not is_huge and (
                operator is not ast.MatMult or (self._shape(node.left) and self._shape(node.right))
            ):
                yield changed(node, op=operator()), 0.5 if rank == 0 else 1.2 if rank == 1 else 1.6
        if isinstance(node.op, ast.FloorDiv):  # the last, partial block
            yield syntax.expression("(a + b - 1) // b", a=node.left, b=node.right), 0.4
        if not isinstance(node.op, ast.Add | ast.Mult):
            yield changed(node, left=node.right, right=node.left), 0.75
        # Too many blocks often do no harm, so almost any larger count would pass.
        yield node.left, 1.2 if isinstance(node.op, ast.FloorDiv) else 0.7
        if not isinstance(node.op, ast.FloorDiv):
            yield syntax.negated(node.right) if isinstance(node.op, ast.Sub) else node.right, 0.8
        if isinstance(node.op, ast.MatMult) and syntax.is_operation(inner := node.left, ast.MatMult):
            yield changed(node, left=changed(inner, right=node.right), right=inner.right), 0.75  # type: ignore[attr-defined]
        if isinstance(node.op, ast.MatMult) and (self.is_misshapen or len({*self._shape(node)}) == 1):
            for a, b in itertools.permutations((node.left, node.right)):
                for left, right in itertools.product((a, syntax.flipped(a)), (b, syntax.flipped(b))):
                    yield ast.BinOp(left, node.op, right), 1.4
        is_vectors = len(self._shape(node.left)) == len(self._shape(node.right)) == 1
        vectors: list[Any] = [node.left, node.right]
        outer = self.dialect.call(
            "outer", *(each.value if getattr(each, "attr", "") == "T" else each for each in vectors)
        )
        if isinstance(node.op, ast.Mult | ast.MatMult) and is_vectors and outer and self.may_broadcast:
            yield outer, 1.2
        if isinstance(node.op, ast.Pow) and syntax.number_in(node.right) is None:
            yield from ((changed(node, right=_stepped(node.right, step)), 0.9) for step in (1, -1))
        if not isinstance(self.function.parents[node], ast.BinOp) or brackets.is_bracketed(
            self.function, node
        ):
            yield from brackets.regrouped(node)
        for side in ("left", "right"):
            yield from brackets.moved_into_a_call(node, side, self._operands(getattr(node, side)))

    def _unaryop(self, node: ast.UnaryOp) -> Iterator[Rewrite]:
        yield node.operand, 0.5

    def _constant(self, node: Any) -> Iterator[Rewrite]:
        value, parent = node.value, self.function.parents[node]
        if isinstance(value, bool):
            yield ast.Constant(not value), 0.8
        elif isinstance(value, int | float):
            near = [value + 1, value - 1, -value, *[value + 2, value - 2] * (value == int(value))]
            near += [2 * value, value / 2] * isinstance(value, float)
            for rank, each in enumerate(near):
                is_plain = rank < 3 and (each >= 0 or not syntax.is_operation(parent, ast.Pow))
                if each != value and (each >= 0 or not syntax.is_minus(parent)):
                    yield syntax.literal(round(each, 12)), 0.65 if is_plain else 1.3
        elif isinstance(value, str) and "->" in value:
            yield from ((ast.Constant(each), 1.0) for each in _other_subscripts(value))
        elif isinstance(value, str) and isinstance(parent, ast.Subscript):
            strings = (
                getattr(each.slice, "value", 0)
                for each in self.function.nodes
                if isinstance(each, ast.Subscript)
            )
            yield from ((ast.Constant(each), 1.0) for each in dict.fromkeys(strings) if isinstance(each, str))

    def _name(self, node: ast.Name) -> Iterator[Rewrite]:
        """An array that is added to or written into is not read as a value."""
        parent: Any = self.function.parents[node]
        if isinstance(parent, ast.AugAssign | ast.Assign) and isinstance(node.ctx, ast.Store):
            names = (each.node for each in self.variables if isinstance(each.node, ast.Name))
            yield from ((ast.Name(each.id, ast.Store()), 1.7) for each in names if each.id != node.id)

    def _attribute(self, node: ast.Attribute) -> Iterator[Rewrite]:
        if node.attr in ("T", "mT", "real") and isinstance(node.ctx, ast.Load):
            yield node.value, 0.5
        if getattr(self.function.parents[node], "func", None) is not node:
            yield from ((changed(node, attr=each), 0.8) for each in _confused_with(node.attr))

    def _compare(self, node: ast.Compare) -> Iterator[Rewrite]:
        """Of numbers only. A test of a string picks a mode, and the other modes are not all run."""
        sites = map(self.tapped.site_of, (node.left, *node.comparators))
        if any(site and site.shape is None for site in sites) or _has_a_string(node):
            return
        for at, operator in enumerate(node.ops):
            for other in _COMPARISONS if isinstance(operator, _COMPARISONS) else ():
                # `>` for `<` is one slip, and `>=` for it two.
                is_strict = {other in (ast.Gt, ast.Lt), isinstance(operator, ast.Gt | ast.Lt)}
                if not isinstance(operator, other):
                    yield (
                        changed(node, ops=[*node.ops[:at], other(), *node.ops[at + 1 :]]),
                        0.7 + 0.1 * len(is_strict),
                    )

    def _ifexp(self, node: ast.IfExp) -> Iterator[Rewrite]:
        yield changed(node, body=node.orelse, orelse=node.body), 0.9

    def _tuple(self, node: Any) -> Iterator[Rewrite]:
        yield from ((changed(node, elts=each), 1.0) for each in _swaps(node.elts))

    _list = _tuple

    def _subscript(self, node: ast.Subscript) -> Iterator[Rewrite]:
        # Anything else, such as `np.r_`, may never end when it is read as a sequence.
        site = self.tapped.site_of(node.value)
        if isinstance(node.ctx, ast.Load) and site and (site.shape is not None or site.kind in (tuple, list)):
            yield node.value, 1.2

    def _slice(self, node: ast.Slice) -> Iterator[Rewrite]:
        for ends in _SLICES:
            lower, upper = (None if each is None else syntax.literal(each) for each in ends)
            yield changed(node, lower=lower, upper=upper), 1.1
        for offset in self._integers if node.upper and not node.lower else ():  # past a padding
            upper = syntax.expression("a + b", a=offset.node, b=node.upper or offset.node)
            yield changed(node, lower=offset.node, upper=upper), 0.4 + offset.cost
        yield changed(node, step=None if node.step else syntax.literal(-1)), 1.2

    def _call(self, node: Any) -> Iterator[Rewrite]:
        if self.tapped.bench.sandbox.purity.is_foreign(self.function, node):
            return
        name = syntax.callee_name(node)
        operands = self._operands(node)
        for other in _confused_with(name):
            callee = changed(node.func, attr=other) if hasattr(node.func, "attr") else syntax.name(other)
            yield (call := changed(node, func=callee)), 0.8
            if {name, other} == {"sin", "cos"}:
                yield syntax.negated(call), 1.2
        if operands and name not in ("range", "len", "zip", "enumerate", *_COPIES):
            yield operands[0], 0.5 if name in ("conj", "conjugate", "t", "transpose") else 1.2
        yield from ((changed(node, args=each), 0.75) for each in _swaps(node.args))
        for keyword in node.keywords:
            yield changed(node, keywords=[each for each in node.keywords if each is not keyword]), 1.0
        if name in _REDUCTIONS and operands:
            yield from self._other_axes(node, len(self._shape(operands[0])), len(operands) > 1)
        if name == "range" and len(node.args) < 3:
            yield (
                changed(node, args=[ast.Constant(1), *node.args] if len(node.args) == 1 else node.args[1:]),
                1.1,
            )
        if name in ("cumsum", "cumprod") and operands and len(self._shape(node)) == 1:
            backwards = "a.flip(0)" if self.dialect.is_torch else "a[::-1]"
            inner = syntax.substituted(node, operands[0], syntax.expression(backwards, a=operands[0]))
            yield syntax.expression(backwards, a=inner), 1.0
        if name in ("scan", "associative_scan") and all(each.arg != "reverse" for each in node.keywords):
            yield changed(node, keywords=[*node.keywords, ast.keyword("reverse", ast.Constant(True))]), 0.6
        if name in ("index_put", "index_put_"):
            yield changed(node, keywords=[ast.keyword("accumulate", ast.Constant(True))]), 0.8
        yield from brackets.moved_out_of_a_call(node, operands)

    def _operands(self, node: Any) -> list[ast.expr]:
        """Of a call, with the array whose method it is."""
        if not isinstance(node, ast.Call):
            return []
        is_method = isinstance(node.func, ast.Attribute) and not full_name(self.function, node.func)
        return [node.func.value, *node.args] if is_method else node.args  # type: ignore[attr-defined]

    def _other_axes(self, node: ast.Call, dimensions: int, has_axis: bool) -> Iterator[Rewrite]:
        given = {each.arg for each in node.keywords}
        keep = [ast.keyword(self.dialect.keep, ast.Constant(True))] * given.isdisjoint(
            ("keepdim", "keepdims")
        )
        if has_axis or not given.isdisjoint(axes.KEYWORDS):
            yield from [(changed(node, keywords=[*node.keywords, *keep]), 0.9)] if keep else ()
            return
        choices = [
            *((each, 0.8) for each in self._axes),
            *((syntax.literal(k), 1.0) for k in range(dimensions)),
        ]
        for axis, cost in choices if dimensions > 1 else ():
            keywords = [ast.keyword(self.dialect.axis, axis), *node.keywords]
            yield changed(node, keywords=keywords), cost
            yield changed(node, keywords=keywords + keep), cost + 0.1

    def _assign(self, node: ast.Assign) -> Iterator[Rewrite]:
        if len(node.targets) == 1 and not isinstance(
            target := node.targets[0], ast.Tuple | ast.List | ast.Starred
        ):
            for operator, cost in ((ast.Add, 0.6), (ast.Sub, 0.9), (ast.Mult, 1.0)):
                yield ast.AugAssign(target, operator(), node.value), cost  # type: ignore[arg-type]
            yield from self._accumulated(target, node.value)
            yield from _moved_ends(node)

    def _augassign(self, node: ast.AugAssign) -> Iterator[Rewrite]:
        for rank, operator in enumerate(_CONFUSED_OPERATORS.get(type(node.op), ())[:3]):
            yield changed(node, op=operator()), 1.2 if rank else 0.5
        yield ast.Assign([node.target], node.value), 0.7
        yield from self._in_part(node)
        yield from _moved_ends(node)
        yield ast.Pass(), 1.5
        if isinstance(node.op, ast.Add | ast.Sub):
            signed = (lambda each: each) if isinstance(node.op, ast.Add) else syntax.negated
            yield from self._accumulated(node.target, signed(node.value))
            yield from self._scattered(node, signed)

    def _scattered(self, node: ast.AugAssign, signed: Callable[[Any], ast.expr]) -> Iterator[Rewrite]:
        """The adjoint of `x[i]` adds at `i`, where `g += r` or `g += r[i]` was written."""
        reads = (each for each in self.tapped.function.nodes if isinstance(each, ast.Subscript))
        indices = {syntax.key(each.slice): each.slice for each in reads if self._shape(each.slice)}
        for key, index in indices.items() if isinstance(node.target, ast.Name) else ():
            is_gathered = isinstance(node.value, ast.Subscript) and syntax.key(node.value.slice) == key
            target = ast.Subscript(syntax.name(syntax.key(node.target)), index, ast.Load())
            value = signed(node.value.value if is_gathered else node.value)  # type: ignore[attr-defined]
            yield from ((new, cost + 0.4) for new, cost in self._accumulated(target, value))

    def _in_part(self, node: ast.AugAssign) -> Iterator[Rewrite]:
        """`g[1:] += lam * w[1:]`, where a term was meant to spare an entry such as an intercept."""
        shape = self._shape(node.value)
        names = (each for each in ast.walk(node.value) if isinstance(each, ast.Name))
        arrays = [each for each in names if shape and self._shape(each) == shape]
        for part in ("a[1:]", "a[:-1]") if arrays and isinstance(node.target, ast.Name) else ():
            value = node.value
            for each in arrays:
                value = syntax.substituted(value, each, syntax.expression(part, a=each))
            target = syntax.expression(part, a=syntax.name(syntax.key(node.target)))
            yield changed(node, target=changed(target, ctx=ast.Store()), value=value), 1.3

    def _accumulated(self, target: Any, value: ast.expr) -> Iterator[Rewrite]:
        """`a[i] += v` counts a repeated index once."""
        if not isinstance(target, ast.Subscript) or any(
            isinstance(each, ast.Slice) for each in getattr(target.slice, "elts", [target.slice])
        ):
            return
        add = self.dialect.callee("add")
        templates = [f"{add}.at(a, i, v)"] if add else []
        if self.dialect.is_torch:
            indices = "i" if isinstance(target.slice, ast.Tuple) else "(i,)"
            templates = ["a.index_add_(0, i, v)", f"a.index_put_({indices}, v, accumulate=True)"]
        for rank, template in enumerate(templates):
            yield (
                ast.Expr(syntax.expression(template, a=target.value, i=target.slice, v=value)),
                1.0 + rank / 10,
            )


def _confused_with(name: str) -> list[str]:
    return [other for group in _CONFUSED_FUNCTIONS if name in group for other in group if other != name]


def _has_a_string(node: ast.Compare) -> bool:
    sides = (node.left, *node.comparators)
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str | bytes) for each in sides)


def _swaps(items: Sequence[Any]) -> Iterator[list[Any]]:
    for a, b in itertools.combinations(range(min(len(items), _MOST_SWAPPED)), 2):
        swapped = list(items)
        swapped[a], swapped[b] = items[b], items[a]
        yield swapped


def _stepped(node: Any, step: int) -> ast.expr:
    """One more or one less, with `t + 1` going to `t` and not to `t + 1 - 1`."""
    if syntax.is_operation(node, ast.Add, ast.Sub) and (last := syntax.number_in(node.right)) is not None:
        total = (last if isinstance(node.op, ast.Add) else -last) + step
        return syntax.plus(node.left, syntax.literal(total)) if total else node.left
    return syntax.plus(node, syntax.literal(step))


def _moved_ends(statement: ast.stmt) -> Iterator[Rewrite]:
    """One end of each slice, a step in or out. They must move together, or the shapes would not fit."""
    subscripts = (each for each in ast.walk(statement) if isinstance(each, ast.Subscript))
    parts: list[Any] = [each for each in subscripts if isinstance(each.slice, ast.Slice)]
    for (end, inwards), step in itertools.product((("lower", 1), ("upper", -1)), (1, -1)):
        given = [syntax.number_in(getattr(each.slice, end) or ast.Constant(0)) for each in parts]
        moved = [each + step for each in given if each is not None and (each + step) * inwards >= 0]
        if len(moved) == len(parts) > 1:
            edited = statement
            for part, at in zip(parts, moved, strict=True):
                new = changed(part.slice, **{end: syntax.literal(at) if at else None})
                is_whole = not (new.lower or new.upper or new.step) and isinstance(part.ctx, ast.Load)
                edited = syntax.substituted(
                    edited, part, part.value if is_whole else changed(part, slice=new)
                )
            yield edited, 1.5


def _other_subscripts(subscripts: str) -> Iterator[str]:
    """Those of `einsum`, with two letters of one operand exchanged."""
    for a, b in itertools.combinations(range(len(subscripts)), 2):
        if subscripts[a : b + 1].isalpha() and subscripts[a] != subscripts[b]:
            letters = list(subscripts)
            letters[a], letters[b] = letters[b], letters[a]
            yield "".join(letters)
