# The model that train.yaml saved, on 169 further rows. The clinic learns a risk for each.
# Enough exact risks give the weights away, so return labels where that matters.
parties: [clinic, lab]
program: logistic.py:predict

inputs:
  fitted: {owner: shared, file: "checkpoints/{party}", array: fitted}
  clinic: {owner: clinic, file: clinic_new.csv, dtype: float32, range: [0, 10000]}
  lab: {owner: lab, file: lab_new.csv, dtype: float32, range: [0, 10000]}

outputs: {risk: clinic}
