"""Copies of code that pass each call, operator and new array through a hook, and otherwise do the same.

No hook adds a frame to a call, and none changes what a name or an attribute refers to.
"""

import dis
import inspect
import sys
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import NamedTuple

from ..core.aliases import Function
from ..core.syntax_trees import ByCode, note_original
from .bytecode import Instruction, Step, assembled, steps_of


class Hooks(NamedTuple):
    call: Function  # (arguments, callee) -> (callee, *reversed(arguments))
    starred_call: Function  # the same, where the arguments are an iterable and perhaps a dict
    operators: Mapping[str, Function]  # by symbol: (left, right) -> result
    result: Function  # (what a call or an operator gave) -> what to go on with
    stored: Function  # (container, item) -> the item to store in it
    assigned: Function  # (object, value) -> the value to set its attribute to
    asked: Mapping[str, Function]  # by an attribute's name: (object) -> the object to read it from
    loaded: Mapping[str, Function]  # by name: (a global or an attribute) -> what to go on with


_NULL_IS_ABOVE_THE_CALLEE = sys.version_info >= (3, 13)
_ATTRIBUTE_HAS_A_METHOD_BIT = sys.version_info >= (3, 12)
_EXTRA_STACK = 4  # the most that any inserted group holds at once
_LOOK_AHEAD = 24  # instructions; a miss costs only a needless hook
_ASYNCHRONOUS = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CALLS = ("CALL", "CALL_KW", "CALL_FUNCTION_EX")
_MAKE_A_VALUE = (*_CALLS, "BINARY_OP", "BINARY_SUBSCR", "UNARY_NEGATIVE")


def _samples(source: str) -> list[Instruction]:
    return [step.instruction for step in steps_of(compile(source, "<sample>", "exec"))]


_CACHES = {each.name: each.caches for each in _samples("a, b = f(c.d)")}
_SYMBOLS = {
    each.argument: symbol
    for symbol in ("+", "-", "*", "/", "@", "**", "+=", "-=", "*=", "/=", "@=", "**=")
    for each in _samples(f"a {symbol} b")
    if each.name == "BINARY_OP"
}


def _instruction(name: str, argument: int = 0) -> Instruction:
    return Instruction(name, argument, _CACHES.get(name, 0))


def _swaps(*depths: int) -> list[Instruction]:
    return [Instruction("SWAP", depth) for depth in depths]


def _is_only_an_operand(steps: Sequence[Step], number: int) -> bool:
    """Whether the result of a step goes straight into an operator, so that nothing can write to it."""
    above = 0
    for step in steps[number + 1 : number + 1 + _LOOK_AHEAD]:
        name, argument, _ = step.instruction
        if above <= 1 and (
            name == "COMPARE_OP" or (name == "BINARY_OP" and "=" not in _SYMBOLS.get(argument, "="))
        ):
            return True
        operation = dis.opmap[name]
        above += dis.stack_effect(operation, argument if operation >= dis.HAVE_ARGUMENT else None)
        if above <= 0 or step.target is not None:
            break
    return False


class _Rewriter:
    def __init__(self, code: CodeType, hooks: Hooks) -> None:
        self.code, self.hooks, self.steps = code, hooks, steps_of(code)
        self.constants = [
            instrumented(each, hooks) if isinstance(each, CodeType) else each for each in code.co_consts
        ]
        self.places: dict[Function, int] = {}  # of the hooks among the constants
        self.groups = [self._replacement(step.instruction) for step in self.steps]
        for number, step in enumerate(self.steps):
            if step.instruction.name in _CALLS:
                self._announce_call(number)
            if step.instruction.name in _MAKE_A_VALUE and not _is_only_an_operand(self.steps, number):
                self.groups[number] += self._through(hooks.result, 1)

    def _through(self, hook: Function, count: int) -> list[Instruction]:
        """Replaces the top one or two values of the stack by `hook` of them, which is called as a method."""
        if hook not in self.places:
            self.places[hook] = len(self.constants)
            self.constants.append(hook)
        call = [_instruction(name, count - 1) for name in ("PRECALL", "CALL") if name in _CACHES]
        return [Instruction("LOAD_CONST", self.places[hook]), *_swaps(*range(count + 1, 1, -1)), *call]

    def _replacement(self, instruction: Instruction) -> list[Instruction]:
        name, argument, _ = instruction
        if name == "BINARY_OP" and argument in _SYMBOLS:
            return self._through(self.hooks.operators[_SYMBOLS[argument]], 2)
        if name in ("STORE_SUBSCR", "STORE_ATTR"):  # the stack holds the value, its holder, and any index
            is_item = name == "STORE_SUBSCR"
            hook = self._through(self.hooks.stored if is_item else self.hooks.assigned, 2)
            copies = Instruction("COPY", 1 + is_item), Instruction("COPY", 3 + is_item)
            return [*copies, *hook, *_swaps(3 + is_item), Instruction("POP_TOP"), instruction]
        # Only code with a handler can go on where an attribute is missing.
        if name in ("LOAD_ATTR", "LOAD_METHOD") and self.code.co_exceptiontable:  # noqa: SIM102
            if asked := self.hooks.asked.get(self.code.co_names[argument >> _ATTRIBUTE_HAS_A_METHOD_BIT]):
                return [*self._through(asked, 1), *self._load(instruction)]
        return self._load(instruction)

    def _load(self, instruction: Instruction) -> list[Instruction]:
        name, argument, _ = instruction
        # A method is loaded as an attribute, so that every call has its callee in the same place.
        null = [Instruction("PUSH_NULL"), *([] if _NULL_IS_ABOVE_THE_CALLEE else _swaps(2))]
        if name == "LOAD_METHOD":
            return [_instruction("LOAD_ATTR", argument), *null]
        if name in ("LOAD_ATTR", "LOAD_SUPER_ATTR") and _ATTRIBUTE_HAS_A_METHOD_BIT and argument & 1:
            return [instruction._replace(argument=argument - 1), *null]
        if name == "LOAD_ATTR" or (name == "LOAD_GLOBAL" and not argument & 1):
            shift = name == "LOAD_GLOBAL" or _ATTRIBUTE_HAS_A_METHOD_BIT
            if loaded := self.hooks.loaded.get(self.code.co_names[argument >> shift]):
                return [instruction, *self._through(loaded, 1)]
        return [instruction]

    def _announce_call(self, number: int) -> None:
        """Shows the callee and its arguments to the hook, and puts what that returns in their place."""
        name, count, _ = self.steps[number].instruction
        hook, first = self.hooks.call, number
        while self.steps[first - 1].instruction.name in ("PRECALL", "KW_NAMES"):
            first -= 1
        if name == "CALL_KW":
            count += 1  # the tuple of names passes for one more argument
        elif name == "CALL_FUNCTION_EX":
            hook, count = self.hooks.starred_call, 1 + (count & 1)
            if sys.version_info >= (3, 14):  # a NULL stands for "no keywords"
                first -= self.steps[number - 1].instruction.name == "PUSH_NULL"
                count = 2 - (number - first)
        callee = 2 + _NULL_IS_ABOVE_THE_CALLEE  # its depth, once the arguments are in one tuple
        self.groups[first][:0] = [
            Instruction("BUILD_TUPLE", count),
            Instruction("COPY", callee),
            *self._through(hook, 2),
            _instruction("UNPACK_SEQUENCE", count + 1),
            *_swaps(count + callee),
            Instruction("POP_TOP"),
        ]


_copies = ByCode()


def instrumented(code: CodeType, hooks: Hooks) -> CodeType:
    """The copy of a function's code, and of the functions in it. It lasts as long as the original."""
    copy = _copies.get(code)
    if copy is None:
        if code.co_flags & _ASYNCHRONOUS:  # nothing awaits inside a derivative
            return code
        rewriter = _Rewriter(code, hooks)
        copy = assembled(code, rewriter.steps, rewriter.groups).replace(
            co_consts=tuple(rewriter.constants), co_stacksize=code.co_stacksize + _EXTRA_STACK
        )
        note_original(copy, code)
        _copies.set(code, copy)
    return copy
