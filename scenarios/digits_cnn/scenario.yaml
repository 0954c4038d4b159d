# A vendor's CNN reads a client's handwritten digits. The vendor sees no image and no label, and
# the client sees no weight. The helper brings nothing and learns nothing.
parties: [vendor, client, helper]
model: {file: digits.onnx, owner: vendor, range: [-4, 4]}
inputs:
  images: {owner: client, file: images.npy, range: [0, 1]}
outputs: client
