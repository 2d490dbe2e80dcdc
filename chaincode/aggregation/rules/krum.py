"""Krum (Blanchard et al., 2017): the one update that lies closest to its neighbours."""

from chaincode.aggregation.rule import Rule
from chaincode.aggregation.rules.multi_krum import best

RULE = Rule("krum", 3, settings=("outliers",), keeps_one=True, choose=lambda pairs, f, _: best(pairs, f, 1))
