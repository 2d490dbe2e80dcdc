"""Which faults strike when, from a seed. The kinds take turns in each stage."""

import itertools
import random
from dataclasses import dataclass

SERVERS = ("gateway", "peer-Operator", "peer-Partner", "chaincode-Operator", "chaincode-Partner", "orderer-Ordering")
KINDS = (*SERVERS, "node", "cut connections", "full disk", "lost notice", "two at once", "hung", "silent connections")
LONG_SECONDS = 15  # a fault that lasts so long must be named by the status
MOMENTS = ("proposed", "endorsed", "submitted", "committed")
# The gateway's transactions in each stage, in order. Those of a round come again; the others come once.
ROUND = ("record", "close")
STAGES = {
    "training": ROUND,
    "marking": ROUND,
    "filing": ("request",),
    "unlearning": ("unlearn",),
    "deletion": ("record_deletion",),
    "retraining": ROUND,
    "test": ("outcome",),
}


@dataclass(frozen=True)
class Fault:
    stage: str
    kind: str
    step: str
    moment: str
    delay: float  # after the gateway has been let go; 0 strikes while it waits
    seconds: float  # until it passes. A dead server comes back by itself, and a silent connection never does
    victims: tuple[str, ...]  # two servers, for the kinds that do not name theirs

    def __str__(self):
        return f"{self.stage}: {self.kind} {self.victims} for {self.seconds:.1f} s when {self.step} is {self.moment}"


def plan(seed, episode, per_stage, longest_seconds):
    """One federation's faults, by stage. `per_stage` is at most 3."""
    return {stage: _for_stage(seed, episode, stage, per_stage, longest_seconds) for stage in STAGES}


def _for_stage(seed, episode, stage, count, longest_seconds):
    kinds = KINDS if longest_seconds > 1 else KINDS[:-1]  # the last takes over a minute to be noticed
    deck = random.Random(seed).sample(kinds, len(kinds))
    first = count * (episode + list(STAGES).index(stage))
    kinds = [deck[(first + offset) % len(deck)] for offset in range(count)]
    chance, slots = random.Random(f"{seed} {episode} {stage}"), list(itertools.product(STAGES[stage], MOMENTS))
    while True:
        chosen = [slots[index] for index in sorted(chance.sample(range(len(slots)), count))]
        faults = [
            Fault(
                stage,
                kind,
                *slot,
                delay=chance.choice([0, chance.uniform(0, 0.05)]),
                seconds=chance.uniform(0, longest_seconds),
                victims=tuple(chance.sample(SERVERS[1:], 2)),
            )
            for kind, slot in zip(chance.sample(kinds, count), chosen, strict=True)
        ]
        if all(_can_strike(fault, is_last=fault is faults[-1]) for fault in faults):
            return faults


def _can_strike(fault, is_last):
    if fault.kind == "gateway" and not is_last and STAGES[fault.stage] != ROUND:
        # The stage's only transaction has to come again for the faults that follow.
        return fault.moment in ("proposed", "endorsed") and not fault.delay
    return fault.kind != "lost notice" or fault.moment == "endorsed"
