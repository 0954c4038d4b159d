# Three sites each hold part of the RAND Health Insurance Experiment (see ../README.md).
# They learn statistics of the pooled table, and no row leaves its site.
parties: [north, south, west]
program: pooled.py:pooled_statistics

inputs:
  north:
    owner: north
    file: north.csv
    columns: &columns [visits, chronic_diseases, log_coinsurance, poor_health]
    range: &ranges [[0, 365], [0, 100], [0, 5], [0, 1]]
  south: {owner: south, file: south.csv, columns: *columns, range: *ranges}
  west: {owner: west, file: west.csv, columns: *columns, range: *ranges}
  many_visits: {owner: public, value: 10, range: [0, 365]}

outputs:
  mean: [north, south, west]
  covariance: [north, south, west]
  frequent_visitors: [north, south]
  most_visits: north
