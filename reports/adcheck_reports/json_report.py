"""A report as strictly valid JSON. NaN and the infinities are the strings "nan", "inf" and "-inf"."""

import json
import math
from typing import Any

import msgspec

from adcheck.runs import Report
from adcheck.stored import parse_stored, read_stored

FORMAT = 1

_strictly = json.JSONEncoder(allow_nan=False, check_circular=False).encode


def to_json(report: Report) -> str:
    data = msgspec.to_builtins(report, enc_hook=lambda numpy_scalar: numpy_scalar.item())
    results = data.pop("results")
    head = json.dumps({"format": FORMAT, **data})
    # One result to a line, so that the file can be searched and diffed.
    lines = ",\n".join(map(_dumps, results))
    return f'{head[:-1]}, "results": [\n{lines}\n]}}\n'


def from_json(text: str) -> Report:
    return parse_stored(text, Report, FORMAT)


def read_report(path: str) -> Report:
    return read_stored(path, "report", Report, FORMAT)


def _dumps(data: Any) -> str:
    try:
        return _strictly(data)
    except ValueError:
        return json.dumps(_spell_out_non_finite(data))


def _spell_out_non_finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _spell_out_non_finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_spell_out_non_finite(value) for value in data]
    return str(data) if isinstance(data, float) and not math.isfinite(data) else data
