name: white-matter
task: unet.py:WhiteMatter
input_shape: [1, 32, 32]  # for the watermark, in place of random_inputs()
rounds: 16
marking_rounds: 16
epochs: 5
batch_size: 8
config:
  rate: 0.01
