"""Gradient-boosted trees, whose splits and leaves stay secret.

The method is XGBoost's `hist` (Chen and Guestrin, KDD 2016). Every tree is grown in full and every
row meets every node, so the work shows the shapes and the options, and nothing of the data.

`features` reads the columns, `binning` turns them into a table of bits, `splitting` finds the best
split of a node, and `growing` makes one tree. `boosting` and `model` hold the two public functions.
"""

from engine.trees.boosting import boost
from engine.trees.model import predict

__all__ = ["boost", "predict"]
