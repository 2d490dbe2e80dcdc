"""The format numbers of the files that one package writes and another reads."""

INVITE_FORMAT = 1
AUDITOR_INVITE_FORMAT = 1
REWARD_CLAIM_FORMAT = 1
