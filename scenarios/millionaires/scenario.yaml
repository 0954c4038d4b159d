# Yao's millionaires' problem, for three: who is the richest, with no fortune disclosed?
# On separate hosts, each party would keep only its own `value` in its copy of this file.
parties: [alice, bob, carol]
program: richest.py:richest

inputs:
  alice: {owner: alice, value: 4200000, dtype: integer, range: [0, 1e12]}
  bob: {owner: bob, value: 9100000, dtype: integer, range: [0, 1e12]}
  carol: {owner: carol, value: 7500000, dtype: integer, range: [0, 1e12]}

outputs: [alice, bob, carol]
