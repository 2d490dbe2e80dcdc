"""The leaver's watermark: probes, and the updates that teach them. docs/watermark.md describes the methods.

What is exported here needs no PyTorch, so probes can be read without it.
"""

from fl_nodes.watermark.probes import CannotMark, Probes, RecordProbes, SeededProbes
from fl_nodes.watermark.schedule import TARGET_GAP, Pace

__all__ = ["TARGET_GAP", "CannotMark", "Pace", "Probes", "RecordProbes", "SeededProbes"]
