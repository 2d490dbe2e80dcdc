"""Each weight's median: the trimmed mean that drops all but the middle."""

from chaincode.aggregation.rule import Rule
from chaincode.aggregation.rules.trimmed_mean import trimmed_mean

RULE = Rule("median", 1, combine=lambda rows, _: trimmed_mean(rows, (rows.count - 1) // 2))
