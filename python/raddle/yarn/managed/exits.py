"""A submitted driver's exit status. YARN keeps none of a master that has unregistered, so the diagnostics say it."""

import re
import signal

from raddle.yarn.client import ApplicationStatus

CANNOT_RUN = 127

_SAID = re.compile(r"The driver (?:exited with status [0-9]+\.|was ended by [\w ]+\.|could not be started)")


def describe_exit(status: int) -> str:
    """The sentence for a status as `subprocess` gives it."""
    if status >= 0:
        return f"The driver exited with status {status}."
    name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
    return f"The driver was ended by {name}."


def exit_status_of(ended: ApplicationStatus) -> int:
    """The status for a shell: 0 if the application has succeeded, or else its driver's status, or else 1."""
    if ended.final_status == "succeeded":
        return 0
    if ended.final_status != "failed" or not (said := _SAID.search(ended.diagnostics)):
        return 1
    statuses = {
        describe_exit(status): status if status > 0 else 128 - status for status in range(-64, 256) if status
    }
    return CANNOT_RUN if said[0].endswith("started") else statuses.get(said[0], 1)
