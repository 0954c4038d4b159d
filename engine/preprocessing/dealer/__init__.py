"""`2pc-dealer`: a third party makes the material. It sees the bill, and nothing of the data.

For each job it gives each party a fresh seed, from which that party expands all its material but
one array. That array, the *correction*, follows from both seeds, so the dealer works it out and
streams it while the job runs. The dealer knows every mask: it must not see the parties' messages,
which TLS keeps from it, and must not pool what it knows with either party.

For kept triples, each party sends the keys of its lasting masks with every order. So the dealer
remembers nothing between jobs.
"""
