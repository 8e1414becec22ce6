"""The values of inputs, constants and expectations: recipes that are followed afresh for every run."""

import math
import zlib
from copy import deepcopy
from typing import Any

import numpy as np
from msgspec import Struct

from adcheck.problem import Structure
from adcheck.scenarios import limits
from adcheck.scenarios.errors import ScenarioError
from adcheck.scenarios.snippets import Snippet
from adcheck_engine.structures import leaves

Namespace = dict[str, Any]


class Draw(Struct, kw_only=True):
    """A random array. Any number in it may be a `Snippet`."""

    distribution: str
    shape: Any
    low: Any
    high: Any
    scale: Any


class DataFile(Struct):
    path: str
    key: str | None


class Recipe(Struct, kw_only=True):
    path: str  # such as "inputs.x"
    line: int
    source: Any  # a Draw, a DataFile, a Snippet, or the value itself
    differentiated: bool = False
    dtype: Any = None
    bounds: Any = None
    structure: Structure | None = None

    @property
    def varies(self) -> bool:
        """Whether it may differ from point to point."""
        return isinstance(self.source, Draw | Snippet)


def make_value(recipe: Recipe, namespace: Namespace, seed: int, point: int) -> Any:
    source = recipe.source
    dtype = _resolve(recipe.dtype, namespace)
    if isinstance(source, Snippet):
        value = source.evaluate(namespace)
    elif isinstance(source, Draw):
        # Seeded by name, so that adding or reordering inputs leaves the others as they were.
        generator = np.random.default_rng([seed, point, zlib.crc32(recipe.path.encode())])
        value = _draw(recipe, namespace, generator, np.dtype(dtype))
    elif isinstance(source, DataFile):
        value = _load(recipe, source)
    else:
        value = deepcopy(source)
    if dtype is not None:
        value = _cast(recipe, value, np.dtype(dtype))
    elif recipe.differentiated and _kind(value) in ("i", "u"):
        value = _cast(recipe, value, np.dtype(float))
    # The checker would pass over such an input, and the scenario would pass without it.
    if recipe.differentiated and all(_kind(leaf) not in "fcO" for _, leaf in leaves(value)):
        raise _error(recipe, "holds no floating-point number; write 2.0 for 2, or move it to `constants`")
    return value


def stated_dtype(recipe: Recipe, parameters: Namespace) -> str:
    """An input's real precision, as far as it is known before any code has run."""
    if recipe.dtype is None:
        return "unknown" if isinstance(recipe.source, Snippet | DataFile) else "float64"
    dtype = np.dtype(_resolve(recipe.dtype, dict(parameters)))
    return np.finfo(dtype).dtype.name if dtype.kind in "fc" else "unknown"


def make_bounds(recipe: Recipe, namespace: Namespace) -> tuple[Any, Any] | None:
    return _resolve(recipe.bounds, namespace)


def shape_problem(distribution: str, shape: Any) -> str | None:
    """Why a random value cannot have this shape, if it cannot."""
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        return f"has the shape {list(shape)}, but sizes must be whole numbers, 0 or more"
    if distribution == "spd" and (len(shape) < 2 or shape[-1] != shape[-2]):
        return "is `spd`, so it needs a square `shape` such as [3, 3]"
    return _size_problem(math.prod(max(int(size), 1) for size in shape))


def as_shape(distribution: str, written: Any) -> tuple[Any, ...]:
    shape = tuple(written) if np.iterable(written) else (written,)
    return shape * 2 if distribution == "spd" and len(shape) == 1 else shape


def _size_problem(entries: int) -> str | None:
    if entries > limits.ARRAY_ENTRIES:
        return f"has {entries:,} entries, which is over the limit of {limits.ARRAY_ENTRIES:,}"
    return None


def _error(recipe: Recipe, problem: str) -> ScenarioError:
    return ScenarioError(recipe.line, f"`{recipe.path}` {problem}")


def _resolve(setting: Any, namespace: Namespace) -> Any:
    if isinstance(setting, tuple):
        return tuple(_resolve(part, namespace) for part in setting)
    return setting.evaluate(namespace) if isinstance(setting, Snippet) else setting


def _kind(value: Any) -> str:
    """NumPy's letter for the type of an array or a scalar, and "O" for a structure."""
    if isinstance(value, int):  # a large one would make an array of objects
        return "b" if isinstance(value, bool) else "i"
    return np.asarray(value).dtype.kind if isinstance(value, np.ndarray | np.generic | str) else "O"


def _cast(recipe: Recipe, value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, dict):
        raise _error(recipe, "is a dict, but `dtype` applies to one array")
    array = np.asanyarray(value)
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise _error(recipe, f"is complex, so `dtype: {dtype}` would drop its imaginary part")
    cast = array.astype(dtype)
    if dtype.kind in "iu" and not np.array_equal(cast, array):
        raise _error(recipe, f"has entries that `dtype: {dtype}` cannot hold")
    return cast[()]


def _draw(recipe: Recipe, namespace: Namespace, generator: "np.random.Generator", dtype: np.dtype) -> Any:
    draw: Draw = recipe.source
    shape = as_shape(draw.distribution, _resolve(draw.shape, namespace))
    if problem := shape_problem(draw.distribution, shape):
        raise _error(recipe, problem)
    low, high, scale = _resolve((draw.low, draw.high, draw.scale), namespace)
    uniform = draw.distribution == "uniform"
    if uniform and not np.all(np.less(low, high)):
        raise _error(recipe, f"needs `low` below `high`, but they are {low} and {high}")

    def sample() -> np.ndarray:
        return generator.uniform(low, high, shape) if uniform else generator.standard_normal(shape)

    array = sample() + 1j * sample() if dtype.kind == "c" else sample()
    if draw.distribution == "spd":
        # Adding the identity keeps the matrix well away from singular.
        product = array @ array.conj().mT / shape[-1] + np.eye(shape[-1])
        array = (product + product.conj().mT) / 2
    if recipe.structure:
        array = _with_structure(recipe, array)
    if dtype.kind == "b":
        return array > ((low + high) / 2 if uniform else 0)
    return np.floor(scale * array) if dtype.kind in "iu" else scale * array


def _with_structure(recipe: Recipe, array: np.ndarray) -> np.ndarray:
    if array.ndim < 2 or (recipe.structure == "symmetric" and array.shape[-1] != array.shape[-2]):
        raise _error(recipe, f"has the shape {list(array.shape)}, so it cannot be {recipe.structure}")
    match recipe.structure:
        case "symmetric":
            return np.tril(array) + np.tril(array, -1).mT
        case "lower":
            return np.tril(array)
        case "upper":
            return np.triu(array)
        case _:
            return np.tril(np.triu(array))


def _load(recipe: Recipe, source: DataFile) -> Any:
    import zipfile

    try:
        loaded = np.load(source.path, mmap_mode="r", allow_pickle=False)
        if not isinstance(loaded, np.ndarray):
            with loaded as archive:
                loaded = _member(recipe, archive, source.key)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise _error(recipe, f"cannot be read as a NumPy file of plain arrays: {error}") from None
    if problem := _size_problem(loaded.size):
        raise _error(recipe, problem)
    return np.array(loaded, loaded.dtype.newbyteorder("="))[()]


def _member(recipe: Recipe, archive: Any, key: str | None) -> np.ndarray:
    if key is None and len(archive.files) == 1:
        key = archive.files[0]
    if key not in archive.files:
        raise _error(recipe, f"needs `key` to be one of the arrays in its file: {', '.join(archive.files)}")
    # A small archive can hold a huge array, so look before unpacking. No entry is wider than 32 bytes.
    if archive.zip.infolist()[archive.files.index(key)].file_size > 32 * limits.ARRAY_ENTRIES:
        raise _error(recipe, f"is over the limit of {limits.ARRAY_ENTRIES:,} entries")
    return archive[key]
