"""The case table. `programs.py` defines the names; `la` is `np.linalg`.

Every case runs in float64 and float32, and in complex128 unless NumPy refuses that or it ends in `# real`.
It must compile, unless it ends in `# unused NaN`.
"""


def each(template, words):
    return [template.replace("$", word) for word in words.split()]


def lines(text):
    return [line.strip() for line in text.strip().splitlines() if line.strip()]


ELEMENTWISE = [
    *each("np.$(v)", "negative positive reciprocal square cbrt absolute fabs conjugate exp exp2 expm1 sign"),
    *each("np.$(v)", "sin cos tan arctan sinh cosh tanh arcsinh deg2rad radians rad2deg degrees sinc i0"),
    *each("np.$(v)", "real imag angle real_if_close nan_to_num modf frexp copy"),
    *each("np.$(s)", "sinc i0 real imag angle real_if_close nan_to_num modf frexp tanh copy"),
    *each("np.$(p)", "sqrt log log2 log10 log1p arcsin arccos arctanh"),
    *each("np.emath.$(v)", "sqrt log log2 log10"),
    *each("np.$(A, v)", "add subtract multiply divide remainder fmod divmod logaddexp logaddexp2 hypot"),
    *each("np.$(A, v)", "arctan2 maximum minimum fmax fmin copysign heaviside nextafter"),
    *each("np.$(p, A)", "power float_power"),
    *lines("""
        np.arccosh(p + 1)
        np.ldexp(v, ints)
        np.heaviside(ints, v)
        np.sinc(v / 9)
        np.i0(v * 20) / 1e15
        np.angle(v + 1j * w, deg=True)
        np.real_if_close(v + 0j)  # special case
        np.astype(v, complex)
        v ** ints, 2 ** v, v ** 3, v ** -2, p ** 0.5, v ** 0, ints.astype(np.int8) ** (p + 1)
        (p - 2) ** (v + 0j)  # real
        np.where(mask, A, s), np.where(A > 0, 1.0, v)
        np.fmax(A + holes, v), np.fmin(v, A + holes)
        np.clip(v, -1, 1), np.clip(A, -p, q), np.clip(v, None, s), np.clip(v, min=s), v.clip(max=1)  # real
        np.clip(v, 1, -s * s), np.clip(1.0, v, 5), np.clip(v)  # real
        np.nan_to_num(A + holes, nan=3.0)
        np.nan_to_num(v + np.array([0, np.inf, -np.inf, np.nan], np.float32), posinf=2, neginf=-4)
        y = A + holes; np.nan_to_num(y, copy=False); y
    """),
]

REDUCTIONS = [
    *(
        call
        for name in [
            "sum",
            "mean",
            "prod",
            "max",
            "min",
            "amax",
            "amin",
            "ptp",
            "var",
            "std",
            "median",
            "average",
        ]
        for call in each(f"np.{name}($)", "T s T,-1 T,(0,2) T,axis=(2,0),keepdims=True T,keepdims=True T,()")
        if call not in ("np.median(T,())", "np.std(T,())", "np.std(s)")
    ),
    *(
        call
        for name in ["nansum", "nanmean", "nanprod", "nanmax", "nanmin", "nanvar", "nanstd", "nanmedian"]
        for call in each(f"np.{name}(A + holes$)", ", ,1 ,axis=-2,keepdims=True")
    ),
    *each("np.$(A, 1, where=mask)", "sum mean prod var std"),
    *each("np.$(A + holes, 1, where=mask, initial=0.5)", "nansum nanprod nanmax nanmin"),
    *each("np.$(A, 1, where=mask, initial=0.5)", "sum prod max min"),
    *each("np.$(A, initial=s)", "sum prod max min"),
    *each("np.$(E, 0), v", "sum prod cumsum cumprod"),
    *each("np.$(A, dtype=complex)", "sum mean prod cumsum cumprod trace"),
    *each("np.$(A, 0, ddof=1)", "var std nanvar nanstd"),
    *each("np.$(A, 0, correction=1, mean=v[None])", "var std"),
    *(call for name in ["cumsum", "cumprod"] for call in each(f"np.{name}($)", "x s o T T,0 T,-2 T,2")),
    *each("np.$(A + holes, 1)", "nancumsum nancumprod"),
    *each("np.$(v)", "cumulative_sum cumulative_prod"),
    *each("np.$(A, axis=-2, include_initial=True)", "cumulative_sum cumulative_prod"),
    *lines("""
        np.max(E, 0, initial=s), np.min(A, initial=np.float64(9))
        np.real(float(s)), np.imag(float(s)), np.dot(float(s), v), np.cumsum(float(s))  # real
        np.sum([s, r * s, 2.0]), np.prod([s, r]), np.var([s, r, 1.0])
        T.sum(1), T.mean(), T.prod(0), T.max(-1), T.min(), T.var(0), T.std(), T.cumsum(1), T.cumprod(2)
        np.average(A, 1, p, returned=True)
        np.average(A, weights=B * B, keepdims=True)
        np.average(T, (2, 1), C * C)
        np.average([1, 2, 3, 5], weights=p), np.average(v, returned=True)
        np.cov(A), np.cov(v), np.cov(v, w), np.cov(A, rowvar=False, bias=True), np.cov(A, B, ddof=2)
        np.cov(C, v, rowvar=False)
        np.cov(A, fweights=ints, aweights=p)  # real
        np.corrcoef(A), np.corrcoef(v, w), np.corrcoef(C, rowvar=False)
        np.bincount(ints, v), np.bincount([0, 0, 1, 1], weights=v, minlength=5)
        np.histogram(v, [-3, 0, 1, 3], weights=w)  # real
        np.histogram(x, 3, density=True), np.histogram(v, 2, (-1, 3), True, p)  # real
        np.histogram_bin_edges(x, "sturges"), np.histogram_bin_edges(x, np.sort(v))  # real
    """),
]

ORDER = [
    *each("np.sort($)", "x T T,0 T,None A,kind='stable' A,stable=True"),
    *each("np.partition($)", "x,3 T,1,1 A,(1,2) T,5,None"),
    *each("np.quantile(T, [0.1, 0.45, 1], 2, method='$')", "linear lower higher midpoint nearest hazen"),
    *each("np.quantile(x, 0.3, method='$')", "weibull inverted_cdf closest_observation median_unbiased"),
    *each("np.$(v)", "sort_complex unique unique_counts unique_inverse unique_all"),
    *each("np.$(v, np.append(v[:2], u))", "union1d intersect1d setdiff1d setxor1d"),
    *lines("""
        np.sort(e), v
        np.sort(np.unique_values(v))
        np.sort(np.sin(np.arange(300) + s)), np.partition(np.sin(np.arange(300) + s), 100)  # real
        y = A * 1; y.sort(0); y
        np.median(x), np.median(v), np.median([s, r, 0.1])
        np.percentile(A, [[10, 50], [0, 99]], axis=0, keepdims=True)
        np.quantile(A, p, 1), np.percentile(x, 100 * f), np.quantile(ints, f)
        np.nanquantile(A + holes, [0.3, 0.8], 1), np.nanpercentile(A + holes, 40)
        np.nanquantile(A + holes, p, -1)
        np.unique(v[ints], True, True, True)
        np.unique(A[[0, 1, 0]], axis=0)
    """),
]

SHAPES = [
    *each("np.$(T)", "ravel transpose squeeze flip fliplr flipud tril triu rot90 diagonal matrix_transpose"),
    *each("np.$(T)", "fft.fftshift fft.ifftshift linalg.diagonal linalg.matrix_transpose unstack diagflat"),
    *each("np.$(s), np.$(v, A)", "atleast_1d atleast_2d atleast_3d"),
    *each("np.$([v, w, ints]), np.$([A, B]), np.$([s, 2.0])", "stack hstack vstack dstack column_stack"),
    *each("np.$(T, 2), np.$(T, [1, 1, 5])", "split array_split vsplit dsplit"),
    *each("np.diag($)", "v v,-2 A A,1 C,-1 D"),
    *each("np.$(v), np.$(A, 1), np.$(C, k=-1)", "tril triu"),
    *lines("""
        np.reshape(T, (4, -1)), np.reshape(A, (2, 6), order="F"), A.T.reshape(12, order="A"), np.reshape(s, 1)
        np.ravel(A, "F"), np.ravel(T.transpose(1, 0, 2), "K"), A.flatten("F")
        np.transpose(T, (1, -1, 0)), np.swapaxes(T, 0, -1), np.moveaxis(T, (0, 1), (2, 0)), np.rollaxis(T, -1)
        np.expand_dims(A, (0, -1)), np.squeeze(A[None, :, None], 2)
        np.broadcast_to(v, (2, 3, 4)), np.broadcast_arrays(u[:, None], v, s)
        np.concatenate([A, B, A], -1), np.concatenate([A, v], None), np.concatenate([e, v])
        np.stack([A, B], -1), np.unstack(A, axis=1)
        np.hstack([s, v, [1, 2]]), np.vstack([A, v]), np.column_stack([A, u]), np.hstack(A)
        np.append(A, v), np.append(A, B, 0), np.append(v, 1.5), np.append([1, 2], s)
        np.block([[A, M], [v, u]]), np.block([s, 1, v])
        np.insert(v, 1, s), np.insert(A, [1, 1], [s, 2], 1), np.insert(A, -1, v, 0), np.insert(A, 2, 0)
        np.insert(np.ones(3), [0, 3, 1], u), np.insert(v, slice(0, 4, 2), s)
        np.delete(v, 1), np.delete(A, [0, -1], 1), np.delete(A, mask, axis=1), np.delete(x, slice(1, None, 2))
        np.hsplit(A, 2), np.hsplit(v, [1]), np.array_split(x, 3), np.split(A, [3, 1], -1)
        np.flip(T, (0, -1)), np.rot90(T, 3, (2, 0)), np.flip(s), np.fft.fftshift(A, axes=0)
        np.roll(A, 5), np.roll(T, (1, -2), (0, -1)), np.roll(A, np.uint8(1), 1), np.roll(A, 1, (0, 1))
        np.repeat(A, 2), np.repeat(A, ints, -1), np.repeat(s, 3), v.repeat(0)
        np.tile(v, 2), np.tile(A, (2, 1, 2)), np.tile(T, 2), np.tile(s, (2, 2))
        np.resize(v, (3, 3)), np.resize(A, 5)
        np.diagonal(T, 1, -1, 1), np.diagflat(u, 1), la.diagonal(T, offset=-1)
        np.lib.stride_tricks.sliding_window_view(x, 3), np.lib.stride_tricks.sliding_window_view(A, 2, axis=0)
        np.trim_zeros(np.hstack([0, v, 0, 0])), np.trim_zeros(np.hstack([0, v, 0]), "b")  # special case
        np.meshgrid(u, v), np.meshgrid(u, v, o, indexing="ij"), np.meshgrid(u, ints, sparse=True, copy=False)
        np.full_like(A, s), np.full_like(A, v), np.full_like(v, 2.0), np.full_like(v, s, shape=(2, 2))
    """),
]

SELECTION = lines("""
    np.take(A, [[0, 5], [5, -1]]), np.take(T, ints, -1), np.take(v, 2), A.take(1, axis=0), np.take(v, [])
    np.take(v, [5, -7], mode="wrap"), np.take(v, [5, -7], mode="clip")
    np.take_along_axis(A, np.argsort(B, 1), 1), np.take_along_axis(A, ints, None)
    np.compress(mask, A, 1), np.compress([0, 1, 1], A), np.extract(A > 0, B), A.compress([1, 0, 1], 0)
    np.choose(ints % 3, [v, A, 2.0]), np.choose(ints, A, mode="wrap"), np.choose(1, [s, r])
    np.select([A > 1, A > 0], [B, v], s), np.select([mask], [v])
    np.piecewise(x, [x < 0, x > 1], [np.sin, lambda y: y * y * s, 3.0])
    np.piecewise(A, [A < 0, A < -1], [lambda y, k: y * k, s], 2)
    np.piecewise(v, v > 0, [np.exp, np.cos]), np.piecewise(s, [s < 0, s >= 0], [np.exp, np.cos])
    np.apply_along_axis(lambda y: np.outer(y, y[:2]), 1, T), np.apply_along_axis(np.prod, -1, A)
    np.apply_along_axis(lambda y, k: y * k * s, 0, A, 2)
    np.apply_over_axes(np.prod, T, [0, -1])
""")

IN_PLACE = lines("""
    y = A * 1; np.put(y, [0, 5, 5, -1], u); y
    y = np.zeros(4, v.dtype); np.put(y, [9, 1], v, mode="clip"); y
    y = A * 1; np.putmask(y, B > 0, x); y
    y = A * 1; np.place(y, B > 0, u); y
    y = A * 1; np.copyto(y, v, where=B > 0); np.copyto(y[0], 2.0); y
    y = A * 1; np.copyto(y[:, 1:], y[:, :-1]); y
    y = A * 1; np.put_along_axis(y, np.argmax(B, 1, keepdims=True), u[:, None], 1); y
    y = M * 1; np.fill_diagonal(y, u); y
    y = D * 1; np.fill_diagonal(y, s, wrap=True); y
    y = M * 1; np.fill_diagonal(np.fliplr(y), 0); y
    y = v * 1; np.add.at(y, ints, w); y
    y = np.zeros_like(A); np.add.at(y, ([0, 0, 2], [1, 1, 3]), u); np.add.at(y, [1, 1], v); y
    y = v * 1; np.multiply.at(y, ints, w); np.subtract.at(y, [0, 0], s); y
    y = A * 1; np.maximum.at(y, [0, 2, 0], B); np.sin.at(y, [1, 1]); y
    y = A * 1; np.flip(y)[0] = v; np.split(y, 2, 1)[1][0] *= s; np.rot90(y)[0] += u; y
    y = M * 1; z = np.diag(y); np.einsum("ii->i", y)[:] = u; y, z
    y = A * 1; z = np.roll(y, 0), np.tile(y, 1), np.take(y, [0], 0), np.tril(y, 9); y[0] = v; z
    y = A * 1; np.cumsum(B, 1, out=y); np.clip(y, -1, 1, out=y); y  # real
""")

UFUNC_METHODS = [
    *(
        call
        for name in [
            "add",
            "multiply",
            "maximum",
            "minimum",
            "fmax",
            "fmin",
            "logaddexp",
            "hypot",
            "subtract",
            "divide",
        ]
        for call in [
            f"np.{name}.reduce(A), np.{name}.reduce(T, -1, keepdims=True), np.{name}.reduce(v, initial=0.7)",
            f"np.{name}.accumulate(x), np.{name}.accumulate(T, -2), np.{name}.outer(u, A)",
            f"np.{name}.reduceat(x, [0, 3, 2, 6]), np.{name}.reduceat(A, [0, 2], 1)",
        ]
    ),
    "np.logaddexp.reduce(T, (0, 2)), np.logaddexp.reduce(A, None), np.logaddexp.reduce(A, 1, where=mask)",
    "np.add.reduce(s), np.multiply.outer([1, 2], v), np.hypot.reduce(-o * o)",
]

PRODUCTS = [
    *each("np.matmul($)", "v,w A,v u,A A,C T,U T,C T,v u,T M,T E,M"),
    *each("np.dot($)", "v,w A,v u,A A,C T,U T,C T,v u,T M,T s,A v,2.0 v,[1,2,3,4] e,e"),
    *each("np.inner($)", "v,w A,T s,v"),
    *each("np.tensordot($)", "T,A T,C,1 u,v,0 T,U,([0,-1],[0,1]) T,M,(-2,-1) E,E,(0,0) A,B s,r,0"),
    *each("np.kron($)", "u,v A,M v,T M,u s,A"),
    *each("np.cross($)", "u,C C,u M,N,axis=0 T,C,1,1,0"),
    *(
        f"np.{name}({pair}, '{mode}')"
        for name in ("convolve", "correlate")
        for mode in ("full", "same", "valid")
        for pair in ("x, u", "x, v", "v, x", "u, v", "v, w")
    ),
    *lines("""
        np.outer(u, A), np.outer([1, 2], v), la.outer(u, v), np.vdot(A, B), np.convolve(v, 2.0)
        np.vecdot(A, v), np.vecdot(A, u, axis=0), la.vecdot(T, v), np.matvec(T, v), np.vecmat(u, T)
        la.matmul(A, v), la.tensordot(A, C, axes=1), la.cross(M, N, axis=0)
        np.trace(D), np.trace(T, 1, -1, 1), la.trace(T, offset=1), M.trace()
        la.multi_dot([u, A, C, M]), la.multi_dot([A, C])
        [la.matrix_power(Q, n) for n in (0, 1, 2, 5, -1, -2)]
    """),
]

EINSUM = [
    *each(
        "np.einsum($)", "'ii',M 'ii->i',M 'ij->',A 'ji',A 'ijk->j',T '...ii->...',Q 'i...->...',T 'aii->ia',Q"
    ),
    *each("np.einsum($)", "'ij,jk',A,C 'ij,ij->i',A,B 'i,j',u,v ',i',s,v 'bii,ij->bj',Q,A 'ij,kl->ik',A,D"),
    *each("np.einsum($)", "'...j,...j',T,v 'i...,i...',A,u '...ij,...jk->...ik',T,C 'bA,Ac',A,C 'Zb,a',A,u"),
    *lines("""
        np.einsum("ij,ij->ij", A[:1], B), np.einsum("ij,ij->", A, B[:, :1]), np.einsum("i,i", o, v)
        np.einsum("...i,...i->...", T[:, :1], A), np.einsum("ii,i->i", M[:1, :1], v)
        np.einsum("ij, jk, kl -> il", A, C, M, optimize=True), np.einsum("i,i,i", v, v, ints)
        np.einsum("ij,jk,kl", A, C, M, optimize=np.einsum_path("ij,jk,kl", A, C, M)[0])
        np.einsum(A, [0, 1], C, [1, 2]), np.einsum(T, [..., 30, 1], v, [1], [30, ...]), np.einsum(M, [0, 0])
        np.einsum("i,i", v, w, dtype=complex), np.einsum("ij,jk", E, M), np.einsum("", s)
    """),
]

LINEAR_ALGEBRA = [
    *(
        call
        for name in [
            "inv",
            "det",
            "slogdet",
            "eigh",
            "eigvalsh",
            "eig",
            "eigvals",
            "svd",
            "svdvals",
            "qr",
            "pinv",
            "cond",
        ]
        for call in each(f"la.{name}($)", "M Q o[None]")
    ),
    *each("la.$(Q + 7 * I, UPLO='U')", "eigh eigvalsh"),
    *each("la.$(A), la.$(C), la.$(T), la.$(D)", "qr pinv svdvals cond"),
    *each("la.svd($, full_matrices=False)", "A C T D D.T"),
    *each("la.solve($)", "M,u M,A Q,u Q,A M,T I,u M,[1,2,3]"),
    *each("la.norm(A, $)", "None 'fro' 'nuc' 1 -1 2 -2 np.inf -np.inf"),
    *each("la.norm(v, $)", "None 0 1 2 3 0.5 -1 np.inf -np.inf"),
    *each("la.norm(T, $)", "None 1,1 3,-1,True None,(2,0) 1,(2,0) 'nuc',(0,1),True np.inf,(-1,-2)"),
    *each("la.cond(Q, $)", "1 -2 'fro' np.inf"),
    *lines("""
        la.cholesky(M + 7 * I), la.cholesky(Q + 7 * I), la.cholesky(Q + 7 * I, upper=True)
        la.cholesky(A @ A.conj().T)
        la.eig(M + M.T), la.eig(N), la.eigvals(N)
        la.svd(A), la.svd(U), la.qr(C, "complete")  # real
        la.svd(D)[1:], la.qr(D, "complete").R
        la.svd(D).U[:, :2], la.qr(D, "complete").Q[:, :2]  # unused NaN
        la.svd(A, compute_uv=False), la.qr(C, "r"), la.qr(A, mode="complete")
        la.svd(Q, hermitian=True), la.svd(M, compute_uv=False, hermitian=True), la.pinv(M, hermitian=True)
        la.pinv(T, rtol=0.5), la.pinv(A, rtol=None)
        la.lstsq(C, v), la.lstsq(A, u), la.lstsq(C, U[0]), la.lstsq(M, u, rcond=-1)
        la.lstsq(C, v, rcond=0.6), la.lstsq(np.vander(ints, 2), v)
        la.det(np.outer(u, u) + s * I), la.det(M[:0, :0]), la.det([[s, r], [1, s]])
        la.norm(s), la.norm([s, r]), la.norm(e), la.norm(T, keepdims=True)
        la.vector_norm(T, axis=(0, 2), ord=3), la.vector_norm(A, keepdims=True), la.matrix_norm(T, ord=1)
        la.tensorinv(np.kron(M, N)[:4, :4].reshape(4, 2, 2) + np.eye(4).reshape(4, 2, 2), 1)
        la.tensorsolve((A.T @ B + np.eye(4)).reshape(2, 2, 4), v.reshape(2, 2))
        la.tensorsolve((A.T @ B + np.eye(4)).reshape(2, 4, 2), v, axes=(0, 2))
    """),
]

FOURIER = [
    *(
        call
        for name in ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
        for call in each(
            f"np.fft.{name}($)", "v x A,5,0,'ortho' T,2,-2,'forward' v,n=7 x,4,norm='backward' x,3"
        )
    ),
    *(
        call
        for name in ["fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"]
        for call in each(
            f"np.fft.{name}($)", "T T,(2,5),(2,0),'ortho' T,axes=(0,1),norm='forward' A,(-1,-1),(0,1)"
        )
    ),
    "np.fft.fftn(A, (3, 5), (1, 1)), np.fft.rfftn(v.real)",
]

SAMPLING = [
    *each("np.pad(A, ((1, 2), (9, 0)), '$')", "constant edge wrap reflect symmetric linear_ramp"),
    *each("np.pad(A, (2, 1), '$')  # real", "mean median maximum minimum"),
    *each("np.pad(A, 1, '$', stat_length=((2, 9), (1, 3)))  # real", "mean median maximum minimum"),
    *each("[np.pad(y, (2, 9), '$', reflect_type='odd') for y in (A, o, u[:2])]", "reflect symmetric"),
    *each("np.gradient($)", "x A A,f T,2.0,axis=-1 A,f,np.cumsum(p) A,0.5,edge_order=2 v[:2] v,[0,1,3,7]"),
    *lines("""
        np.pad(A, 1, constant_values=s), np.pad(A, (1, 2), constant_values=((s, 1), (2, r))), np.pad(e, 2)
        np.pad(A, (3, 2), "linear_ramp", end_values=(s, 2)), np.pad(v, 1, "empty")[1:-1]
        np.gradient(v, np.cumsum(p), edge_order=2), np.gradient(T, 1, f, axis=(2, 0))
        np.diff(x), np.diff(T, 2, 1), np.diff(v, 0), np.diff(A, prepend=s, append=M), np.diff(v, 5)
        np.ediff1d(A), np.ediff1d(v, to_begin=s, to_end=u)
        np.trapezoid(v), np.trapezoid(A, w), np.trapezoid(A, B, axis=0), np.trapezoid(T, u, axis=1)
        np.trapezoid(A, dx=s), np.trapezoid([1, 2, 4], u)
        np.linspace(s, r, 5), np.linspace(0, v, 3, False, True), np.linspace(u, s, 4, axis=-1)
        np.linspace(s, r, 1), np.linspace(s, r, 0)
        np.logspace(s, r, 4), np.logspace(0, u, 3, base=f + 1, axis=1), np.logspace(0, 1, 3, base=p)
        np.geomspace(f, p, 4), np.geomspace(-f, -3, 3, endpoint=False)
        np.interp(x, np.sort(v), w), np.interp(s, [-3, 0, 1, 3], w), np.interp([0.1, 9], np.sort(v), ints)
        np.interp(A, [-1, 0, 1], u, left=s, right=r), np.interp(v, [0.0], o), np.interp(v, [-1, 1], [2, 5])
        np.interp(x, u, v[:3], period=4.3), np.interp(x, u, v[:3], period=f + 4)
        np.unwrap(x * 4), np.unwrap(A, axis=0, period=f + 1)
    """),
]

POLYNOMIALS = lines("""
    np.polyval(v, A), np.polyval([1, 2, 3], s), np.polyval(u, 2), np.polyval([s, 1], v)
    np.polyadd(u, v), np.polysub(u, v), np.polymul(u, v), np.polymul([0, 1, 2], v)
    np.polyder(x, 2), np.polyint(u), np.polyint(u, 2, [s, r]), np.polyint(u, 2, s)
    np.vander(v), np.vander(u, 5, True)
    np.polyfit(v, w, 2), np.polyfit(v, C, 1, w=p), np.polyfit([0, 1, 2, 4], v, 1)
    np.poly(v), np.poly(M)
    np.sort_complex(np.roots(v) * (1 + 0.3j))
""")

SPECIAL = [
    *each("special.$(v)", "expm1 exp2 exp10 cbrt exprel expi expit log_expit erf erfc erfi erfcx dawsn wofz"),
    *each("special.$(v)", "ndtr log_ndtr j0 j1 i0 i1 i0e i1e softmax log_softmax logsumexp"),
    *each("special.$(p)", "log1p exp1 logit entr erfinv erfcinv ndtri y0 y1 k0 k1 k0e k1e"),
    *each("special.$(p - 2)  # real", "gamma gammaln psi digamma"),
    *each("special.$(p, q)", "xlogy xlog1py rel_entr kl_div beta betaln"),
    *each("special.$(p, v)", "huber pseudo_huber boxcox boxcox1p"),
    *each("special.$(1.5, p)", "gammainc gammaincc jv yv iv kv kve"),
    *each("special.$(ints, p + 1)", "yn kn"),
    *lines("""
        special.loggamma(p), special.rgamma(v), special.ive(2, v)  # real
        special.exprel(v / 9), special.boxcox(p, 0.0), special.boxcox(p, v / 99)
        special.betainc(2.5, 1.5, p), special.gammasgn(v) * v  # real
        special.zeta(2.5, p + 1), special.polygamma(ints, p + 1), special.polygamma(1, f + 1)  # real
        special.multigammaln(p + 2, 3), special.softplus(v), special.sinc(v)  # real
        special.logsumexp(T, (0, 2), keepdims=True), special.logsumexp(A, 1, p), special.logsumexp([s, r])
        special.logsumexp(A, 0, b=v, return_sign=True), special.logsumexp(s)  # real
        special.softmax(T, 1), special.log_softmax(A, axis=-1)
    """),
]

DISCRETE = [
    *each("np.$(v, w), v", "equal not_equal less less_equal greater greater_equal isclose allclose isin"),
    *each("np.$(v, w), v", "array_equal array_equiv logical_and logical_or logical_xor result_type"),
    *each(
        "np.$(A), v", "logical_not all any isnan isinf isfinite isposinf isneginf isreal iscomplex signbit"
    ),
    *each("np.$(A), v", "argmax argmin nanargmax nanargmin argsort lexsort argwhere nonzero flatnonzero"),
    *each("np.$(A), v", "count_nonzero shape ndim size iscomplexobj isrealobj min_scalar_type"),
    *each("np.$(M), v", "tril_indices_from triu_indices_from diag_indices_from linalg.matrix_rank"),
    *each("np.$(v) * v", "floor ceil trunc rint fix round around zeros_like ones_like"),
    *each("np.$(v), v", "array2string array_repr array_str"),
    *lines("""
        np.floor_divide(v, p) * v, np.spacing(v) > 0, np.empty_like(v).shape
        np.argpartition(x, 2), np.searchsorted(np.sort(x), v), np.digitize(v, [-1, 0, 1]), v
        np.can_cast(v, complex), np.common_type(v).__name__, v
    """),
]

CASES = [
    *(*ELEMENTWISE, *REDUCTIONS, *ORDER, *SHAPES, *SELECTION, *IN_PLACE, *UFUNC_METHODS, *PRODUCTS),
    *(*EINSUM, *LINEAR_ALGEBRA, *FOURIER, *SAMPLING, *POLYNOMIALS, *SPECIAL, *DISCRETE),
]
