"""FedAvg: the mean, weighted by examples. The other rules are for federations in which some may lie about those."""

from chaincode.aggregation.rule import Rule

RULE = Rule("fedavg", 0, is_mean=True)
