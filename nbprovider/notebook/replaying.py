"""Turning replay on, from Python or the magic. In a notebook, the answers on the page are kept too."""

import os
import sys
from typing import TYPE_CHECKING

from nbprovider.report import Caveat, Report
from nbprovider.runtime import bridge
from nbprovider.runtime.workers import is_worker
from nbprovider.store.replay import Replay, set_replay

if TYPE_CHECKING:
    from nbprovider.notebook.session import Session


def replay(folder: str | os.PathLike[str] | None, *, offline: bool = False) -> None:
    """Keep answers in `folder` and reuse them; None turns that off. Offline, a missing answer is an error."""
    set_replay(folder, offline=offline)
    # A script must not pay for importing IPython, and a forked worker has no page of its own.
    extension = None if is_worker() else sys.modules.get("nbprovider.notebook.extension")
    for session in extension.sessions() if extension else ():
        from nbprovider.notebook.render.report import show_report

        if report := keep_shown_answers(session):
            show_report(session.shell, *report)


def keep_shown_answers(session: "Session") -> Report:
    from nbprovider.context.described import count
    from nbprovider.notebook.cell_turn import turns_in
    from nbprovider.store.answers import add_to_folder
    from nbprovider.store.disk import Unusable

    if (folder := Replay.folder) is None or Replay.offline:
        return []
    page = session.page()
    shown = (session.kept.by_id.get(entry.id) for entry in turns_in(session, [*page.above, *page.below]))
    records = [record for kept in shown if kept for record in kept.replay_records]
    try:
        added = bridge.run(lambda: add_to_folder(folder, records)) if records else 0
    except Unusable as reason:
        return [Caveat(f"The answers on this page could not be added: {reason}.")]
    return [f"Added from this page: {count(added, 'answer')}."] if added else []
