"""The aggregation rules, a file apiece, by their numbers on the ledger and by name."""

from importlib import import_module

from chaincode.aggregation.rule import Rule

_FILES = ["fedavg", "median", "trimmed_mean", "krum", "multi_krum"]

RULES: dict[int, Rule] = {rule.number: rule for rule in (import_module(f"{__name__}.{name}").RULE for name in _FILES)}
RULE_NAMED = {rule.name: rule for rule in RULES.values()}
