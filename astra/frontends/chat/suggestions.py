"""What a prompt can offer the user. Both take time, so they are for a background thread."""

from itertools import islice

from astra.frontends.chat.active_session import ActiveSession

_MAX_SESSIONS = 100


def earlier_requests(active: ActiveSession) -> list[str]:
    """Oldest first. They come from the stored sessions, so they are redacted, and go when those are removed."""
    headers = islice(active.launch.home.sessions.headers(), _MAX_SESSIONS)
    tasks = [header.info.task for header in headers if header.workspace == active.session.header.workspace]
    return list(filter(None, [*tasks[::-1], *(message.extra.request for message in active.session.messages)]))


def workspace_files(active: ActiveSession) -> list[str]:
    """Tracked and unignored files, with the shortest paths first."""
    from astra.project.inventory import survey

    return sorted(survey(active.run.workbench.source if active.run else active.launch.workspace, ()), key=len)
