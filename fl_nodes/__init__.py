"""A participant: its data, models, training and watermark."""

import os

# OpenMP reads this as PyTorch loads. Its threads otherwise spin while they wait, and then a node that shares its
# cores with anything else trains tens of times slower.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
