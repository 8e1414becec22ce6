"""From a recording to straight-line Python."""

import copy
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.indexing import ADD_AT, ASSIGN, READ, READ_COPY, Write
from ..core.records import Node, Rule, Traced, raw
from ..core.rule_kinds import INPUT, ITEM, Elementwise, Linear
from ..core.values import substituted
from .recorder import Guard

_LARGE = 4096  # entries, from which it pays to free or reuse an array's memory at once
_UFUNCS: dict[Any, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.neg: np.negative,
    operator.pos: np.positive,
}


def _ufunc_of(rule: Rule) -> np.ufunc | None:
    ufunc = _UFUNCS.get(rule.compute, rule.compute)
    return ufunc if isinstance(ufunc, np.ufunc) and ufunc.signature is None and ufunc.nout == 1 else None


def _may_raise(node: Node) -> bool:
    """Whether an unused result still matters, as in `try: np.linalg.cholesky(a)` or `1.0 / 0.0`."""
    rule, out = node.rule, node.out
    harmless = isinstance(rule, Elementwise | Linear) or rule in (ITEM, READ, READ_COPY, ASSIGN, ADD_AT)
    return not (harmless and isinstance(out, np.ndarray | np.generic))


def _is_large(value: object) -> bool:
    return type(value) is np.ndarray and value.size >= _LARGE


def _layout(array: np.ndarray) -> Any:
    return array.shape, array.strides, array.dtype


class _Writer:
    def __init__(self, nodes: dict[int, Node], kept: Sequence[int | None]) -> None:
        self.nodes = nodes
        self.last_use: dict[int | None, int] = dict.fromkeys(kept, len(nodes))
        for index in range(len(nodes) - 1, -1, -1):
            if index in self.last_use or _may_raise(nodes[index]):
                self.last_use.setdefault(index, index)
                for parent in nodes[index].parents:
                    self.last_use.setdefault(parent, index)
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {}
        self.constants: dict[Any, tuple[str, Any]] = {}  # holds each value, so that no id is used twice
        self.names: dict[int, str] = {}
        self.free_names: list[str] = []
        self.private: set[int] = set()  # arrays that were made here, and that nothing views

    def constant(self, value: object) -> str:
        if type(value) in (int, bool, type(None)):
            return f"({value})"
        is_small = isinstance(value, float | np.generic) or (type(value) is np.ndarray and not value.shape)
        key = (type(value), np.asarray(value).dtype, np.asarray(value).tobytes()) if is_small else id(value)
        if key not in self.constants:
            name = f"k{len(self.constants)}"
            self.constants[key] = name, value
            # The arrays among a rule's options may be the caller's own.
            plain = substituted(raw, value)
            self.namespace[name] = copy.deepcopy(plain) if type(value) in (list, tuple) else plain
        return self.constants[key][0]

    def _operand(self, node: Node, position: int) -> str:
        parent, value, out = node.parents[position], node.args[position], node.out
        if parent is not None:
            return self.names[parent]
        if type(value) in (int, float) and type(out) is np.ndarray and node.rule.compute in _UFUNCS:
            # A ufunc would otherwise convert the number on every call.
            value = np.array(value, out.dtype) if out.dtype.kind == "f" else value
        return self.constant(value)

    def _reusable(self, index: int, parent: int | None) -> bool:
        if parent is None or parent not in self.private or self.last_use[parent] != index:
            return False
        return _layout(self.nodes[parent].out) == _layout(self.nodes[index].out)

    def _expression(self, index: int, operands: list[str]) -> str:
        node = self.nodes[index]
        rule, parents, out = node.rule, node.parents, node.out
        if _is_large(out) and (ufunc := _ufunc_of(rule)):
            for parent, name in zip(parents, operands, strict=True):
                if self._reusable(index, parent):
                    call = f"{self.constant(ufunc)}({', '.join(operands)}, out={name})"
                    return name if ufunc is np.positive else call
        template = READ.template if rule is READ_COPY and type(out) is not np.ndarray else rule.template
        if template:
            return template.format(*operands)
        return f"{self.constant(rule.compute)}({', '.join(operands)})"

    def _write(self, index: int, rule: Write, operands: list[str]) -> None:
        parents, (before, place, _, unique, in_place) = self.nodes[index].parents, self.nodes[index].args
        source, where, values = operands[:3]
        target = self._name(index)
        if in_place or (self._reusable(index, parents[0]) and parents[0] != parents[2]):
            self.lines.append(f"{target} = {source}")
        elif parents[0] is None and before.flags.c_contiguous and not any(before.tobytes()):
            zeros = map(self.constant, (np.zeros, before.shape, before.dtype))
            self.lines.append("{} = {}({}, {})".format(target, *zeros))
        else:
            self.lines.append(f"{target} = {self.constant(np.array)}({source})")
        if rule is ASSIGN or (unique and type(place) is not np.ndarray):
            self.lines.append(f"{target}[{where}] {'=' if rule is ASSIGN else '+='} {values}")
        else:
            self.lines.append(f"{self.constant(rule.update_plain)}({target}, {where}, {values}, {unique})")

    def _name(self, index: int) -> str:
        name = self.names[index] = self.free_names.pop() if self.free_names else f"v{index}"
        return name

    def _track_memory(self, index: int) -> None:
        node = self.nodes[index]
        rule, parents, out = node.rule, node.parents, node.out
        computes = _ufunc_of(rule) or rule.compute in (operator.matmul, np.matmul, operator.pow)
        if computes or rule in (ASSIGN, ADD_AT):
            if type(out) is np.ndarray:
                self.private.add(index)
        elif not (out is None or isinstance(out, np.generic) or rule is READ_COPY):
            self.private.difference_update(parents)
        for parent in dict.fromkeys((*parents, index)):
            if parent is not None and parent in self.names and self.last_use[parent] == index:
                self.free_names.append(self.names.pop(parent))
                if _is_large(self.nodes[parent].out):
                    self.lines.append(f"del {self.free_names[-1]}")

    def statement(self, index: int) -> None:
        node = self.nodes[index]
        rule = node.rule
        operands = [self._operand(node, position) for position in range(len(node.parents))]
        if isinstance(rule, Guard):
            self.lines.append(f"if {self._expression(index, operands)}: return {rule.reason!r}")
        elif isinstance(rule, Write):
            self._write(index, rule, operands)
        else:
            expression = self._expression(index, operands)
            self.lines.append(f"{self._name(index)} = {expression}")
        self._track_memory(index)

    def result(self, leaf: object) -> str:
        if isinstance(leaf, Traced) and leaf.node is not None:
            return self.names[leaf.node]
        return self.constant(leaf) + (".copy('K')" if isinstance(leaf, np.ndarray) else "")


def generate(nodes: dict[int, Node], results: Sequence[Any]) -> Callable[..., list[Any] | str]:
    """A function of the recording's inputs. It returns the results, or a failed guard's reason (often "")."""
    inputs = [index for index, node in nodes.items() if node.rule is INPUT]
    writer = _Writer(nodes, [*inputs, *(leaf.node for leaf in results if isinstance(leaf, Traced))])
    writer.names.update({index: f"v{index}" for index in inputs})
    for index in range(len(nodes)):
        if index in writer.last_use and nodes[index].rule is not INPUT:
            writer.statement(index)
    lines = [
        f"def replay({', '.join(f'v{index}' for index in inputs)}):",
        *writer.lines,
        f"return [{', '.join(map(writer.result, results))}]",
    ]
    exec(compile("\n    ".join(lines), "<compiled derivative>", "exec"), writer.namespace)
    return writer.namespace.pop("replay")
