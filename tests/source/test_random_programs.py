"""Generated programs with nested control flow and dead code: source, reverse and finite differences agree."""

import ast
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcheck_engine as engine
from adcheck_engine.core.syntax_trees import remembered

from ..rules.differences import slope

VARIABLES = ("a", "b", "c")


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.callable = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def expression(self, depth=2):
        if not depth:
            k = self.random.randrange(3)
            return self.pick(
                *VARIABLES, f"x[{k}]", f"own[{k}]", "log[-1]", f"{self.random.uniform(-1, 1):.2f}"
            )
        u, v = self.expression(depth - 1), self.expression(depth - 1)
        return self.pick(
            f"({u} + {v})",
            f"({u} * {v})",
            f"np.sin({u} - {v})",
            f"math.cos({u})",
            f"({u} if {self.condition()} else {v})",
            f"np.mean([{u} * k for k in x if k > -0.63])",
            f"(lambda k, m={u}: k * m)({v})",
            *(f"{name}(x * {u})" for name in self.callable if depth == 1),
        )

    def condition(self):
        first, second = (f"{self.expression(0)} > {self.random.uniform(-0.7, 0.7):.5f}" for _ in range(2))
        return self.pick(first, first, f"{first} and {second}", f"not {first} or {second}", "True", "False")

    def block(self, depth, in_loop):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, in_loop)]
        if self.random.random() < 0.3:
            exits = [f"return {self.expression()} + a * own[1]", f"raise Stop({self.expression(1)})"]
            # What follows the exit is dead.
            lines += [self.pick(*exits, *["break", "continue"] * 2 * in_loop), *self.statement(0, in_loop)]
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        target, value = self.pick(*VARIABLES), f"np.tanh({self.expression()})"
        if not depth or self.random.random() < 0.3:
            entry = f"own[{self.random.randrange(3)}]"
            forms = (
                f"{target} = {value}",
                f"{target} += {value}",
                f"{entry} = {value}",
                f"own[1:] *= {value}",
            )
            return [self.pick(*forms, f"log.append({value})", f"a, b = b, {value}")]

        def arm(loops=in_loop):
            return self.block(depth - 1, loops)

        counter = f"n{depth}"
        return self.pick(
            lambda: [f"if {self.condition()}:", *arm(), "else:", *arm()],
            lambda: [f"if {self.condition()}:", *arm()],
            lambda: [f"for {target} in x[:2]:", *arm(True), "else:", *arm()],
            lambda: [f"{counter} = 0", f"while ({counter} := {counter} + 1) < 3:", *arm(True)],
            lambda: [f"with {self.pick('engine.inbounds()', 'suppress(Stop)')}:", *arm()],
            lambda: ["try:", *arm(), "finally:", *arm()],
            lambda: [
                "try:",
                *arm(),
                "except Stop as stop:",
                "    c = c * stop.args[0]",
                *arm(),
                "else:",
                *arm(),
            ],
        )()

    def function(self, name, depth):
        body = ["    " + line for _ in range(2) for line in self.statement(depth, False)]
        self.callable.append(name)
        return [
            f"def {name}(x):",
            "    (a, b, c), own, log = x, np.ones(3), [0.5]",
            "    try:",
            *("    " + line for line in body),
            "    except Stop as last:",
            "        b = b + last.args[0]",
            "    return a * b + c * np.sum(own) + sum(log)",
        ]


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", range(30))
def test_program(seed):
    writer = Writer(seed)
    heading = ["import math", "from contextlib import suppress", "class Stop(Exception): pass"]
    text = "\n".join([*heading, *writer.function("helper", 1), *writer.function("program", 3)])
    tree, scope = ast.parse(text), {"np": np, "engine": engine, "__name__": "generated"}
    exec(remembered(compile(tree, "<generated>", "exec"), tree), scope)
    program, draws = scope["program"], np.random.default_rng(seed)
    for _ in range(3):
        point, direction = draws.uniform(-0.6, 0.9, (2, 3))
        value, gradient = engine.value_and_grad(program, mode="source")(point)
        assert value == program(point), text
        assert_allclose(gradient, engine.grad(program)(point), rtol=1e-9, atol=1e-12, err_msg=text)
        (expected,) = slope(lambda x: [program(x)], [point], [direction], step=1e-6)
        assert_allclose(gradient @ direction, expected, rtol=1e-6, atol=1e-7, err_msg=text)
