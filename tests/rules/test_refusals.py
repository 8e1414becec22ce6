"""What the rules cannot differentiate is refused by name, and what NumPy rejects is rejected alike."""

import pytest

import adcheck_engine as engine
from adcheck_engine.core.errors import NoRuleError

from .programs import Program


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("np.polydiv(v, u)", "np.polydiv"),
        ("np.quantile(v, 0.5, method='inverted_cdf', weights=p)", "weights"),
        ("np.quantile(v, f, method='hazen')", "hazen"),
        ("np.polyfit(v, w, 1, full=True)", "full"),
        ("np.pad(v, 1, lambda *args: None)", "np.pad"),
        ("np.lib.stride_tricks.sliding_window_view(v, 2, writeable=True)", "writeable"),
        ("np.einsum('i,i', v, w, order='F')", "order"),
        ("np.interp(s, v, w)", "increasing order"),
        ("la.qr(M, 'raw')", "raw"),
        ("special.jv(p, q)", "argument 1 of jv"),
        ("special.zeta(p + 1)", "argument 1 of zeta"),
        ("special.polygamma(f * 0 + 1, 2.0)", "argument 1 of polygamma"),
        ("special.airy(v)", "airy"),
    ],
)
def test_refused_with_the_line(source, named):
    program = Program(source)
    with pytest.raises(NoRuleError, match=f"{named}.*<string>:1"):
        engine.vjp(program.function, *program.point())


@pytest.mark.parametrize(
    "source",
    [
        "np.sum(A, 2)",
        "np.cumsum(A, -3)",
        "np.max(e)",
        "np.take(v, 4)",
        "np.split(v, 3)",
        "np.vsplit(v, 2)",
        "np.dot(A, B)",
        "np.tensordot(A, C)",
        "np.einsum('ij,ij', A, C)",
        "np.einsum('ii', A)",
        "np.piecewise(v, [v > 0], [1, 2, 3])",
        "np.put(v * 1, 9, s)",
        "np.copyto(v * 1, v * 1j)",
        "np.diagonal(M * 1)[0] = s; s",
        "la.cholesky(-M @ M.T)",
        "la.inv(M * 0)",
        "la.solve(M * 0, u)",
        "la.norm(v, 'fro')",
    ],
)
def test_numpy_errors_are_kept(source):
    program = Program(source)
    with pytest.raises((ValueError, IndexError, TypeError)) as plain:
        program.function(*program.point())
    with pytest.raises(plain.type):
        engine.vjp(program.function, *program.point())
