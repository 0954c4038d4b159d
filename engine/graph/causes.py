"""The causes that an operation can name for a fault, and what an error says of each."""

CAUSES = {
    "singular": "a matrix is singular, or so nearly that its rounding could hide that. Drop an "
    "equation or a column that follows from the others",
    "dependent": "the columns given to lstsq depend on each other, as a constant and a full set "
    "of dummies do. Drop one",
    "indefinite": "the matrix given to cholesky is not positive definite",
    "unconverged": "eigh, svd or pinv has not converged, or the format cannot tell a matrix's "
    "smallest singular values apart. Give the columns like sizes, or use a wider ring",
    "tiny coefficient": "a coefficient of polyfit, or its variance, is too small to keep its "
    "digits. Give x in larger units, or use float64 in place of float32",
    "repeated keys": "a merge has equal keys on a side where validate= says that they are unique",
    "outcome": "an outcome is outside its family's domain: 0 to 1 for binomial, from 0 for "
    "Poisson, and above 0 for gamma",
    "not binary": "an event or a label is neither 0 nor 1. Pass a condition, as in status == 2",
    "negative": "a weight or a count is negative",
    "groups": "a value of `group` is none of `groups`, or without those it has over two values",
    "prompt": "a prompt is all padding, or has an id outside the vocabulary. Use the model's own "
    "tokenizer",
    "tiny inverse": "an inverse is too small to keep its digits, near or under the last place. "
    "Use np.linalg.solve or lstsq, float64 in place of float32, or other units",
    "tiny secret": "a Secret, or a column of one, is too small to keep its digits in this plan's "
    "format. Declare the input as float64, or use other units",
    "tiny product": "a product or a determinant is not 0, but too small to keep its digits, "
    "near or under the last place. Add logarithms instead, as in np.log(x).sum() or "
    "np.linalg.slogdet, or use float64 in place of float32, or other units",
}
