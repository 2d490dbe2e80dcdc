"""Runs many histories: `python -m support.model FIRST_SEED COUNT`, from tests/."""

import sys
import time

from support.model.machine import seen
from support.model.runs import run_seeds

if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    run_seeds(range(first, first + count))
    print(f"{time.process_time():.0f} s of CPU:", dict(sorted(seen.items())))
