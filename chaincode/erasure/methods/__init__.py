"""The unlearning methods, a file apiece, by their numbers on the ledger and by name."""

from importlib import import_module

from chaincode.erasure.method import Method

_FILES = ["retrain", "rapid_retrain", "scale", "subtract", "federaser"]

METHODS: dict[int, Method] = {m.number: m for m in (import_module(f"{__name__}.{name}").METHOD for name in _FILES)}
METHOD_NAMED = {method.name: method for method in METHODS.values()}
FALLBACK = METHOD_NAMED["retrain"]  # every federation allows it, and its rounds are computed like ordinary ones


def method_behind(purpose: int) -> Method:
    """Returns the method that computes the rounds with this purpose."""
    return next((method for method in METHODS.values() if method.purpose == purpose), FALLBACK)
