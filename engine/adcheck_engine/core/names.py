"""The names that a function's bytecode uses, with those of the functions nested in it."""

import dis
import functools
from types import CodeType

from .syntax_trees import nested_code

_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
_ITEM_STORES = ("STORE_SUBSCR", "STORE_SLICE")
_ALL_STORES = [name for name in (*_STORES, *_ITEM_STORES) if name in dis.opmap]
_LOADS = ("LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF")
_MUTATORS = frozenset({"append", "appendleft", "insert", "extend", "update", "setdefault"})
_CONSTRUCTORS = ("__init__", "__post_init__")


def _using(operation: str, codes: list[CodeType]) -> list[CodeType]:
    return [each for each in codes if dis.opmap[operation] in each.co_code[::2]]


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _is_mutator(step: dis.Instruction) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS


class Names:
    """Disassembling is slow, so it is left to the code that needs it, or to the first who asks."""

    def __init__(self, code: CodeType) -> None:
        self._codes = codes = list(nested_code(code))
        self.mentioned = frozenset(name for each in codes for name in each.co_names)  # of any kind
        # Modules, with a leading dot for each level of a relative import.
        self.imports = [
            "." * steps[position - 2].argval + step.argval
            for steps in map(_instructions, _using("IMPORT_NAME", codes))
            for position, step in enumerate(steps)
            if step.opname == "IMPORT_NAME"
        ]

    @functools.cached_property
    def written(self) -> frozenset[str]:
        """The variables and attributes that it assigns outside itself, or whose contents it changes."""
        if self._codes[0].co_name in _CONSTRUCTORS:
            return frozenset()
        found: set[str] = set()
        for code in self._codes:
            if _MUTATORS.isdisjoint(code.co_names) and not any(_using(each, [code]) for each in _ALL_STORES):
                continue
            steps = _instructions(code)
            # In `self.cache[key] = value`, every part of `self.cache` starts where the whole target does.
            starts = {_start(step) for step in steps if step.opname in _ITEM_STORES or _is_mutator(step)}
            found.update(
                step.argval
                for step in steps
                if step.opname in _STORES or (step.opname in _LOADS and _start(step) in starts)
            )
        return frozenset(found - set(self._codes[0].co_cellvars))

    @functools.cached_property
    def variables_and_attributes(self) -> tuple[set[str], set[str]]:
        """`mentioned`, sorted into globals or builtins, and attributes."""
        variables: set[str] = set()
        attributes: set[str] = set()
        for step in (step for each in self._codes for step in _instructions(each)):
            if step.opname == "MATCH_CLASS":
                attributes.add("__match_args__")
            elif step.opcode in dis.hasname and step.opname != "IMPORT_NAME":
                is_variable = "GLOBAL" in step.opname or "NAME" in step.opname
                (variables if is_variable else attributes).add(step.argval)
        return variables, attributes


names_in = functools.lru_cache(maxsize=4096)(Names)
