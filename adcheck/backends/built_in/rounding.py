"""A reverse sweep that rounds what a fused backward cannot keep in single precision.

That is a result that it reads again, as softmax's and tanh's do, and the cotangent of a matrix product.
A reduction's result is left alone, since kernels do keep those.
"""

import copy
import functools
from typing import Any

import numpy as np

from adcheck.backends.arrays import Rounding
from adcheck.backends.base import Function, Leaves
from adcheck_engine.extend import Elementwise, Node, Trace

_PRODUCTS = {"matmul", "np.matmul", "np.dot", "np.einsum"}
_MAXIMA = {"np.max", "np.amax"}
_LOG_SOFTMAX = ({"sub", "np.subtract"}, {"np.log"}, {"sum", "np.sum"})  # from its last operation back
# As kernels write them. The engine's own rules read the argument, which does not saturate.
_FROM_RESULT = {
    "np.tanh": Elementwise(np.tanh, lambda t, y, x: t * (1 - y * y)),
    "expit": Elementwise(lambda x: 1 / (1 + np.exp(-x)), lambda t, y, x: t * y * (1 - y)),
}
_FALLING_SIGMOID = Elementwise(lambda u: 1 / (1 + np.exp(u)), lambda t, y, u: t * y * (y - 1))


def pull_rounded(trace: Trace, rounding: Rounding, cotangents: Leaves) -> Leaves:
    """It changes the tape, so it serves once."""
    nodes = list(trace.tape.nodes.values())
    # The maximum that a softmax subtracts would take the roundings back out. A kernel holds it constant.
    if maxima := [node for node in nodes if node.rule.name in _MAXIMA]:
        for node in maxima:
            _change_cotangent(node, functools.partial(dict.setdefault, {}, "unrounded"))
        trace.pull(cotangents)
    for node in nodes:
        _as_one_sigmoid(node, trace.tape.nodes)
        _as_one_log_softmax(node, trace.tape.nodes, rounding)
    for node in nodes:
        if isinstance(node.out, np.ndarray):
            _round(node, rounding)
    return trace.pull(cotangents)


def _as_one_sigmoid(node: Node, tape: dict[int, Node]) -> None:
    """NumPy has none, so it is written `1 / (1 + exp(u))`. A kernel saves only the result."""
    divisor = _beside_one(node, "truediv", tape) if node.parents[:1] == (None,) else None
    power = divisor and _beside_one(divisor, "add", tape)
    if power and power.rule.name == "np.exp" and np.shape(power.out) == np.shape(node.out):
        node.rule, node.parents, node.args = _FALLING_SIGMOID, power.parents, power.args


def _as_one_log_softmax(node: Node, tape: dict[int, Node], rounding: Rounding) -> None:
    """It is written `u - log(sum(exp(u)))`. A kernel saves only the result, and takes `exp` of that."""
    power = node
    for names in _LOG_SOFTMAX:
        operands = [each for each in power.parents if each is not None]
        if power.rule.name not in names or not operands:
            return
        power = tape[operands[-1]]
    if power.rule.name == "np.exp" and np.shape(power.out) == np.shape(node.out):
        with np.errstate(invalid="ignore"):  # a masked score is -inf
            power.out = power.out * np.exp(np.nan_to_num(rounding(node.out) - node.out))


def _beside_one(node: Node, name: str, tape: dict[int, Node]) -> Node | None:
    """The other operand, if this operation has the constant 1 as one of two."""
    if node.rule.name != name or node.parents.count(None) != 1:
        return None
    constant = node.parents.index(None)
    other = node.parents[1 - constant]
    return tape[other] if other is not None and np.all(node.args[constant] == 1) else None


def _round(node: Node, rounding: Rounding) -> None:
    if node.rule.name in _PRODUCTS:
        _change_cotangent(node, rounding)
    elif isinstance(node.rule, Elementwise) and not node.rule.selects and node.out.shape[-1:] > (1,):
        node.rule, node.out = _FROM_RESULT.get(node.rule.name, node.rule), rounding(node.out)


def _change_cotangent(node: Node, change: Rounding) -> None:
    def changed(pull: Function) -> Function:
        return lambda cotangent, *rest: pull(change(cotangent), *rest)

    rule: Any = copy.copy(node.rule)  # other nodes share it
    if rule.pulls:
        rule.pulls = [pull and changed(pull) for pull in rule.pulls]
    else:
        rule.pull = changed(rule.pull)
    node.rule = rule
