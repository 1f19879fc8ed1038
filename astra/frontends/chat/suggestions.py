"""The prompt's history and file completions. Both are slow to load, so call these on a background thread."""

from itertools import islice

from astra.frontends.chat.active_session import ActiveSession

_MAX_SESSIONS = 100
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def earlier_requests(active: ActiveSession) -> list[str]:
    """Return this workspace's past requests, oldest first. They come from the stored sessions, so they are redacted."""
    headers = islice(active.launch.home.sessions.headers(), _MAX_SESSIONS)
    tasks = [header.info.task for header in headers if header.workspace == active.session.header.workspace]
    return list(filter(None, [*tasks[::-1], *(message.extra.request for message in active.session.messages)]))


def workspace_files(active: ActiveSession) -> list[str]:
    """Return the text files and images that git tracks or does not ignore, with the shortest paths first."""
    from astra.project.inventory import survey

    folder = active.run.workbench.source if active.run else active.launch.workspace
    return sorted(survey(folder, (), also=_IMAGES), key=len)
