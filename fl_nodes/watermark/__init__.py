"""The leaver's watermark: probes, and the updates that teach half of them.

The method is described in docs/watermark.md. PyTorch is imported only with `make_probes` or
`marking_update`, so probes can be read without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fl_nodes.watermark.pace import TARGET_GAP, Pace
from fl_nodes.watermark.probes import CannotMark, Probes

if TYPE_CHECKING:
    from fl_nodes.watermark.making import make_probes
    from fl_nodes.watermark.marking import marking_update

__all__ = ["TARGET_GAP", "CannotMark", "Pace", "Probes", "make_probes", "marking_update"]

_NEED_TORCH = {"make_probes": "making", "marking_update": "marking"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
