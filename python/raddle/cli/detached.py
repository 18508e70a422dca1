"""The driver of ``raddle run --detach``. It says what happens, and leaves the workers' output in their own logs."""

import pickle
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from raddle import Application, Job, RaddleError, WaitTimeoutError
from raddle._core.cluster import describe_duration
from raddle.cli import output
from raddle.cli.detach import JOB_FILE
from raddle.cli.progress import Progress


def main() -> int:
    """Run the job that was shipped. Returns 0 if it has succeeded."""
    name, policy, arguments, timeout = pickle.loads(Path(JOB_FILE).read_bytes())
    try:
        with output.warnings_shown(), Application(name, on="yarn", policy=policy) as app:
            _see_through(app, app.add_job(**arguments), timeout)
    except RaddleError as error:
        output.note(str(error))
        return 1
    return 0


def _see_through(app: Application, job: Job, timeout: timedelta | None) -> None:
    progress, events = Progress(app, job, {}), app.events(timeout="0s")
    while True:
        try:
            with suppress(WaitTimeoutError):
                job.join(timeout="1s")
                break
        finally:
            with suppress(WaitTimeoutError):
                for event in events:
                    progress.see(event)
                    progress.tell(event)
        waited = progress.refresh()
        if timeout is not None and waited > timeout:
            raise WaitTimeoutError(f"no worker started for {describe_duration(timeout)}: {job.explain()}")
    progress.conclude()


if __name__ == "__main__":
    sys.exit(main())
