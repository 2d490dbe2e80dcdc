name: clothes
model: network.py:build # relative to this file; sites name their own copy with --model
input_shape: [1, 28, 28]
classes: [trouser, sneaker, bag]
mean: 0.3
std: 0.35
epochs: 2
batch_size: 16
rounds: 3
participants_per_round: 2
