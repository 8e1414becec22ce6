"""Rewrites the lists in supported.md from the engine's rule table: `python docs/generate_supported.py`."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.optimize
import scipy.signal
import scipy.sparse.linalg
import scipy.spatial.distance
import scipy.special
import scipy.stats

from adcheck_engine.extend import supported_functions

PAGE = Path(__file__).with_name("supported.md")
START, END = "<!-- generated: start -->", "<!-- generated: end -->"

_OF_SCIPY = (
    scipy.special,
    scipy.linalg,
    scipy.sparse,
    scipy.sparse.linalg,
    scipy.integrate,
    scipy.optimize,
    scipy.spatial.distance,
    scipy.fft,
    scipy.signal,
    scipy.ndimage,
)
_NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.emath": np.emath,
    "np.lib.stride_tricks": np.lib.stride_tricks,
    **{module.__name__: module for module in _OF_SCIPY},
}


def _names(namespace: Any, functions: Iterable[Any]) -> list[str]:
    wanted = set(map(id, functions))
    members = vars(namespace)
    return sorted(name for name in members.get("__all__", members) if id(members.get(name)) in wanted)


def _paragraph(title: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"**{title}:** " + ", ".join(f"`{name}`" for name in names), 100)


def _lists(functions: Iterable[Any]) -> list[str]:
    named = {prefix: _names(namespace, functions) for prefix, namespace in _NAMESPACES.items()}
    return [_paragraph(f"`{prefix}`", names) for prefix, names in named.items() if names]


def updated(page: str) -> str:
    differentiated, constant = supported_functions()
    keys = [key for key in differentiated if isinstance(key, tuple)]
    methods = sorted({name for owner, name in keys if owner is np.ufunc})
    of_sparse = sorted(name for owner, name in keys if owner is scipy.sparse.csr_array and name[0] != "_")

    def families(method: str) -> list[str]:
        return sorted(name for name, each in vars(scipy.stats).items() if (type(each), method) in keys)

    with_tails = families("cdf")
    densities_only = sorted({*families("logpdf"), *families("logpmf")} - {*with_tails})
    paragraphs = [
        "### Differentiated",
        *_lists(differentiated),
        _paragraph("Methods of these ufuncs", methods),
        _paragraph("Methods of a sparse matrix", of_sparse),
        _paragraph("`scipy.stats`, with distribution functions", with_tails),
        _paragraph("`scipy.stats`, densities only", densities_only),
        "### Constant",
        "These accept differentiated values, and their results have a derivative of zero.",
        *_lists(constant),
    ]
    return "\n\n".join([page.partition(START)[0] + START, *paragraphs, END + page.partition(END)[2]])


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
