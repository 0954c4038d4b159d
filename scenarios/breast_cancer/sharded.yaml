# scenario.yaml, with the hospital's rows spread over each party's Ray workers (the extra `ray`).
parties: [lab, hospital, helper]
program: classify.py:classify

inputs:
  model: {owner: lab, file: model.csv, column: weight, range: [-1000, 1000]}
  patients: {owner: hospital, file: patients.csv, range: [0, 10000]}

shards:
  count: 3
  split: [patients]
  combine: {malignant: concatenate, malignant_count: sum}

outputs: hospital
