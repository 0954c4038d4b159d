# The CNN that train.yaml saved, on 597 further images of carol's. She learns a digit for each.
parties: [alice, bob, carol]
program: cnn.py:predict

# Shares are usable only under the settings that made them.
ring: 64

inputs:
  weights: {owner: shared, file: "checkpoints/{party}", array: weights}
  pixels: {owner: carol, file: new.csv, range: [0, 16]}

outputs: {digits: carol}
