"""Renders a report as HTML, PDF or CSV. Whatever text a user supplied stays text in each."""

import csv
import io
import json
import re
from dataclasses import asdict, replace
from pathlib import Path

from fedwitness.audit.report import schema
from fedwitness.audit.report.blocks import Block
from fedwitness.audit.report.document import MAX_ROWS_SET, blocks_of
from fl_core.base.text import printable

_HERE = Path(__file__).parent
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


def html(report: schema.Report) -> bytes:
    import jinja2

    template = jinja2.Template((_HERE / "page.html").read_text("utf-8"), autoescape=True, trim_blocks=True)
    return template.render(blocks=_for_a_page(report), format=report.format).encode() + b"\n"


def pdf(report: schema.Report) -> bytes:
    import typst

    blocks = json.dumps([asdict(block) for block in _for_a_page(report)])
    # Typst's own fonts give the same bytes on every machine, but cover few scripts.
    own_fonts_do = all(ord(character) < 0x530 for character in report.facts.federation.name or "")
    return typst.compile(_HERE / "pages.typ", sys_inputs={"blocks": blocks}, ignore_system_fonts=own_fonts_do)


def tables(report: schema.Report) -> dict[str, bytes]:
    """Returns each of the report's tables as CSV, by file name."""
    return {f"{block.label}.csv": _csv(block) for block in blocks_of(report) if block.kind == "table"}


def _csv(table: Block) -> bytes:
    def inert(cell: str) -> str:
        cell = printable(cell).replace("\N{NO-BREAK SPACE}", " ")
        return f"'{cell}" if _FORMULA.match(cell) else cell

    text = io.StringIO()
    rows = [[column.lstrip("#") for column in table.columns], *(map(inert, row) for row in table.rows)]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses another encoding


def _for_a_page(report: schema.Report) -> list[Block]:
    blocks = []
    for block in blocks_of(report):
        rows = [[printable(cell) for cell in row] for row in block.rows[:MAX_ROWS_SET]]
        blocks.append(replace(block, text=printable(block.text), rows=rows))
        if len(block.rows) > len(rows):
            blocks.append(Block("note", f"{len(block.rows) - len(rows):,} more rows are in the JSON and CSV forms."))
    return blocks
