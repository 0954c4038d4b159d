# Three parties each know one thing about the same firms (the Grunfeld data; see ../README.md).
# They learn how investment depends on market value, capital and the year, and no column moves.
parties: [lender, exchange, auditor]
program: regression.py:regression

inputs:
  investment: {owner: lender, file: lender.csv, column: invest, range: [0, 10000]}
  value: {owner: exchange, file: exchange.csv, column: value, range: [0, 10000]}
  capital: {owner: auditor, file: auditor.csv, column: capital, range: [0, 10000]}
  year: {owner: auditor, file: auditor.csv, column: year, range: [1900, 2100]}

outputs: [lender, exchange, auditor]
