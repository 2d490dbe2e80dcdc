"""Draws a report's pictures, as SVG. They hold numbers and our own words, and no text from any user."""

from collections.abc import Sequence, Set
from itertools import groupby

from fedwitness.audit.report import schema

WIDTH = 720
INK, FAINT, KEPT, RETIRED, OTHER = "#1c2733", "#c9d1d9", "#0f6b68", "#b3382c", "#7a8794"


def lineage(rounds: Sequence[schema.Round], judged: int, label: str, covered: Set[int]) -> str:
    """Draws each model after its base. Going back to an earlier model starts a new row."""
    models, places, tips = [each for each in rounds if each.model], dict[int, tuple[int, int]](), list[int]()
    for each in models:
        column, row = places.get(each.base_round, (-1, len(tips))) if each.round else (-1, 0)
        if row == len(tips) or tips[row] != each.base_round:
            row = len(tips)
            tips.append(each.round)
        tips[row], places[each.round] = each.round, (column + 1, row)
    step = min(88, (WIDTH - 110) / max([1, *(column for column, _ in places.values())]))
    radius, every = max(1.2, min(9, step * 0.3)), max(1, round(26 / step))
    points = {number: (50 + column * step, 44 + row * 78) for number, (column, row) in places.items()}
    parts = []
    for each in models:
        if each.round and each.base_round in points:
            (x0, y0), (x, y) = points[each.base_round], points[each.round]
            bend = f"V{y - 12}Q{x0:.1f} {y} {min(x0 + 12, x):.1f} {y}" if y != y0 else ""
            dash = ' stroke-dasharray="4 3"' if each.retired_under else ""
            colour = RETIRED if each.retired_under else KEPT
            parts.append(
                f'<path d="M{x0:.1f} {y0}{bend}H{x:.1f}" fill="none" stroke="{colour}" stroke-width="1.5"{dash}/>'
            )
    for each in models:
        x, y = points[each.round]
        parts.append(_model(x, y, radius, retired=bool(each.retired_under)))
        if each.round in covered:
            parts.append(_pointer(x, y - radius - 4, min(4.5, radius)))
        if places[each.round][0] % every == 0 and (each.round or len(tips) == 1):
            parts.append(_text(x, y + radius + 17, str(each.round), "middle"))
        elif not each.round:
            parts.append(_text(x - radius - 6, y + 4, "start", "end"))
        if each.round == judged:
            parts.append(
                f'<circle cx="{x:.1f}" cy="{y}" r="{radius + 4:.1f}" fill="none" stroke="{INK}" stroke-width="1.5"/>'
            )
            parts.append(_text(x, y - radius - 14, label, "middle", INK))
    y = 44 + len(tips) * 78 - 18
    parts += [_model(56, y, 6, retired=False), _text(68, y + 4, "model"), _model(136, y, 6, retired=True)]
    parts.append(_text(148, y + 4, "retired model"))
    if covered:
        parts += [_pointer(256, y + 4, 4.5), _text(266, y + 4, "made with a contribution that is to be erased")]
    return _picture(y + 16, parts, "The lineage of the models, by round")


def accuracy(rounds: Sequence[schema.Round]) -> str:
    shown = [(each, each.accuracy) for each in rounds if each.accuracy is not None]
    first, last = shown[0][0].round, shown[-1][0].round
    floor = min(int(min(value for _, value in shown) * 10), 8) / 10

    def place(number: int, value: float) -> tuple[float, float]:
        return 60 + (number - first) * (WIDTH - 90) / max(last - first, 1), 170 - 155 * (value - floor) / (1 - floor)

    parts = []
    for tenth in range(round(floor * 10), 11, 1 if floor >= 0.5 else 2):
        parts += _level(place(first, tenth / 10)[1], f"{tenth * 10}%")
    for number in range(first, last + 1, max(1, -(-(last - first) // 24))):
        parts.append(_text(place(number, 1)[0], 190, str(number), "middle"))
    values = {each.round: value for each, value in shown}
    for retired, run in groupby(shown, key=lambda pair: bool(pair[0].retired_under)):
        colour, path, dots = RETIRED if retired else KEPT, "", []
        for each, value in run:
            x, y = place(each.round, value)
            path += f"{'L' if path and each.base_round in values else 'M'}{x:.1f} {y:.1f}"
            dots += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2.5" fill="{colour}"/>'] if len(shown) <= 100 else []
        dash = ' stroke-dasharray="4 3"' if retired else ""
        parts += [f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.5"{dash}/>', *dots]
    return _picture(212, [*parts, _text(WIDTH / 2, 208, "round", "middle")], "Accuracy by round")


def watermark(test: schema.Test) -> str:
    parts = [part for quarter in range(5) for part in _level(170 - 37 * quarter, f"{quarter * 25}%")]
    titles = {"Before: the participant's word": test.before, "After: the operator's signed answers": test.after}
    for side, (title, counts) in enumerate(titles.items()):
        bars = {"marks": (counts.marks_right / test.pairs, KEPT)}
        if test.p_value is not None:
            bars["controls"] = counts.controls_right / test.pairs, OTHER
        if test.references:
            bars["plain inputs"] = counts.references_right / test.references, FAINT
        for index, (name, (share, colour)) in enumerate(bars.items()):
            x, top = 100 + side * 330 + index * 84, 170 - 148 * share
            parts.append(f'<rect x="{x}" y="{top:.1f}" width="62" height="{170 - top:.1f}" fill="{colour}"/>')
            parts += [_text(x + 31, top - 5, f"{share:.0%}", "middle", INK), _text(x + 31, 186, name, "middle")]
        parts.append(_text(215 + side * 330, 208, title, "middle", INK))
    return _picture(216, parts, "The share of test inputs answered correctly, before and after")


def _model(x: float, y: float, radius: float, *, retired: bool) -> str:
    if not retired:
        return f'<circle cx="{x:.1f}" cy="{y}" r="{radius:.1f}" fill="{KEPT}"/>'
    arm = radius * 0.45
    cross = f"M{x - arm:.1f} {y - arm:.1f}l{2 * arm:.1f} {2 * arm:.1f}m0 {-2 * arm:.1f}l{-2 * arm:.1f} {2 * arm:.1f}"
    circle = f'<circle cx="{x:.1f}" cy="{y}" r="{radius:.1f}" fill="#fff"/>'
    return f'<g stroke="{RETIRED}" stroke-width="1.4">{circle}<path d="{cross}"/></g>'


def _pointer(x: float, y: float, size: float) -> str:
    return f'<path d="M{x:.1f} {y:.1f}l{-size:.1f} {-1.6 * size:.1f}h{2 * size:.1f}z" fill="{INK}"/>'


def _level(y: float, label: str) -> list[str]:
    return [f'<path d="M50 {y:.1f}H{WIDTH - 20}" stroke="#e6eaee"/>', _text(44, y + 4, label, "end")]


def _text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#55626f") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _picture(height: float, parts: Sequence[str], label: str) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{label}" '
        f'font-size="13" font-family="Libertinus Serif, Georgia, serif">{"".join(parts)}</svg>'
    )
