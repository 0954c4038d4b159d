# Logistic regression on columns split between two parties (Wisconsin breast cancer; see
# ../README.md). Nobody learns anything: the model stays shared, and predict.yaml uses it.
parties: [clinic, lab]
program: logistic.py:epoch
repeat: 3

# Gradient descent needs no more than float32, which gets the smaller ring.
inputs:
  model: {owner: shared, start: logistic.py:initial, file: "checkpoints/{party}", dtype: float32}
  clinic:
    owner: clinic
    file: clinic.csv
    columns: [mean radius, mean texture, mean perimeter, mean area, mean smoothness,
      mean compactness, mean concavity, mean concave points, mean symmetry, mean fractal dimension]
    dtype: float32
    range: [0, 10000]
  malignant: {owner: clinic, file: clinic.csv, column: malignant, dtype: float32, range: [0, 1]}
  lab: {owner: lab, file: lab.csv, dtype: float32, range: [0, 10000]}

outputs: {model: shared}
