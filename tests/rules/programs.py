"""Turns a line of NumPy into a function of the standard inputs that it names."""

import ast
import zlib
from dataclasses import dataclass

import numpy as np
import scipy.sparse.linalg
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats
from scipy.spatial import distance

from adcheck_engine.extend import remembered

MODULES = {
    "np": np,
    "la": np.linalg,
    "sl": linalg,
    "ssl": scipy.sparse.linalg,
    **{
        each.__name__.rpartition(".")[2]: each
        for each in (fft, integrate, interpolate, ndimage, optimize, signal, sparse, special, stats, distance)
    },
}

# Entries lie in ±(0.2, 2), no two of one size, so that nothing is near a tie or near zero.
SHAPES = {
    "s": (),
    "r": (),
    "o": (1,),
    "u": (3,),
    "v": (4,),
    "w": (4,),
    "x": (7,),
    "e": (0,),
    "E": (0, 3),
    "A": (3, 4),
    "B": (3, 4),
    "C": (4, 3),
    "D": (5, 2),
    "M": (3, 3),
    "N": (3, 3),
    "T": (2, 3, 4),
    "U": (2, 4, 3),
    "Q": (2, 3, 3),
}
# These lie in (0.1, 0.9).
FRACTIONS = {"p": (4,), "q": (4,), "f": ()}
CONSTANTS = {
    "mask": np.array([True, False, True, True]),
    "ints": np.array([2, 0, 3, 2]),
    "holes": np.array([[0, np.nan, 0, 0], [0, 0, 0, 0], [np.nan, 0, 0, np.nan]], np.float32),
    "I": np.eye(3, dtype=np.float32),
}


@dataclass
class Program:
    """Statements separated by semicolons, of which the last is the result."""

    source: str

    def __post_init__(self):
        self.tree = ast.parse(self.source)
        named = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        self.names = sorted(named & (SHAPES.keys() | FRACTIONS.keys()))
        *steps, result = map(ast.unparse, self.tree.body)
        self.scope = {"__name__": "a_program", **MODULES, **CONSTANTS}
        module = ast.parse(f"def program({', '.join(self.names)}): {'; '.join([*steps, f'return {result}'])}")
        exec(remembered(compile(module, "<string>", "exec"), module), self.scope)
        self.function = self.scope["program"]

    def mentioned(self):
        """The library functions that it names, with a ufunc's methods as `(ufunc, name)`."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Attribute) and ast.unparse(node).partition(".")[0] in MODULES:
                try:
                    owner, value = (eval(ast.unparse(each), self.scope) for each in (node.value, node))
                except NameError:
                    continue
                if isinstance(owner, np.ufunc):
                    yield from [(owner, node.attr), (np.ufunc, node.attr)]
                elif callable(value):
                    yield from [value, (type(owner), node.attr)]

    def point(self, dtype=np.float64):
        return [standard_input(name, dtype) for name in self.names]


def standard_input(name, dtype):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    shape = (SHAPES | FRACTIONS)[name]
    size = int(np.prod(shape))

    def spaced(low, high):
        return low + (high - low) * (random.permutation(size) + random.uniform(0.3, 0.7, size)) / max(size, 1)

    values = spaced(0.1, 0.9) if name in FRACTIONS else spaced(0.2, 2) * (-1) ** random.permutation(size)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * spaced(0.1, 0.6) * (-1) ** random.permutation(size)
    return values.astype(dtype).reshape(shape)[()]
