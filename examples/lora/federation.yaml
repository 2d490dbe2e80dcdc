name: python-reference
task: lora.py:Lora
rounds: 4
batch_size: 8
config:
  rank: 8
  rate: 0.002
