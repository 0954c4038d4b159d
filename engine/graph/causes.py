"""The causes that an operation can name for a fault, and what an error says of each."""

CAUSES = {
    "singular": "a matrix is singular, or so nearly that its rounding could hide that. Drop an "
    "equation or a column that follows from the others",
    "dependent": "the columns given to lstsq depend on each other, as a constant and a full set "
    "of dummies do. Drop one",
    "indefinite": "the matrix given to cholesky is not positive definite",
    "repeated keys": "a merge has equal keys on a side where validate= says that they are unique",
    "binary target": 'a y given to boost is not from 0 to 1. Pass objective="squared" for such',
    "no targets": "no row given to boost both counts and has a y",
    "tiny inverse": "an inverse is too small to keep its digits, near or under the last place. "
    "Use np.linalg.solve or lstsq, float64 in place of float32, or other units",
    "tiny secret": "a Secret, or a column of one, is too small to keep its digits in this plan's "
    "format. Declare the input as float64, or use other units",
    "tiny product": "a product or a determinant is not 0, but too small to keep its digits, "
    "near or under the last place. Add logarithms instead, as in np.log(x).sum() or "
    "np.linalg.slogdet, or use float64 in place of float32, or other units",
}
