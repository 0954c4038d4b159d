"""Where two parties' material comes from: oblivious transfer, a dealer, or a store."""
