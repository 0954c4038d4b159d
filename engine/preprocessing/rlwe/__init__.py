"""Lattice (RLWE) encryption, by which two parties share large products with nobody's help.

One party encrypts its operand as polynomials. The other multiplies them by its own, keeps a random
share of the result and returns the rest. Traffic grows with the operands and the result, where by
oblivious transfer it grows with the number of multiplications.

Start with `scheme`. `parameters` works out why its results are exact and its replies private.
`slots` does the same for elementwise products, whose traffic grows with their width, where by
oblivious transfer it grows with its square. All of it is secure against a semi-honest peer only.
"""
