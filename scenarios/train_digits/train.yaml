# A small CNN, trained on handwritten digits of which three parties hold 400 each (see
# ../README.md). Nobody learns anything: the model stays shared, and predict.yaml uses it.
parties: [alice, bob, carol]
program: cnn.py:epoch
repeat: 16

# Pixels are bounded and the weights decay, so values fit the smaller ring, which sends less.
# If the training diverged, predict.yaml would raise a RangeError.
ring: 64

inputs:
  model: {owner: shared, start: cnn.py:initial, file: "checkpoints/{party}"}
  alice: {owner: alice, file: alice.csv, range: [0, 16]}
  bob: {owner: bob, file: bob.csv, range: [0, 16]}
  carol: {owner: carol, file: carol.csv, range: [0, 16]}

outputs: {model: shared}
