"""The PyTorch runtime that a node, the prediction service and an auditor's recheck share."""
