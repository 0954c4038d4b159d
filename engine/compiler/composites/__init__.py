"""Operations that are written in numpy, in terms of others, and traced once the format is known.

So each scales its numbers to what the format can hold, while the plan has one node for it, with
numpy's own meaning in float64 and a gradient that does not pass through the scaled numbers.
"""

from engine.compiler.composites import cholesky, products, systems, whitening  # noqa: F401
