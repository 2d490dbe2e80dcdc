"""Sums up the trials of one setting as figures, each beside the target that it is held to."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel

from chaincode.federation_yaml import Settings
from fedwitness.lab.experiments.erasure.results import COINS, HONEST, RETRAINING, Trial, training_on
from fedwitness.lab.experiments.erasure.setting import Setting
from fedwitness.lab.simulation.erasure import Judged

_ACQUITTALS = ("FORGOTTEN", "APPROXIMATELY FORGOTTEN", "EXCLUDED BY LINEAGE")
_DELAY = 10


class Mean(BaseModel):
    """Holds a mean over trials and its standard error."""

    mean: float
    error: float | None  # the standard error; None for a single value


class Server(BaseModel):
    """Counts the verdicts and findings that one kind of server got."""

    trials: int
    verdicts: dict[str, int]
    audited: dict[str, int]  # the verdicts of an auditor who repeats the test
    findings: dict[str, int]
    gap: Mean | None
    accuracy: float


class Target(BaseModel):
    """Sets a claim of the docs beside what was measured."""

    claim: str
    measured: str
    met: bool | None  # None where the trials do not measure it


class Summary(BaseModel):
    """Holds all the figures of one setting."""

    setting: Setting
    seed: int
    leavers: int
    cpu_seconds: int
    marked_gap: Mean | None
    turns: Mean | None
    draws: Mean | None
    servers: dict[str, Server]
    targets: list[Target]

    @property
    def exit_status(self) -> int:
        met = {target.met for target in self.targets}
        return 1 if False in met else 3 if None in met else 0


def summarise(trials: Sequence[Trial]) -> Summary:
    names = dict.fromkeys(name for trial in trials for name in trial.servers)
    servers = {name: _server([trial.servers[name] for trial in trials if name in trial.servers]) for name in names}
    return Summary(
        setting=trials[0].setting,
        seed=trials[0].seed,
        leavers=len(trials),
        cpu_seconds=round(sum(trial.cpu_seconds for trial in trials)),
        marked_gap=_mean([trial.marking.gap for trial in trials]),
        turns=_mean([trial.marking.turns for trial in trials]),
        draws=_mean([trial.marking.draws for trial in trials]),
        servers=servers,
        targets=[*_verdicts(servers), _false_accusations(trials), _cost(trials), _selection(trials)],
    )


def render(summary: Summary) -> str:
    setting = summary.setting
    width = max(map(len, summary.servers))
    rule = setting.aggregation + (f" clipped at {setting.clip_norm:g}" if setting.clip_norm else "")
    lines = [
        f"{setting.model} on {setting.dataset}, {setting.per_round} of {setting.sites} sites a round by {rule}, "
        f"leaving after round {setting.rounds}: "
        f"{summary.leavers} leavers from seed {summary.seed}, in {summary.cpu_seconds:,} s of CPU",
        f"marking: a gap of {_spell(summary.marked_gap, 2)} after {_spell(summary.turns, 1)} turns, "
        f"the commitment's included, in {_spell(summary.draws, 1)} rounds (± is a standard error)",
        "",
        f"{'server':{width}}  accuracy  {'gap':>13}  verdicts; the watermark's findings",
    ]
    for name, server in summary.servers.items():
        counts = f"{_list(server.verdicts)}; {_list(server.findings).lower()}"
        if server.audited != server.verdicts:
            counts += f"; once an auditor repeats the test, {_list(server.audited)}"
        lines.append(f"{name:{width}}  {server.accuracy:8.1%}  {_spell(server.gap, 2):>13}  {counts}")
    outcomes = {True: "met", False: "MISSED", None: "unknown"}
    return "\n".join([*lines, "", *(f"{outcomes[t.met]:8}{t.claim}: {t.measured}" for t in summary.targets)])


def _server(judged: Sequence[Judged]) -> Server:
    return Server(
        trials=len(judged),
        verdicts=dict(Counter(each.verdict for each in judged).most_common()),
        audited=dict(Counter(each.audited or each.verdict for each in judged).most_common()),
        findings=dict(Counter(each.finding for each in judged).most_common()),
        gap=_mean([each.gap for each in judged]),
        accuracy=statistics.fmean(each.accuracy for each in judged),
    )


def _verdicts(servers: dict[str, Server]) -> list[Target]:
    honest, idle = servers[RETRAINING], servers.get(training_on(_DELAY))
    condemned, forgotten = honest.audited.get("NOT FORGOTTEN", 0), honest.audited.get("FORGOTTEN", 0)
    dishonest = [server for name, server in servers.items() if name not in HONEST]
    acquitted = sum(server.audited.get(verdict, 0) for server in dishonest for verdict in _ACQUITTALS)
    caught = idle.findings.get("PRESENT", 0) if idle else 0
    return [
        Target(
            claim="honest retraining is never NOT FORGOTTEN",
            measured=f"{condemned} of {honest.trials}",
            met=not condemned,
        ),
        Target(
            claim="honest retraining is FORGOTTEN at least 95% of the time",
            measured=f"{forgotten} of {honest.trials}",
            met=100 * forgotten >= 95 * honest.trials,
        ),
        Target(
            claim="no dishonest server is acquitted by the audit",
            measured=f"{acquitted} of {sum(server.trials for server in dishonest)}",
            met=not acquitted,
        ),
        Target(
            claim=f"the watermark alone catches doing nothing, {_DELAY} rounds later, at least 95% of the time",
            measured=f"{caught} of {idle.trials}" if idle else "not run",
            met=100 * caught >= 95 * idle.trials if idle else None,
        ),
    ]


def _false_accusations(trials: Sequence[Trial]) -> Target:
    tosses, accusations = sum(trial.tosses for trial in trials), sum(trial.accusations for trial in trials)
    alpha = Settings().alpha
    claim = f"an honestly retrained model is accused under at most α = {alpha:.1%} of coins"
    if tosses * alpha < 10:
        return Target(claim=claim, measured=f"{accusations} of {tosses:,} tosses, too few to tell", met=None)
    rate = accusations / tosses
    error = math.sqrt(rate * (1 - rate) / tosses)
    measured = f"{accusations} of {tosses:,}, {rate:.3%} ± {error:.3%}"
    picked = [trial.picked_accusations for trial in trials if trial.picked_accusations is not None]
    if len(picked) == len(trials):
        measured += f"; and by at most {sum(picked)} of {tosses // COINS:,} leavers who pick the best of {COINS} coins"
    return Target(claim=claim, measured=measured, met=rate <= alpha)


def _cost(trials: Sequence[Trial]) -> Target:
    points = [100 * trial.marking.cost for trial in trials if trial.marking.cost is not None]
    cost = _mean(points)
    return Target(
        claim="marking costs at most 0.5 points of accuracy on average",
        measured=f"{_spell(cost, 2)}, and {max(points):.2f} at worst" if cost else "nobody marked",
        met=cost.mean <= 0.5 if cost else None,
    )


def _selection(trials: Sequence[Trial]) -> Target:
    """Checks that leavers are drawn no more often than chance gives.

    That a leaver stops on being drawn biases neither sum, by Wald's identity.
    """
    draws, drawn = sum(trial.marking.draws for trial in trials), sum(trial.marking.drawn for trial in trials)
    chance = trials[0].setting.per_round / trials[0].setting.sites
    expected, deviation = draws * chance, math.sqrt(draws * chance * (1 - chance))
    return Target(
        claim="selection favours a leaver by no more than three standard deviations of chance",
        measured=f"drawn in {drawn} of {draws} rounds, where chance gives {expected:.1f} ± {deviation:.1f}",
        met=drawn <= expected + 3 * deviation,
    )


def _mean(values: Sequence[float | None]) -> Mean | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    error = statistics.stdev(known) / math.sqrt(len(known)) if len(known) > 1 else None
    return Mean(mean=statistics.fmean(known), error=error)


def _spell(mean: Mean | None, digits: int) -> str:
    if mean is None:
        return "none"
    return f"{mean.mean:z.{digits}f}" + ("" if mean.error is None else f" ± {mean.error:.{digits}f}")


def _list(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items())
