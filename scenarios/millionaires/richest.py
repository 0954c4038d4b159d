import numpy as np


def richest(alice, bob, carol):
    """The position of the largest fortune: 0 for Alice, 1 for Bob, 2 for Carol."""
    return np.argmax(np.stack([alice, bob, carol]))
