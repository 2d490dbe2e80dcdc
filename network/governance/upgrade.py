"""Agrees to the next version of the rules (`fl-org upgrade`), and says how far the organisations are from it."""

from collections.abc import Callable, Mapping

from chaincode import versions
from fl_core.base.errors import Unavailable
from fl_core.base.release import RELEASE
from fl_core.ledger.consortium.folder import Consortium
from fl_core.ledger.fabric.probing import Release
from gateway.federation.administrators import administrators_of
from gateway.observe.checkup import Checkup

Releases = Mapping[str, Release | None]


def releases_of(consortium: Consortium) -> Releases:
    """Returns the release that each organisation's chaincode runs, or None where it does not answer."""
    return Checkup(consortium, gateway=False).look().releases


def upgrade(consortium: Consortium, confirm: Callable[[str], object]) -> list[str]:
    """Agrees to the version after the one in force, and returns the lines to print."""
    with administrators_of(consortium) as administrators:
        with administrators.mirror.reading() as state:
            in_force = state.in_force.number
            others = [name for name in consortium.others if not state.upgrades.get(name)]
            agreed = all(state.upgrades.get(name) for name in consortium.own)
        if in_force == versions.NEWEST.number:
            return [f"Version {in_force} of the rules is in force, and release {RELEASE} knows no later one."]
        following = in_force + 1
        if not agreed:
            _require_ready(releases_of(consortium), following)
            confirm(f"{consequences(following)}\nAgree to version {following} of the rules?")
        if administrators.upgrade(following):
            return [f"Version {following} of the rules is in force."]
    return [
        f"Agreed to version {following} of the rules. Version {in_force} stays in force until {' and '.join(others)} "
        "also run:",
        "  fl-org upgrade",
    ]


def consequences(version: int) -> str:
    """Says what an administrator should know before agreeing to a version."""
    return (
        f"docs/upgrading.md lists what version {version} of the rules changes. It cannot be undone, and nodes and "
        "auditors whose release does not know it stop until they are upgraded."
    )


def notes_on(releases: Releases, in_force: int) -> list[str]:
    """Says when the organisations run different releases, or could all agree to newer rules."""
    known = {name: release for name, release in releases.items() if release}
    if len(set(known.values())) > 1:
        which = ", ".join(f"{name} runs {release.name}" for name, release in known.items())
        return [f"the organisations run different releases: {which}"]
    if len(known) == len(releases) and all(release.newest_rules > in_force for release in known.values()):
        return [f"version {in_force} of the rules is in force; `fl-org upgrade` agrees to version {in_force + 1}"]
    return []


def _require_ready(releases: Releases, version: int) -> None:
    """Refuses early, since every organisation's chaincode must endorse even one organisation's agreement."""
    for name, release in releases.items():
        if release is None:
            raise Unavailable(f"{name}'s chaincode does not answer; `fl-org status` says why")
        if release.newest_rules < version:
            raise Unavailable(
                f"{name}'s servers run release {release.name}, which does not know version {version} of the rules. "
                f"Nothing has changed; run this again once {name} has installed {RELEASE} and run `fabric-up`"
            )
