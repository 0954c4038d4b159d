"""From a graph to a schedule of primitives.

`lowering` walks the graph. Beneath it, `arithmetic` knows fixed point and ranges, `marks` knows
faults and NaN, and `builder` knows who can see each value. `timeline` puts the steps into rounds.
"""
