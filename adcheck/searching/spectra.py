"""Matrices like a given one, whose eigenvalues or singular values coincide. They may come in batches."""

import numpy as np

ENDS = ("largest", "smallest")


def _factors(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With the largest value first. A square matrix is made Hermitian, so both kinds of value repeat."""
    if x.shape[-1] != x.shape[-2]:
        return np.linalg.svd(x, full_matrices=False)
    values, vectors = np.linalg.eigh((x + x.conj().mT) / 2)
    return vectors[..., ::-1], values[..., ::-1], vectors[..., ::-1].conj().mT


def _tied(values: np.ndarray, end: str) -> np.ndarray:
    outer, inner = (0, 1) if end == ENDS[0] else (-1, -2)
    values = values.copy()
    values[..., outer] = values[..., inner]
    return values


def repeated(x: np.ndarray, end: str) -> np.ndarray:
    left, values, right = _factors(x)
    return left * _tied(values, end)[..., None, :] @ right


def repeated_on_the_diagonal(x: np.ndarray, end: str) -> np.ndarray:
    values, found = _tied(_factors(x)[1], end), np.zeros_like(x)
    places = np.arange(values.shape[-1])
    found[..., places, places] = values
    return found


def mirrored(x: np.ndarray) -> np.ndarray:
    left, values, right = _factors(x)
    size = np.abs(values).max(-1)
    values[..., 0], values[..., -1] = size, -size
    return left * values[..., None, :] @ right


def of_rank_one(x: np.ndarray) -> np.ndarray:
    left, values, right = _factors(x)
    return left[..., :1] * values[..., None, :1] @ right[..., :1, :]


def defective(x: np.ndarray) -> np.ndarray:
    """Triangular, with a Jordan block in its first two rows."""
    found = np.triu(x)
    found[..., 1, 1] = found[..., 0, 0]
    return found
