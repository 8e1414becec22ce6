"""The cases for SciPy, in the form of `cases.py`. `sl` is `scipy.linalg`, and `ssl` is `scipy.sparse.linalg`.

A case that ends in `# double` runs in float64 only. One that ends in `# real` leaves out complex128. Those
in `NOT_REPLAYED` need not compile.
"""

# ruff: noqa: E501 (a case is one line)

from .cases import each, lines

# `K` is positive definite by either triangle, and is not symmetric, so a rule must read the right one.
_K = "K = M / 4 + 3 * I; "
_H = "H = M @ M.conj().T + I; "

SOLVERS = [
    _K + case
    for case in lines("""
        sl.solve(K, u), sl.solve(K, A), sl.solve(Q + 5 * I, u), sl.solve(K, A, overwrite_a=False)
        sl.solve(K, u, transposed=True), sl.solve(K, u, assume_a='pos')  # real
        sl.solve(K, A, True, assume_a='sym'), sl.solve(K, u, assume_a='her')  # real
        sl.solve(K, u, assume_a='upper triangular'), sl.solve(K, u, assume_a='diagonal')
        sl.inv(K), sl.det(M), sl.det(Q), sl.norm(A), sl.norm(A, 1, axis=0), sl.norm(u, np.inf)
        sl.solve_triangular(K, u), sl.solve_triangular(K, A, 'T', True), sl.solve_triangular(K, u, 2, unit_diagonal=True)
        sl.cho_solve((K, True), u), sl.cho_solve((K, False), A)  # real
        sl.lu_solve(sl.lu_factor(M), u), sl.lu_solve(sl.lu_factor(K), A, 1), sl.lu_solve(sl.lu_factor(M), u, 2)
        sl.solve_banded((1, 1), A + [[0], [6], [0]], v), sl.solve_banded((2, 0), A + [[6], [0], [0]], C)
        sl.solve_banded((0, 2), B + [[0], [0], [6]], [1, 2, 3, 4])
        sl.solveh_banded(A / 2 + [[0], [0], [6]], v), sl.solveh_banded(A[:2] + [[7], [0]], C, lower=True)  # real
        sl.solve_toeplitz(u + [5, 0, 0], A), sl.solve_toeplitz((v + [5, 0, 0, 0], w), p), sl.solve_circulant(u, K[0])
        sl.pinv(A), sl.pinv(C, rtol=1e-9, return_rank=True), sl.pinv(A, atol=1e-9), sl.pinvh(K)  # real
        sl.lstsq(C, v), sl.lstsq(A, u)[0], sl.lstsq(D, D ** 2, lapack_driver='gelsy')[0]
    """)
]

DECOMPOSITIONS = [
    *(
        _K + case
        for case in lines("""
            sl.cholesky(K), sl.cholesky(K, lower=True), sl.cho_factor(K), sl.cho_factor(K, True)  # real
            sl.lu_factor(M), sl.lu(M), sl.lu(N, permute_l=True), sl.lu(M, p_indices=True)
            sl.qr(C, mode='economic'), sl.qr(M), sl.qr(A, mode='r'), sl.qr(M, pivoting=True)
            sl.svd(A, False), sl.svd(M), sl.svd(C, compute_uv=False), sl.svdvals(A)  # real
            sl.eigh(M)[0], sl.eigh(M, lower=False, subset_by_index=(0, 1))[1] ** 2, sl.eigh(N, K), sl.eigvalsh(N, K)  # real
            sl.eigh_tridiagonal(v, u), sl.eigvalsh_tridiagonal(w, u)  # real
            sl.eig(M), sl.eigvals(N), sl.eigvals(N, K), sl.eig(N, right=False)  # double
        """)
    ),
    _H + "sl.cholesky(H), sl.cho_solve(sl.cho_factor(H), u), sl.eigvalsh(H), sl.solve(H, u, assume_a='pos')",
]

MATRIX_FUNCTIONS = [
    _K + case
    for case in lines("""
        sl.expm(M), sl.expm(Q / 9), sl.expm(3 * (M - M.T)), sl.expm(s * I)
        sl.cosm(M / 2), sl.sinm(M / 2), sl.coshm(M / 2), sl.sinhm(M / 2)
        sl.sqrtm(K), sl.polar(K), sl.polar(K, 'left')  # double
        sl.solve_sylvester(K, np.diag(p), A), sl.solve_continuous_lyapunov(K, N), sl.solve_discrete_lyapunov(M / 7, N)
        sl.solve_continuous_are(M / 2, A, K @ K.T, np.diag(p + 1))  # double
        sl.solve_discrete_are(M / 4, A, K @ K.T / 9, np.diag(p + 1))  # double
    """)
]

SPECIAL_MATRICES = lines("""
    sl.toeplitz(u), sl.toeplitz(u, v), sl.toeplitz([1, 2], v), sl.circulant(v), sl.hankel(u), sl.hankel(u, v)
    sl.block_diag(A, [[1, 2]], s, u), sl.leslie(v, u), sl.convolution_matrix(u, 4, 'same'), sl.companion(v)
    sl.fiedler(v), sl.khatri_rao(A, B), sl.matmul_toeplitz((u, v), w)  # real
""")

_DENSITIES = "stats.$.pdf({0}), stats.$.logpdf({0})"
_TAILS = _DENSITIES + ", stats.$.cdf({0}), stats.$.sf({0}), stats.$.logcdf({0}), stats.$.logsf({0})"
_CONTINUOUS = _TAILS + ", stats.$.ppf(q, {1}), stats.$.isf(q, {1})  # double"


def continuous(names, point, shapes=""):
    parameters = f"{shapes}{', ' * bool(shapes)}loc=s / 9, scale=f + 1"
    return each(_CONTINUOUS.format(f"{point}, {parameters}", parameters), names)


def discrete(name, parameters):
    methods = "pmf logpmf" if name == "betabinom" else "pmf logpmf cdf sf logcdf logsf"
    return (
        ", ".join(each(f"stats.{name}.$(ints % 3 + {int(name == 'geom')}, {parameters})", methods))
        + "  # double"
    )


DISTRIBUTIONS = [
    *continuous("norm logistic cauchy laplace gumbel_l gumbel_r", "v"),
    *continuous("expon rayleigh halfnorm halfcauchy", "p + 0.3"),
    *continuous("uniform", "p / 2 + 0.3"),
    *continuous("t", "v", "r * r + 2"),
    *continuous(
        "weibull_min lomax gamma chi2 chi invgamma lognorm fisk invgauss", "3 * p + 0.3", "r * r / 3 + 1"
    ),
    *continuous("pareto", "p + 2.3", "r * r + 2"),
    *continuous("genpareto genextreme", "p + 0.3", "r / 9"),
    *continuous("beta", "p / 2 + 0.3", "r * r + 1, w * w + 1"),
    *continuous("betaprime f", "p + 0.3", "r * r + 4, w * w + 5"),
    *continuous("truncnorm", "p", "-1 - r * r, [2, 3, np.inf, 2]"),
    *each(_DENSITIES.format("v, r * r, s, f + 1") + "  # double", "skewnorm vonmises"),
    discrete("poisson", "p + 1"),
    discrete("geom", "p"),
    discrete("binom", "5, p"),
    discrete("nbinom", "r * r + 1, p"),
    discrete("betabinom", "5, p + 1, q + 2"),
    *lines("""
        stats.bernoulli.pmf(mask, p), stats.bernoulli.logpmf(mask, f), stats.bernoulli.cdf(ints, p)  # double
        stats.bernoulli.sf(ints, p), stats.bernoulli.logcdf(0, p), stats.bernoulli.logsf(0, p)  # double
        stats.norm.logpdf(x=1, loc=v), stats.norm.cdf([-np.inf, 0, np.inf], s, f), stats.norm.logcdf(v * 30) / 99  # real
        stats.gamma.pdf(v, 2), stats.gamma.cdf(v, f + 1), stats.expon.logpdf([0, 1], scale=f + 1)  # double
        stats.t.cdf([0, 1e-9, 3], f + 3, s * 0), stats.genpareto.sf(p, 0 * s), stats.poisson.pmf([-1, 0.5, 2], f)  # double
        stats.norm(s, f + 1).logpdf(v), stats.gamma(f + 1, scale=2).sf(p), stats.poisson(p).pmf(ints)  # double
        stats.norm(1, 2).logpdf(v), stats.beta(2, 3).ppf(p)  # double
    """),
    *(
        _K + case + "  # double"
        for case in lines("""
            stats.multivariate_normal.logpdf(C, u, K), stats.multivariate_normal.pdf(u, cov=K)
            stats.multivariate_normal.logpdf(v, w, p + 1), stats.multivariate_normal.logpdf(v, s, f + 1)
            stats.multivariate_normal(u, K).logpdf(C), stats.multivariate_normal([0, 1, 2], 2).pdf(u)
            stats.multivariate_normal([0, 1, 2], 2).logpdf(C), stats.multivariate_t([0, 1, 2], df=3).logpdf(C)
            stats.multivariate_t.logpdf(C, u, K, f + 2), stats.multivariate_t.pdf(u, shape=K), stats.multivariate_t(u).pdf(C)
            stats.dirichlet.logpdf(p / np.sum(p), q + 1), stats.dirichlet.pdf(p[:3] / 4, q + 1), stats.dirichlet(q + 1).pdf(p[:3] / 4)
        """)
    ),
    *lines("""
        special.gammainc(p * 5, q * 9), special.gammaincc(p * 5, q * 9), special.gammainc(f * 0 + 2, p * 9)  # real
        special.poch(p, q), special.binom(p + 4, q), special.lambertw(p), special.lambertw(-p / 3, -1)  # double
        special.betainc(p * 5, q * 9, f), special.betaincc(f + 1, 2.0, p), special.betaincc(2.0, 3.0, p)  # real
    """),
]

# `S` has differentiated entries, of which one is listed twice, and `Z` is constant.
_S = "S = sparse.csr_array((x, ([0, 1, 2, 2, 0, 0, 1], [0, 1, 2, 0, 2, 0, 2])), (3, 3)); "
_Z = "Z = sparse.csr_array(np.array([[4, 1, 0], [1, 5, 0], [0, 2, 6]], np.float32)); "

CONSTANT_SPARSE = [
    _Z + case
    for case in lines("""
        Z @ u, Z @ A, C @ Z, u @ Z, Z.dot(u), sparse.csr_matrix(Z) * u, u * sparse.coo_matrix(Z)
        ssl.spsolve(Z * 1.0, u), ssl.spsolve(Z, A)  # double
        ssl.splu(Z.tocsc().astype(float)).solve(A, 'T'), ssl.factorized(Z.tocsc().astype(float))(u)  # double
    """)
]

SPARSE = [
    _Z + _S + case
    for case in lines("""
        S @ u, S @ A, C @ S, [1, 2, 3] @ S, (S @ S.T).toarray(), (Z @ S @ Z).toarray(), S.dot(u)
        (S + Z).toarray(), (Z - S).toarray(), (s * Z + Z * r - S / s).toarray(), S + M, M - S, (-S).toarray()
        sum([S, S]).toarray(), (S * Z).toarray(), (S * u).toarray(), S.multiply(M).toarray(), Z.multiply(u).toarray()
        S.sum(), S.sum(0), S.sum(axis=1), S.trace(), S.diagonal(), S.diagonal(2), S.power(2).toarray(), S.data
        S.mean(), S.mean(0), (S ** 2).toarray(), (sparse.csr_matrix(S) ** 2).toarray(), (S != 0).toarray() * u
        abs(S).todense(), S.conj().toarray(), S.conjugate().transpose().toarray(), S.reshape(1, 9).toarray()
        S.tocsc().tocoo().tolil().todok().tocsr().tobsr().todia().toarray(), S.copy().asformat('csc').astype(complex) @ u
        S[0, 0], S[0, 1], S[-1, 0], S[1:, :2].toarray(), S[[0, 2]][:, [0, 2]].toarray(), S[[0, 1], [2, 2]]
        S[np.ix_([0, 2], [2, 0])].toarray(), S[0].toarray(), S[0] @ u, [row.sum() for row in S]
        L = sparse.csr_matrix(S); L * u, (L * L).toarray(), L.getrow(0).toarray(), L.getcol(2).toarray(), L.todense().A
        L = sparse.csr_matrix(S); np.asarray(L.sum(axis=1)).ravel(), L.sum(0).A1
        sparse.csc_array(M).toarray(), sparse.coo_matrix((u, ([0, 0, 1], [1, 1, 0]))).toarray()
        sparse.csr_array((v, [0, 2, 1, 1], [0, 2, 4]), (2, 3)) @ u, sparse.dia_array((A, [-1, 0, 2]), (4, 4)) @ v
        sparse.diags([u, v, -u], [-1, 0, 1]) @ w, sparse.diags_array(u).toarray(), sparse.spdiags(A, [-1, 0, 1], 4, 4) @ v
        sparse.diags([s, -2.0, r], [-1, 0, 1], shape=(4, 4), format='csr').toarray()
        sparse.bmat([[S, None], [Z, S]]).toarray(), sparse.block_array([[S, Z]]).toarray(), sparse.block_diag([S, A]).toarray()
        sparse.hstack([S, Z]).toarray(), sparse.vstack([Z, S]).toarray(), sparse.tril(S).toarray(), sparse.triu(S, 1).toarray()
        sparse.kron(S, Z).toarray(), sparse.kron(sparse.eye(2), A).toarray()
        L = sparse.lil_array((3, 3), dtype=x.dtype); L[0, 0] += s; L[0, 0] += r; L[1, :] = u; L[2, 1:] = s; L.tocsr() @ u
        L = sparse.lil_matrix(S); L[np.ix_([0, 2], [0, 2])] += A[:2, :2]; L[0, :] = 0; L[0, 0] = 1; L.toarray()
        L = S.tolil(); L.setdiag(u); L.setdiag(s, 1); L.toarray()
        L = Z.astype(x.dtype); alias = L; L *= s; L /= r; L += S; L -= Z; L.toarray(), alias.toarray()
        S.eliminate_zeros(); S.sum_duplicates(); S.sort_indices(); (S - S + S * 0 * s + S) @ u
        L = Z.astype(x.dtype); L.data = L.data * x[:6]; L @ u  # real
        ssl.spsolve(S + Z, u), ssl.spsolve((S + Z).tocsc(), A), ssl.spsolve((S + Z).tocsc(), Z.tocsc()).toarray()
        ssl.spsolve_triangular(sparse.tril(S + Z, format='csr'), u), ssl.spsolve_triangular(sparse.triu(S, format='csr'), A, False, unit_diagonal=True)  # double
        F = ssl.splu((S + Z).tocsc()); F.solve(u), F.solve(A, 'T'), F.solve(u, 'H'), ssl.factorized((S + Z).tocsc())(u)
        ssl.expm_multiply((S / 2).tocsc(), u)  # double
        ssl.expm_multiply((S / 2).tocsc(), u, 0.5, 1, 3), ssl.expm_multiply((S / 2).tocsc(), u, start=0, stop=s * s, num=2, endpoint=False)  # double
        G = ssl.LinearOperator((3, 3), lambda y: Z @ y + s * y, dtype=float); ssl.gmres(G, u, rtol=1e-14)[0]  # double
    """)
]
SPARSE += each(
    _Z + _S + "ssl.$(S @ S.T + Z @ Z.T, u, rtol=1e-13)[0]  # double",
    "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr",
)
SPARSE += each(_Z + _S + "ssl.$(S @ S.T + Z @ Z.T, u, 0.5, 1e-14, 1e-14, 1e8, 20)[0]  # double", "lsqr lsmr")

_TIGHT = "rtol=1e-12, atol=1e-13"
CALLING_BACK = [
    case + "  # double"
    for case in lines(f"""
        integrate.solve_ivp(lambda t, y: s * np.sin(y[::-1]) + t, (0, 1), u, 'DOP853', {_TIGHT}).y[:, -1]
        integrate.solve_ivp(lambda t, y, a, b: [a * y[1], -b * y[0]], (1, 0), [1, s], 'DOP853', [1, 0.5, 0], args=(f, r), {_TIGHT}).y
        integrate.solve_ivp(lambda t, y: -t * y, (s / 9, 1 + f), [1.0], 'DOP853', {_TIGHT}).y[0, -1]
        integrate.solve_ivp(lambda t, y: -f * y, (0, 1), [1.0], 'DOP853', dense_output=True, {_TIGHT}).sol([0.7, 0.2])
        sol = integrate.solve_ivp(lambda t, y: -y * y, (0, 9), [1.0], 'DOP853', [0.1], events=lambda t, y: y[0] - f, {_TIGHT}); sol.t_events, sol.y_events
        integrate.odeint(lambda y, t, k: -k * y * y, [f], [0, 0.5, 1], (s * s,), rtol=1e-13, atol=1e-14)
        integrate.quad(lambda t: np.exp(-f * t * t), s, 3)[0], integrate.quad(lambda t, k: np.exp(-k * t), 0, np.inf, (f + 1,))[0]
        integrate.quad_vec(lambda t: np.sin(u * t), f, 2)[0]
        optimize.fsolve(lambda y: y ** 3 + y - u, np.ones(3), xtol=1e-12), optimize.root(lambda y, a: y ** 3 + y - a, [1.0], (s,), tol=1e-12).x
        optimize.newton(lambda y: np.exp(y) - f, 0.0, tol=1e-13), optimize.fixed_point(lambda y: f * np.cos(y), 0.5, xtol=1e-14)
        optimize.root_scalar(lambda y: y ** 3 + y - s, bracket=(-5, 5), xtol=1e-15).root
    """)
]
CALLING_BACK += each(
    "optimize.$(lambda y: y ** 3 + f * y - s, -5, 5, xtol=1e-15)  # double",
    "bisect brenth brentq ridder toms748",
)

OTHERS = [
    *lines("""
        distance.cdist(A, B), distance.cdist(A, B, 'sqeuclidean'), distance.cdist(A, B, 'minkowski', p=3)  # real
        distance.pdist(D), distance.pdist(D, 'cityblock'), distance.pdist(A, 'cosine')  # real
        distance.squareform(distance.pdist(D, 'chebyshev')), distance.squareform(M, checks=False)  # real
    """),
    *each("fft.$(A), fft.$(A, 6, 0, 'ortho')", "fft ifft rfft irfft"),
    *each("fft.$2(T), fft.$n(T, (3, 4))", "fft ifft rfft irfft"),
]

_POINTS = "(np.arange(4.0) + np.tanh(w) / 3)"
FILTERS = [
    *each("fft.$(A), fft.$(A, 3, 6, 0, 'ortho'), fft.$n(A, 1)", "dct idct dst idst"),
    "ndimage.laplace(A), ndimage.laplace(v, mode='constant', cval=2)",
    *each(
        "ndimage.$(A, 2), ndimage.$(A, 3, mode='wrap')  # real",
        "gaussian_filter gaussian_laplace uniform_filter zoom",
    ),
    *each("ndimage.$(A, 2), ndimage.$(A, 3, 0)  # real", "gaussian_filter1d uniform_filter1d"),
    *each("ndimage.$(A, [1, 2, 4]), ndimage.$(A, [1, 3], axis=0, mode='nearest')", "convolve1d correlate1d"),
    *lines("""
        ndimage.convolve(A, np.tri(2)), ndimage.convolve(np.tri(4), A, mode='constant', cval=2), ndimage.correlate(A, np.tri(2), origin=-1)  # real
        ndimage.shift(A, 0.3), ndimage.map_coordinates(A, [[0.5, 1.2], [2.5, 0.1]], order=1)  # real
        signal.convolve2d(A, np.tri(2), 'same', 'symm'), signal.convolve2d(np.tri(2), A, fillvalue=1), signal.correlate2d(A, np.tri(2))
        signal.lfilter([1, 2], [2, 0.5], A), signal.lfilter([1], [1, 0.5], x=A, axis=0)
        signal.lfilter(u, [3, s], A, 0), signal.lfilter(v, u + [4, 0, 0], [1.0, 2, 0, 1]), signal.lfilter(w, 1, v)
        signal.sosfilt([[1, 2, 1, 1, 0.2, 0.1]], A), signal.sosfiltfilt([[1, 2, 1, 1, 0.2, 0.1]], A, 0, padlen=2)
        signal.filtfilt([1, 2], [2, 0.5], A, padlen=2), signal.savgol_filter(A, 3, 1), signal.savgol_filter(A, 3, 2, 1, axis=0)  # real
    """),
]
SPLINES = [
    case + "  # double"
    for case in lines(f"""
        interpolate.PPoly(A, np.arange(5.0))(v), interpolate.PPoly(A, -np.arange(5.0), 'periodic')(A, 1)
        interpolate.CubicSpline(np.arange(4.0), [1, 3, 0, 2])(s, 2)
        interpolate.CubicHermiteSpline({_POINTS}, v, w)(u), interpolate.PchipInterpolator(np.arange(4.0), [1, 3, 0, 2])(v)
        interpolate.Akima1DInterpolator(np.arange(-3.0, 4), np.cos(np.arange(7)))(v)
        interpolate.BSpline([0, 0, 0, 1, 3, 3, 3], v, 2)(A), interpolate.BSpline([0, 0, 0, 1, 3, 3, 3], A, 2, axis=1)(u, 1)
        interpolate.BSpline(np.arange(7.0) + s * np.arange(7) / 99, v, 2, 'periodic')(w)
    """)
]

# SciPy's `logm` draws random numbers to estimate a norm.
NOT_REPLAYED = [*SPARSE, *CALLING_BACK, _K + "sl.logm(K), sl.fractional_matrix_power(K, 0.3)  # double"]
SCIPY_CASES = [
    *(*SOLVERS, *DECOMPOSITIONS, *MATRIX_FUNCTIONS, *SPECIAL_MATRICES, *DISTRIBUTIONS, *CONSTANT_SPARSE),
    *(*NOT_REPLAYED, *OTHERS, *FILTERS, *SPLINES),
]
