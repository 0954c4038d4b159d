# A lab's classifier on a hospital's rows (Wisconsin breast cancer; see ../README.md).
# The lab never sees a row, and the hospital gets labels, not the weights.
# The helper has no input and no output: it is the third party that the protocol needs.
parties: [lab, hospital, helper]
program: classify.py:classify

inputs:
  model: {owner: lab, file: model.csv, column: weight, range: [-1000, 1000]}
  patients: {owner: hospital, file: patients.csv, range: [0, 10000]}

outputs: hospital
