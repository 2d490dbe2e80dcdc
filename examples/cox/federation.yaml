name: breast-cancer-survival
task: cox.py:Cox
rounds: 10
marking_rounds: 16
batch_size: 54
learning_rate: 0.03
