"""Ridge regression on columns that two parties hold, in one script that every party runs.

    python examples/vertical_regression.py                       # all three parties here
    python examples/vertical_regression.py cluster.yaml alice    # and likewise bob and carol

Alice has five measurements of each patient, and how their diabetes progressed. Bob has five more.
The normal equations need the products of her columns with his, over all rows. Those are taken on
the encrypted device, and the small system is solved on the secure one. Only Carol learns the model.

The data is scikit-learn's copy of that of Efron, Hastie, Johnstone and Tibshirani, "Least Angle
Regression" (2004). It is public, so here each party just takes its own columns from it.
"""

import sys
from typing import Any

import numpy as np
from sklearn.datasets import load_diabetes

from engine import devices

PENALTY = 0.1


def load(columns: slice, with_outcome: bool) -> Any:
    features, outcome = load_diabetes(return_X_y=True)
    table = np.column_stack([features[:, columns], outcome][: 1 + with_outcome])
    return table - table.mean(0)


def own_products(table: Any) -> Any:
    return table.T @ table


def solve(of_alice: Any, across: Any, of_bob: Any) -> Any:
    """Alice's last column is the outcome. `across` has a row for each of Bob's columns."""
    gram = np.vstack(
        [np.hstack([of_alice[:-1, :-1], across[:, :-1].T]), np.hstack([across[:, :-1], of_bob])]
    )
    moments = np.concatenate([of_alice[:-1, -1], across[:, -1]])
    return np.linalg.solve(gram + PENALTY * np.eye(len(gram)), moments)


def report(weights: Any) -> None:
    print("carol learns the weights:", np.round(weights, 3).tolist())


def main(cluster_file: str | None = None, me: str | None = None) -> None:
    with devices.init(cluster_file or ["alice", "bob", "carol"], me) as cluster:
        alice, bob, carol = map(cluster.local, ["alice", "bob", "carol"])
        secure, encrypted = cluster.secure(), cluster.encrypted(keeper="alice")

        hers = alice(load)(slice(5), with_outcome=True)
        his = bob(load)(slice(5, None), with_outcome=False)
        across = bob(np.transpose)(his) @ hers.to(encrypted).to(bob)
        parts = alice(own_products)(hers), across, bob(own_products)(his)
        weights = secure(solve)(*(part.to(secure) for part in parts))
        devices.wait(carol(report)(weights.to(carol)))


if __name__ == "__main__":
    main(*sys.argv[1:])
