"""`--dry-run`: the request as it would be sent."""

import json
import re
from collections.abc import Sequence

from nbprovider.costs.money import dollars
from nbprovider.engine.preview import Preview, preview
from nbprovider.engine.run import Run
from nbprovider.notebook.render.report import show_report
from nbprovider.notebook.session import Session
from nbprovider.report import Block, Code, ReportTable
from nbprovider.runtime import bridge

_BASE64 = re.compile(r'(?<=[",])[A-Za-z0-9+/]{2000,}={0,2}(?=")')


def show_dry_run(session: Session, runs: Sequence[Run]) -> None:
    async def previews() -> list[Preview]:
        return [await preview(run) for run in runs]

    blocks = [block for found in bridge.run(previews) for block in _blocks(found)]
    show_report(session.shell, "Dry run: nothing was sent.", *runs[0].notes, *blocks)


def _blocks(found: Preview) -> list[Block]:
    estimate = found.estimate
    most = ""
    if estimate.max_output_tokens and estimate.max_cost:
        most = f"; up to {dollars(estimate.max_cost)} with {estimate.max_output_tokens:,} output tokens"
    rows = [
        ("Model", found.model),
        ("Destination", f"POST {found.url}"),
        ("Headers", ", ".join(f"{name}: {value}" for name, value in found.headers.items())),
        ("Credentials", "added when sending; never shown"),
        ("Cache", f"{found.cache_policy}: {', '.join(found.markers) or 'no markers'}"),
        ("Input", f"about {estimate.input_tokens:,} tokens"),
        (
            "Estimated cost",
            dollars(estimate.input_cost) + (" for the input" * bool(estimate.input_cost)) + most,
        ),
    ]
    body = json.dumps(found.body, indent=2, ensure_ascii=False)
    shortened = _BASE64.sub(lambda data: f"{data[0][:24]}… ({len(data[0]):,} characters of base64)", body)
    return [*found.notes, ReportTable(("", ""), rows), Code(shortened, "json")]
