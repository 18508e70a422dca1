"""The final status that an application reports."""

import sys
from collections.abc import Iterable

from raddle.backend.manager import FinalStatus
from raddle.base.errors import ApplicationKilledError, RaddleError
from raddle.driver.groups import Group, Job
from raddle.driver.lifetime import Terminated

_LONGEST = 1000


def final_status(groups: Iterable[Group], error: BaseException | None) -> tuple[FinalStatus, str]:
    """The status and diagnostics of an application whose driver leaves, with `error` if it has one."""
    cancelled = sys.modules["asyncio"].CancelledError if "asyncio" in sys.modules else Terminated
    if isinstance(error, KeyboardInterrupt | Terminated | cancelled):
        return "killed", f"The driver was stopped by {str(error) or type(error).__name__}."
    if isinstance(error, ApplicationKilledError):
        return "killed", str(error)
    if error is not None and not (isinstance(error, SystemExit) and not error.code):
        # Anyone on the cluster can read diagnostics. Others' errors, and the workers' output that follows the
        # first line of ours, may hold secrets.
        first_line = str(error).partition("\n")[0][:_LONGEST] if isinstance(error, RaddleError) else ""
        return "failed", f"The driver raised {type(error).__name__}: {first_line}".removesuffix(": ")
    kept = [group for group in groups if not group._is_cancelled]
    errors = (group._failure or (isinstance(group, Job) and group._commit_error) for group in kept)
    if failures := [str(error) for error in errors if error]:
        return "failed", "; ".join(failures)[:_LONGEST]
    if names := unfinished(groups):
        return "killed", f"The driver closed the application before {', '.join(names)} had finished."
    return "succeeded", ""


def unfinished(groups: Iterable[Group]) -> list[str]:
    """The jobs that have not succeeded, failed or been cancelled."""
    jobs = ((group.name, group.status()) for group in groups if isinstance(group, Job))
    return [
        name
        for name, status in jobs
        if not (status.failed or status.cancelled) and status.succeeded < status.target
    ]
