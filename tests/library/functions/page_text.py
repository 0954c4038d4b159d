"""What docs/functions.md says that cannot be measured, and the calls that it measures."""

INTRODUCTION = """\
# Functions

These are the functions that work on secrets: numpy's, some of `scipy.special`, and those of
`engine.nn`. Aliases such as `np.abs`, operators and the usual methods work too. An option that a
function cannot honour is a `TraceError`.
`python -m tests.library.functions.page` measures the figures and writes this page.

- **u** is one last place: by default 2^-18 in ring 64, 2^-32 in ring 128 and 2^-80 in ring 256.
  **r** is the result. Errors are measured from the encoded arguments.
- **range** is what a function needs beyond arguments and a result that are
  [in range](reference.md#settings). So must be each product in its formula, unless it is scaled
  inside. Under `checks`, a result that overflows or divides by zero is faulty, and
  one that is undefined, such as log(-1), is NaN.
- **bytes** and **rounds** are online, under `3pc` in ring 64, without `checks` / with them. Bytes
  are over all parties, for each element of the first secret array, before any slicing. No range
  is declared: declaring one makes most functions cheaper.
"""

ELEMENTWISE = """\
## Elementary functions

In ring 256, every function here errs by at most 4 u or 2^-56 of the result, whichever is more. So
do `linalg.norm` and `std`. The **error** column is for the other rings. There the **standard**
error is at most 4 u, or 1e-6 of the result in ring 64 and 1e-8 in ring 128 where that is more. Any
other bound applies where it exceeds the standard one. The tests hold each bound at the fewest,
default and most fraction bits of each ring, in ring 256 against mpmath.

**measured** is the worst error found on arguments of every magnitude, as a share of the bound, in
ring 64 / 128 / 256. The costs in ring 256 are with `checks`. For the layers, the axis has 8
elements.

- `a / (1 + np.exp(z))` becomes `a` times a sigmoid, and so never overflows.
- `-inf` and `-1e38` work as masks before `exp`, `max` and `softmax`.
- A public factor or divisor keeps 14 more bits than a fraction has, however small it is.
- `x ** 0.5` is `sqrt`. A public whole exponent up to 64 costs only its products. Each of them
  rounds, so below 64 fraction bits it keeps the bound in the error column in ring 256 too.
- In ring 256 with f fraction bits, a nearly constant row adds up to 3 u / (2^min(f - 2, 32) s) to
  the error of `layer_norm`.
- An integer to an integer power is exact or faulty.
"""

EXACT = """\
## Exact elementwise functions

These follow numpy's rules, and promote booleans to integers and integers to reals. There is no
negative zero. A negative shift is a fault. Unsigned integers do not wrap, but `~` flips the bits of
their own width. After arithmetic, name that width with `astype`.

Here and below, **measured** is the worst error against
numpy in ring 64, divided by abs(r) where that exceeds 1. It is one sample, and no bound: x and y
are 16 by 16 reals from -4 to 4, i and j are such integers from 1 to 15, s is x xᵀ / 16 + I, and v
and k are x and i as vectors.
"""

ARRAYS = """\
## Arrays

Sorting has a random cost, and its figures are bounds. Secrets can be read at secret indices, as
with `take`. A singular matrix is a fault. A result is *tiny* if it is not 0 but would keep under
about six digits (four in float32), or none in a format that is not its dtype's default.
"""

MISSING = """\
## What is missing

These functions of the Array API standard (2024.12, with its linalg extension) do not take secrets.
There are no complex numbers, and so no fft extension. Nor can `x[mask]` be read: its shape would
give the mask away. Use `np.where`, or a reduction's `where=`.
"""

RANGES = {
    **dict.fromkeys(["floor_divide", "remainder", "divmod", "fmod"], "y ≠ 0"),
    "left_shift": "j ≥ 0",
    "right_shift": "j ≥ 0",
    **dict.fromkeys(["round", "around"], "x 10^decimals in range"),
    **dict.fromkeys(["var", "nanvar"], "A tiny result loses digits, where `std` keeps them."),
    "std": "Scaled inside, so it holds where the variance would vanish or overflow.",
    **dict.fromkeys(
        ["prod", "nanprod", "cumprod", "nancumprod", "cumulative_prod"],
        "Scaled inside. A tiny result is a fault.",
    ),
    **dict.fromkeys(["take", "take_along_axis", "choose"], "an index out of bounds is a fault"),
    "special.expit": "all",
    "nn.conv2d": "a mark reaches the windows that hold it, or all of its filter's results",
    "nn.max_pool2d": "no `return_indices`",
}

CALLS = {
    "astype": "x, int",
    "broadcast_to": "x, (2, 16, 16)",
    "clip": "x, -1, 1",
    **dict.fromkeys(["column_stack", "concatenate", "hstack", "stack", "vstack"], "[x, y]"),
    "expand_dims": "x, 0",
    "full_like": "x, 2",
    "moveaxis": "x, 0, 1",
    "outer": "x[0], y[0]",
    "reshape": "x, -1",
    "split": "x, 2",
    "swapaxes": "x, 0, 1",
    "take": "v, k",
    **dict.fromkeys(["argpartition", "partition", "array_split", "hsplit", "vsplit"], "x, 2"),
    **dict.fromkeys(["delete", "pad", "repeat", "roll", "tile", "linalg.matrix_power"], "x, 2"),
    **dict.fromkeys(["convolve", "correlate"], "v, y[0]"),
    **dict.fromkeys(["cross", "linalg.cross"], "x[:, :3], y[:, :3]"),
    **dict.fromkeys(["prod", "nanprod", "cumprod", "nancumprod"], "x, axis=1"),
    **dict.fromkeys(["cumulative_prod", "cumulative_sum"], "x, axis=1"),
    **dict.fromkeys(["percentile", "nanpercentile"], "x, 25"),
    **dict.fromkeys(["quantile", "nanquantile"], "x, 0.25"),
    **dict.fromkeys(["linalg.cholesky", "linalg.det"], "s[:4, :4]"),
    **dict.fromkeys(["linalg.eigh", "linalg.eigvalsh", "linalg.pinv"], "s[:4, :4]"),
    **dict.fromkeys(["linalg.qr", "linalg.svdvals"], "x[:, :4]"),
    "linalg.svd": "x[:, :4], False",
    "polyfit": "x[0], y[0], 2",
    **dict.fromkeys(["special.logit", "special.ndtri"], "i / 16"),
    "bincount": "k, minlength=16",
    "choose": "i % 2, [x, y]",
    "compress": "[True, False], x, axis=0",
    "digitize": "x, [-1, 0, 1]",
    "einsum": "'ab,bc', x, y",
    "insert": "v, 2, y[0]",
    "interp": "x, [-2, 0, 2], [1, 5, 2]",
    "linalg.lstsq": "x[:, :4], y[0]",
    "linalg.outer": "x[0], y[0]",
    "nn.avg_pool2d": "x[None], 2",
    "nn.conv2d": "x[None], y[None, None, :3, :3], padding=1",
    "nn.cross_entropy": "x, np.arange(len(x))",
    "nn.max_pool2d": "x[None], 2",
    "polyval": "[1, 2, 3], x",
    "searchsorted": "np.arange(-4, 4), x",
    "select": "[x > 0], [y]",
    "sliding_window_view": "v, 3",
    "take_along_axis": "x, i, 1",
    "where": "x > 0, x, y",
}

ARRAY_API = """
abs acos acosh add all any arange argmax argmin argsort asarray asin asinh astype atan atan2 atanh
bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
broadcast_arrays broadcast_to can_cast ceil clip concat conj copysign cos cosh count_nonzero
cumulative_prod cumulative_sum diff divide empty empty_like equal exp expand_dims expm1 eye finfo
flip floor floor_divide from_dlpack full full_like greater greater_equal hypot iinfo imag isdtype
isfinite isinf isnan less less_equal linspace log log10 log1p log2 logaddexp logical_and logical_not
logical_or logical_xor matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis
multiply negative nextafter nonzero not_equal ones ones_like permute_dims positive pow prod real
reciprocal remainder repeat reshape result_type roll round searchsorted sign signbit sin sinh sort
sqrt square squeeze stack std subtract sum take take_along_axis tan tanh tensordot tile tril triu
trunc unique_all unique_counts unique_inverse unique_values unstack var vecdot where zeros
zeros_like linalg.cholesky linalg.cross linalg.det linalg.diagonal linalg.eigh linalg.eigvalsh
linalg.inv linalg.matmul linalg.matrix_norm linalg.matrix_power linalg.matrix_rank
linalg.matrix_transpose linalg.outer linalg.pinv linalg.qr linalg.slogdet linalg.solve linalg.svd
linalg.svdvals linalg.tensordot linalg.trace linalg.vecdot linalg.vector_norm
"""

REASONS = [
    (
        "nonzero unique_all unique_counts unique_inverse unique_values",
        "The result's shape would give the secret away.",
    ),
    (
        "arange empty eye full linspace ones zeros",
        "They make public arrays, which mix freely with secrets.",
    ),
    ("asarray from_dlpack", "A secret cannot become a plain array."),
    ("can_cast finfo iinfo isdtype result_type", "They are about dtypes: pass `x.dtype`."),
    ("nextafter", "It is about floating point."),
    ("linalg.matrix_rank", "Count the `svdvals` above a threshold of your own."),
]
