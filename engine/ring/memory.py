"""Keep the allocator from handing a job's working memory back after every step."""

from functools import cache

import numpy as np

_LARGEST_THRESHOLD = 32 << 20


@cache
def expect_large_arrays() -> None:
    """Free one large block, as any numpy program soon does. It is never touched, so costs nothing.

    glibc then keeps up to twice that size of freed memory (mallopt(3), on its dynamic thresholds).
    Until then it returns the slices' temporaries to the system, and faulting them in again takes a
    third of a job's time. This sets no option, and other allocators ignore it.
    """
    np.empty(_LARGEST_THRESHOLD - (1 << 16), np.uint8)
