"""Rewrites the lists in supported.md from the engine's rule table: `python docs/generate_supported.py`."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from adcheck_engine.extend import supported_functions

PAGE = Path(__file__).with_name("supported.md")
START, END = "<!-- generated: start -->", "<!-- generated: end -->"

_NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.emath": np.emath,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    "scipy.special": scipy.special,
}


def _names(namespace: Any, functions: Iterable[Any]) -> list[str]:
    wanted = set(map(id, functions))
    return sorted(name for name, value in vars(namespace).items() if id(value) in wanted and name[0] != "_")


def _paragraph(title: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"**{title}:** " + ", ".join(f"`{name}`" for name in names), 100)


def _lists(functions: Iterable[Any]) -> list[str]:
    named = {prefix: _names(namespace, functions) for prefix, namespace in _NAMESPACES.items()}
    return [_paragraph(f"`{prefix}`", names) for prefix, names in named.items() if names]


def updated(page: str) -> str:
    differentiated, constant = supported_functions()
    methods = sorted({key[1] for key in differentiated if isinstance(key, tuple)})
    paragraphs = [
        "### Differentiated",
        *_lists(differentiated),
        _paragraph("Methods of these ufuncs", methods),
        "### Constant",
        "These accept differentiated values, and their results have a derivative of zero.",
        *_lists(constant),
    ]
    return "\n\n".join([page.partition(START)[0] + START, *paragraphs, END + page.partition(END)[2]])


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
