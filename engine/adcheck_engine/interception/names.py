"""The names that a function's bytecode uses, with those of the functions nested in it."""

import dis
import functools
from itertools import pairwise
from types import CodeType

from ..core.syntax_trees import nested_code


def _using(operation: str, codes: list[CodeType]) -> list[CodeType]:
    return [each for each in codes if dis.opmap[operation] in each.co_code[::2]]


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


class Names:
    """Disassembling is slow, so it is left to the code that needs it, or to the first who asks."""

    def __init__(self, code: CodeType) -> None:
        self._codes = codes = list(nested_code(code))
        self.mentioned = frozenset(name for each in codes for name in each.co_names)  # of any kind
        pairs = (pair for each in _using("IS_OP", codes) for pair in pairwise(_instructions(each)))
        # As in `type(x) is float`, where a stand-in would change the answer.
        self.compared = frozenset(str(load.argval) for load, use in pairs if use.opname == "IS_OP")
        # Modules, with a leading dot for each level of a relative import.
        self.imports = [
            "." * steps[position - 2].argval + step.argval
            for steps in map(_instructions, _using("IMPORT_NAME", codes))
            for position, step in enumerate(steps)
            if step.opname == "IMPORT_NAME"
        ]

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
