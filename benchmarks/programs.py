"""Generated scenarios: a random program over several custom rules, of which one has a fault planted."""

import textwrap
from typing import NamedTuple

import numpy as np

PRELUDE = """
from dataclasses import dataclass
PICKS = np.array([2, 0, 2, 1, 1, 2])
MASK = np.array([False, True, True, False, True, True])
MIX = np.cos(np.arange(36.0).reshape(6, 6) ** 2) / 2

def scattered(positions, values):
    total = np.zeros(6)
    np.add.at(total, positions, values)
    return total

def assigned(positions, values):
    total = np.zeros(6)
    total[positions] = values
    return total
"""


class Custom(NamedTuple):
    """A primitive, how a program uses it on a vector `{0}` of six, and its pullback's result."""

    parameters: str
    body: str
    use: str
    right: str
    faults: dict[str, str]  # by the pattern that each should be reported as


CUSTOMS = {
    "wave": Custom(
        "x",
        "np.sin(x)",
        "wave({0})",
        "(dy * np.cos(x),)",
        {
            "sign": "(-dy * np.cos(x),)",
            "all zero": "(adcheck.ZeroTangent(),)",
            "cotangent ignored": "(np.cos(x),)",
        },
    ),
    "soften": Custom(
        "x",
        "np.arcsinh(x)",
        "soften({0})",
        "(dy / np.hypot(1, x),)",
        {"factor": "(1.25 * dy / np.hypot(1, x),)", "term": "(dy * (1 / np.hypot(1, x) + 0.1),)"},
    ),
    "bend": Custom(
        "x",
        "np.arctan(x)",
        "bend({0})",
        "(dy / (1 + x * x),)",
        {"shift": "(np.roll(dy / (1 + x * x), 1),)", "factor": "(1.001 * dy / (1 + x * x),)"},
    ),
    "mix": Custom("x", "MIX @ x", "mix({0})", "(MIX.T @ dy,)", {"transpose": "(MIX @ dy,)"}),
    "gather": Custom(
        "x",
        "x[PICKS]",
        "({0} + gather({0})) / 2",
        "(scattered(PICKS, dy),)",
        {"not accumulated": "(assigned(PICKS, dy),)"},
    ),
    "pick": Custom(
        "x",
        "x[MASK]",
        "np.concatenate([pick({0}), {0}[~MASK]])",
        "(assigned(MASK, dy),)",
        {"mask as positions": "(scattered(MASK[:4].astype(int), dy),)"},
    ),
    "shift": Custom(
        "x, row",
        "x + row",
        "shift({0}.reshape(2, 3), {0}[:3] / 4).ravel() * 0.8",
        "(dy, dy.sum(0))",
        {"missing sum": "(dy, dy[0])"},
    ),
    "turn": Custom(
        "z",
        "np.exp(0.3j * z)",
        "np.imag(turn({0} + 0.5j * {0}[::-1])) * 3",
        "(dy * np.conj(0.3j * np.exp(0.3j * z)),)",
        {"conjugate": "(dy * 0.3j * np.exp(0.3j * z),)"},
    ),
    "Scale.__call__": Custom(
        "self, x",
        "self.factor * x",
        "Scale(1 + np.sin({0}[0]) / 4)({0})",
        "(adcheck.Tangent(Scale, factor=np.sum(dy * x)), self.factor * dy)",
        {"dropped field": "(adcheck.NoTangent(), self.factor * dy)"},
    ),
    # Right only for the symmetric matrices that it is given, so it must never be blamed.
    "volume": Custom(
        "a",
        "np.sum(np.log(np.diag(np.linalg.cholesky(a))))",
        "{0} + volume(np.outer({0}, {0}) + np.eye(6)) / 9",
        "(dy * np.linalg.inv(a) / 2,)",
        {},
    ),
}
BUILT_IN = [
    "np.tanh({0})",
    "({0} + {1}) / 2",
    "{0} + np.sin({1}) / 3",
    "np.roll({0}, 1)",
    "{0} * (1 + np.cos({1}) / 5)",
]
FAULTS = [(name, pattern) for name, custom in CUSTOMS.items() for pattern in custom.faults]


class Program(NamedTuple):
    text: str  # a scenario file
    culprit: str
    line: int  # of the culprit's rule
    pattern: str


def _definition(name: str, pullback: str) -> str:
    custom, (owner, _, method) = CUSTOMS[name], name.rpartition(".")
    primitive = f"@adcheck.primitive\ndef {method}({custom.parameters}):\n    return {custom.body}\n"
    if owner:
        primitive = f"@dataclass\nclass {owner}:\n    factor: float\n{textwrap.indent(primitive, '    ')}"
    rule = f"def {owner or name}_rule({custom.parameters}):\n"
    rule += f"    return {name}({custom.parameters}), lambda dy: {pullback}\n"
    return f"{primitive}@adcheck.rrule({name})\n{rule}"


def scenario_text(definitions: str, body: list[str], x: np.ndarray) -> str:
    code = f"{PRELUDE}\n{definitions}\ndef f(v0):\n" + "".join(f"    {line}\n" for line in body)
    block = textwrap.indent(code.strip(), "  ")
    return f"name: program\ninputs:\n  v0: {x.round(3).tolist()}\ncode: |\n{block}\n"


def program(seed: int, steps: int) -> Program:
    """Every value feeds the result, so the fault always shows."""
    rng = np.random.default_rng(seed)
    culprit, pattern = FAULTS[seed % len(FAULTS)]
    bystanders = rng.choice([name for name in CUSTOMS if name != culprit], 4, replace=False).tolist()
    uses = [CUSTOMS[name].use for name in (culprit, *bystanders)]
    chosen = uses + [rng.choice(uses if rng.random() < 0.3 else BUILT_IN) for _ in range(steps - len(uses))]
    body = [
        f"v{k + 1} = " + str(use).format(f"v{k}", f"v{rng.integers(k + 1)}")
        for k, use in enumerate(rng.permutation(chosen))
    ]
    body.append(f"return np.sum(np.sin(np.stack([{', '.join(f'v{k + 1}' for k in range(steps))}]) @ MIX))")
    pullbacks = {name: CUSTOMS[name].right for name in bystanders} | {
        culprit: CUSTOMS[culprit].faults[pattern]
    }
    definitions = "".join(_definition(name, pullbacks[name]) for name in sorted(pullbacks))
    text = scenario_text(definitions, body, rng.normal(size=6))
    return Program(
        text, culprit, text[: text.index(f"def {culprit.partition('.')[0]}_rule")].count("\n") + 1, pattern
    )


def long_program(operations: int, wrong_from: int) -> str:
    """A loop in which every other operation has a custom rule, one of them wrong from some step on."""
    late = f"(dy * np.cos(x) * (1.5 if step >= {wrong_from} else 1), adcheck.NoTangent())"
    definitions = _definition("soften", CUSTOMS["soften"].right) + (
        "@adcheck.primitive\ndef wave(x, step):\n    return np.sin(x)\n"
        f"@adcheck.rrule(wave)\ndef wave_rule(x, step):\n    return wave(x, step), lambda dy: {late}\n"
    )
    loop = [
        f"for step in range({operations // 4}):",
        "    v0 = v0 + 0.001 * soften(wave(v0, step))",
        "return np.sum(v0)",
    ]
    return scenario_text(definitions, loop, np.linspace(0.2, 1.2, 6))
