"""Runs the machine in two ways. A failure's note tells its story, move by move."""

import random

import hypothesis
from hypothesis.stateful import run_state_machine_as_test
from support.model.ledger import cheap_cryptography
from support.model.machine import DICE_BYTES, Erasures

MOST_MOVES = 20


def explore(histories, seed=0):
    """Lets hypothesis choose the histories, and cut a failing one down to its shortest."""
    settings = hypothesis.settings(
        max_examples=histories,
        stateful_step_count=MOST_MOVES,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    with cheap_cryptography():
        run_state_machine_as_test(hypothesis.seed(seed)(lambda: Erasures()), settings=settings)


def run_seeds(seeds):
    """Runs one history for each seed. These are independent, whereas most of hypothesis's vary an earlier one."""
    with cheap_cryptography():
        for seed in seeds:
            chance, machine = random.Random(seed), Erasures()
            machine.story.append(f"seed {seed}")
            machine.start(dice=chance.randbytes(DICE_BYTES))
            for _ in range(chance.randint(2, MOST_MOVES)):
                machine.play(dice=chance.randbytes(DICE_BYTES))
            machine.teardown()
