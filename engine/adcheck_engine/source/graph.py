"""A function as a control-flow graph. Operands are text: a variable's name or a literal."""

import ast
from dataclasses import dataclass, field


@dataclass
class Operation:
    """`result = helper(run, *operands)`: a call of the run-time support, which may leave a step to pull."""

    line: int
    result: str
    helper: str
    operands: list[str]


@dataclass
class Plain:
    """A statement that only moves references about, so that it has no adjoint."""

    line: int
    code: str | ast.stmt  # a tree, where it holds functions that must keep their own line numbers


@dataclass(eq=False)
class Block:
    """It ends in a jump (one successor), a branch on `test` (two), or a `return` or `raise` (none)."""

    handler: "Handler | None"
    handling: str = ""  # the variable of the exception that it runs in response to
    instructions: list[Operation | Plain] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    binds: set[str] = field(default_factory=set)  # variables that it assigns
    test: str = ""
    line: int = 0  # of the test

    @property
    def operations(self) -> list[Operation]:
        return [each for each in self.instructions if isinstance(each, Operation)]


@dataclass(eq=False)
class Handler:
    """Where an exception goes, and the variable that receives it."""

    block: Block
    variable: str


class Names:
    """Names for generated variables, none of which the user's function mentions."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = set(taken)
        self._reserved: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        while True:
            count = self._counts[stem] = self._counts.get(stem, 0) + 1
            if (name := f"{stem}{count}") not in self._taken:
                self._taken.add(name)
                return name

    def __getitem__(self, purpose: str) -> str:
        """The one name that serves a purpose throughout the function, such as `run` or `multiply`."""
        if purpose not in self._reserved:
            self._reserved[purpose] = self.fresh(f"{purpose}_") if purpose in self._taken else purpose
            self._taken.add(purpose)
        return self._reserved[purpose]


@dataclass
class Graph:
    blocks: list[Block]  # the first is the entry
    names: Names
    declarations: list[str]  # `global` and `nonlocal`
    variables: set[str]  # the local ones
    removed_lines: list[int] = field(default_factory=list)
