"""Takes a code object apart into instructions, and puts one together again after some were inserted.

The formats of the two tables are those of CPython 3.11 and later, as its `InternalDocs` describe them.
"""

import dis
import itertools
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import NamedTuple

Position = tuple[int | None, int | None, int | None, int | None]  # as `co_positions` gives it

_CACHE = dis.opmap["CACHE"]
_LONG_FORM, _NO_LOCATION = 14, 15  # kinds of entry in the table of positions
_MOST_UNITS = 8  # of two bytes each, that one such entry covers


class Instruction(NamedTuple):
    name: str
    argument: int = 0
    caches: int = 0  # the units that follow it, in which the interpreter keeps what it has learnt


class Step(NamedTuple):
    """An instruction of the original code."""

    instruction: Instruction
    start: int  # in units, with any `EXTENDED_ARG` before it
    position: Position
    target: int | None  # the `start` of the step that it may jump to


def steps_of(code: CodeType) -> list[Step]:
    operations, arguments, positions = code.co_code[::2], code.co_code[1::2], list(code.co_positions())
    steps, start, argument = [], 0, 0
    for unit, operation in enumerate(operations):
        if operation == _CACHE:
            continue
        argument = argument << 8 | arguments[unit]
        if operation == dis.EXTENDED_ARG:
            continue
        end, name, target = unit + 1, dis.opname[operation], None
        while end < len(operations) and operations[end] == _CACHE:
            end += 1
        if operation in dis.hasjrel:
            target = end - argument if "BACKWARD" in name else end + argument
        steps.append(Step(Instruction(name, argument, end - unit - 1), start, positions[unit], target))
        start, argument = end, 0
    return steps


def _encoded(instruction: Instruction, width: int = 0) -> bytes:
    """`width` is the least number of units that it takes before its caches."""
    name, argument, caches = instruction
    if argument < 256 and width <= 1:
        return bytes((dis.opmap[name], argument)) + bytes(2 * caches)
    *high, low = argument.to_bytes(max(width, (argument.bit_length() + 7) // 8))
    prefix = bytes(byte for each in high for byte in (dis.EXTENDED_ARG, each))
    return prefix + _encoded(Instruction(name, low, caches))


def _laid_out(steps: Sequence[Step], groups: Sequence[Sequence[Instruction]]) -> list[bytes]:
    """The bytes of each group. A jump that has to grow moves the others, so this repeats until none does."""
    chunks = [b"".join(map(_encoded, group)) for group in groups]
    numbers = {step.start: number for number, step in enumerate(steps)}
    while True:
        starts = [0, *itertools.accumulate(len(chunk) // 2 for chunk in chunks)]
        for number, step in enumerate(steps):
            if step.target is not None:
                distance = abs(starts[numbers[step.target]] - starts[number + 1])
                width = len(chunks[number]) // 2 - step.instruction.caches
                chunks[number] = _encoded(step.instruction._replace(argument=distance), width)
        if sum(map(len, chunks)) == 2 * starts[-1]:
            return chunks


def _six_bits(number: int) -> list[int]:
    """The digits in base 64, lowest first."""
    return [number] if number < 64 else [number & 63, *_six_bits(number >> 6)]


def _chained(digits: list[int]) -> list[int]:
    """Both tables set bit 6 of every digit that another follows."""
    return [*(digit | 64 for digit in digits[:-1]), digits[-1]]


def _position_table(first_line: int, spans: Iterator[tuple[Position, int]]) -> bytes:
    table, current = bytearray(), first_line
    for (line, last_line, column, last_column), units in spans:
        for done in range(0, units, _MOST_UNITS):
            kind = _NO_LOCATION if line is None else _LONG_FORM
            table.append(128 | kind << 3 | min(units - done, _MOST_UNITS) - 1)
            if line is not None:
                change, current = abs(line - current) << 1 | (line < current), line
                columns = (0 if each is None else each + 1 for each in (column, last_column))
                for number in (change, (last_line or line) - line, *columns):
                    table += bytes((number,) if number < 64 else _chained(_six_bits(number)))
    return bytes(table)


def _exception_table(table: bytes, moved: dict[int, int]) -> bytes:
    numbers, number = [], 0
    for byte in table:
        number = number << 6 | byte & 63
        if not byte & 64:
            numbers.append(number)
            number = 0
    result = bytearray()
    for start, length, handler, depth in zip(*[iter(numbers)] * 4, strict=True):
        fields = moved[start], moved[start + length] - moved[start], moved[handler], depth
        first, *rest = (byte for field in fields for byte in _chained(_six_bits(field)[::-1]))
        result += bytes((first | 128, *rest))
    return bytes(result)


def assembled(code: CodeType, steps: Sequence[Step], groups: Sequence[Sequence[Instruction]]) -> CodeType:
    """`code` with a group of instructions in place of each step. A jump must be left as it is."""
    chunks = _laid_out(steps, groups)
    units = [len(chunk) // 2 for chunk in chunks]
    old_starts = [*(step.start for step in steps), len(code.co_code) // 2]
    moved = dict(zip(old_starts, itertools.accumulate(units, initial=0), strict=True))
    return code.replace(
        co_code=b"".join(chunks),
        co_linetable=_position_table(
            code.co_firstlineno, zip((step.position for step in steps), units, strict=True)
        ),
        co_exceptiontable=_exception_table(code.co_exceptiontable, moved),
    )
