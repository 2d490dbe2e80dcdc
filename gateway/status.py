"""What `fl-gateway status` shows. The running gateway keeps a copy on disk, so the command needs no ledger."""

from typing import Any


def render(status: dict[str, Any]) -> str:
    state = f"serving at {status['address']}" if status["running"] else "not running; this is how it last stood"
    lines = [
        f"federation    {status['name']} ({status['ledger']} ledger)",
        f"gateway       {state}",
        f"genesis       {status['genesis']}",
        f"participants  {status['enrolled']} enrolled",
        f"training      {status['trained']} of {status['rounds']} rounds",
        f"model         {status['model']} (round {status['model_round']})",
    ]
    if status["waiting_for"]:
        lines.append(f"waiting for   {status['waiting_for']}")
    if status["trouble"]:
        lines.append(f"held up by    {status['trouble']}")
    lines += [f"request       {r['id']}  {r['verdict']}, due {r['deadline']}" for r in status["requests"]]
    return "\n".join(lines)
