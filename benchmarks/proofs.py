"""Times the accumulator: building it, every member's witness, and one verification of each kind.

python benchmarks/proofs.py [--members 10 --members 1000]
"""

import os
import timeit
from collections.abc import Callable

import click

from chaincode.accumulator import accumulate, bucket_value, verify_absent, verify_member, witnesses
from wire.store import DIGEST_SIZE


def best_ms(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats)) * 1000


def measure(count: int, repeats: int) -> dict[str, float]:
    members, outsider = [os.urandom(DIGEST_SIZE) for _ in range(count)], os.urandom(DIGEST_SIZE)
    member, values = members[0], accumulate(members)
    present, absent = witnesses(members, [member, outsider])
    return {
        "accumulate": best_ms(lambda: accumulate(members), repeats),
        "one witness": best_ms(lambda: witnesses(members, [member]), repeats),
        "all witnesses": best_ms(lambda: witnesses(members, members), repeats),
        "verify member": best_ms(lambda: verify_member(bucket_value(values, member), member, present), 50),
        "verify absent": best_ms(lambda: verify_absent(bucket_value(values, outsider), outsider, absent), 50),
    }


@click.command(help=__doc__)
@click.option("--members", type=click.IntRange(1), multiple=True, default=(10, 100, 1000), show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
def main(members: tuple[int, ...], repeats: int) -> None:
    results = [measure(count, repeats) for count in members]
    click.echo(f"Best times in milliseconds, {os.cpu_count()} cores")
    click.echo(f"{'members':14}" + "".join(f"{count:10,}" for count in members))
    for name in results[0]:
        click.echo(f"{name:14}" + "".join(f"{result[name]:10.2f}" for result in results))


if __name__ == "__main__":
    main()
