"""Python source for a pandas data frame or series, without importing pandas."""

from collections.abc import Callable
from typing import Any

import numpy as np

Text = Callable[[Any], str]


def is_table(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "pandas" and hasattr(type(value), "iloc")


def table_text(table: Any, text: Text) -> str:
    """`text` writes arrays and plain values. The result needs `import pandas`."""
    index = _index_text(table.index, text)
    if table.ndim == 1:
        return f"pandas.Series({_entries_text(table, text)}, index={index}, name={text(table.name)})"
    columns = (f"{at}: {_entries_text(table.iloc[:, at], text)}" for at in range(table.shape[1]))
    labels = _index_text(table.columns, text)
    return f"pandas.DataFrame({{{', '.join(columns)}}}, index={index}).set_axis({labels}, axis=1)"


def _index_text(index: Any, text: Text) -> str:
    if index.nlevels > 1:
        levels = (_index_text(index.get_level_values(at), text) for at in range(index.nlevels))
        return f"pandas.MultiIndex.from_arrays([{', '.join(levels)}])"
    return f"pandas.Index({_entries_text(index, text)}, name={text(index.name)})"


def _entries_text(column: Any, text: Text) -> str:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return text(column.to_numpy())
    if dtype.name == "category":
        codes, categories = text(np.array(column.array.codes)), _index_text(dtype.categories, text)
        return f"pandas.Categorical.from_codes({codes}, {categories}, ordered={dtype.ordered})"
    entries = column.astype(str) if dtype.kind in "mM" else column
    items = [
        None if is_missing else each for each, is_missing in zip(entries.tolist(), column.isna(), strict=True)
    ]
    return f"pandas.array({text(items)}, dtype={str(dtype)!r})"
