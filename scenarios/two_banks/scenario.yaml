# Two banks know different things about the same firms (the Grunfeld data; see ../README.md).
# With two parties the protocol is 2pc, in which they trust nobody else.
# The shapes are declared, so the banks can preprocess before they have the data:
#   hushring preprocess scenario.yaml --runs 10 --store stores
#   hushring run scenario.yaml --store stores
parties: [lender, broker]
program: exposure.py:exposure

inputs:
  investment: {owner: lender, file: lender.csv, column: invest, shape: [220], range: [0, 10000]}
  worth:
    owner: broker
    file: broker.csv
    columns: [value, capital]
    shape: [220, 2]
    range: [0, 10000]

outputs:
  stretched: [lender, broker]
  slope: [lender, broker]
  stretched_investment: lender
  stretched_value: broker
