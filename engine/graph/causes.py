"""The causes that the operation `fault` can name, and what an error says of each."""

CAUSES = {
    "singular": "a matrix is singular, or so nearly that its rounding could hide that. Drop an "
    "equation or a column that follows from the others",
    "dependent": "the columns given to lstsq depend on each other, as a constant and a full set "
    "of dummies do. Drop one",
    "indefinite": "the matrix given to cholesky is not positive definite",
    "tiny inverse": "an inverse has a diagonal entry under the last place. Scale the matrix down, "
    "or use np.linalg.solve",
    "tiny product": "a product or a determinant is not 0, but falls under the last place. Add "
    "logarithms instead, as in np.log(x).sum() or np.linalg.slogdet",
}
