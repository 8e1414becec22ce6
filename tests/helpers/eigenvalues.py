"""The largest eigenvalue, whose tied vectors must share its slope."""

import numpy as np


def largest(matrix):
    return np.linalg.eigvalsh((matrix + matrix.T) / 2)[-1]


def gradient_of_largest(shares, rtol):
    """Eigenvalues within `rtol` count as tied."""

    def gradient(matrix):
        values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
        top = vectors[:, np.isclose(values, values[-1], rtol=rtol, atol=0)]
        return top @ top.T / (top.shape[1] if shares else 1)

    return gradient
