"""What ``on="yarn"`` means in a submitted driver: the application whose container this is."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

from raddle.backend.manager import Files, FinalStatus, Source, Submission
from raddle.base.errors import InputError
from raddle.base.threads import start_thread
from raddle.driver.definition import Claim, GroupDefinition
from raddle.driver.federation import Federation
from raddle.driver.groups import Group
from raddle.driver.recovery.hdfs_journal import HdfsJournal
from raddle.driver.recovery.saved import Saved
from raddle.driver.runner import Context
from raddle.driver.sites import SiteSpec
from raddle.driver.submitted.posting import post_bulletins
from raddle.driver.threads.live import LiveRunner
from raddle.hadoop.locator import absolute, configuration_of
from raddle.hadoop.sasl import uses_kerberos
from raddle.yarn.bulletins import BULLETINS, EVENTS
from raddle.yarn.delegation import file_systems_of
from raddle.yarn.managed.line import Line
from raddle.yarn.managed.manager import SubmittedManager
from raddle.yarn.managed.orders import Orders, this_attempt

logger = logging.getLogger("raddle")


class Inside:
    """This container, given the folder of its private files."""

    def __init__(self, folder: Path) -> None:
        self._orders, self._line = Orders.read(folder), Line(folder)
        self._working_folder = folder.parent
        self._log_folder = Path(os.environ["LOG_DIRS"].split(",")[0])

    @classmethod
    def named_by(cls, on: object) -> Self | None:
        """This container, if `on` names its cluster, and otherwise None."""
        inside = cls(Path(os.environ["RADDLE_DRIVER"]))
        if isinstance(on, Federation) and any(map(inside._is_named_by, on.members.values())):
            raise InputError("the application of a submitted driver cannot be part of a federation")
        return inside if inside._is_named_by(on) else None

    def unless_submitted(self, environment: Source | None) -> Source | None:
        """The environment, or None if it is the submitted one, by its path on the submitter's machine or here."""
        is_submitted = isinstance(environment, str | os.PathLike) and (
            os.fspath(environment) in (self._orders.environment, self._orders.spelling)
            or os.path.realpath(environment) == os.path.realpath(sys.prefix)
            or _was_at(environment, self._orders.environment)
        )
        return None if is_submitted else environment

    def found_here(self, files: Files) -> Files:
        """The files, with this container's copy of each that goes by its path on the submitter's machine."""

        def here(source: Source) -> Source:
            name = Path(source).name if isinstance(source, str | os.PathLike) else ""
            return self._working_folder / name if _was_at(source, self._orders.files.get(name)) else source

        if isinstance(files, Mapping):
            return {name: here(source) for name, source in files.items()}
        return files if isinstance(files, str) or not isinstance(files, Iterable) else list(map(here, files))

    def _completed(self, given: Submission) -> Submission:
        """What was submitted stands in for files and an environment that the script does not give."""
        orders = self._orders
        self._check_fits(given)
        is_shipped = all(self._is_shipped(*each) for each in given.files.items())
        return replace(
            given,
            environment=given.environment or orders.environment,
            files=orders.files if is_shipped else given.files,
            viewers=list(dict.fromkeys([*orders.viewers, *given.viewers])),
        )

    def runner(self, context: Context) -> tuple[LiveRunner, Saved | None]:
        """Take the line and the journal. Returns a runner that has not started, and what earlier attempts saved."""
        application_id, attempt = this_attempt()
        context = replace(context, submission=self._completed(context.submission))
        if not self._line.claim():
            raise InputError(
                f"a submitted driver has one application, {application_id}, and this driver has already opened it: "
                "add every group to that, or submit each part as a driver of its own"
            )
        try:
            folder = self._orders.staging["folder"]
            journal = HdfsJournal(folder, configuration_of("yarn"), attempt, self._line.end_attempt)
            saved = Saved.of(entries) if (entries := journal.read()) else None
            if saved:  # Its files have been uploaded, from paths of the earlier container.
                shipped: dict[str, Any] = {
                    "files": saved.submission.files,
                    "environment": saved.submission.environment,
                }
                context = replace(context, submission=replace(context.submission, **shipped))
                logger.warning("attempt %d of %s takes over from its journal", attempt, application_id)
            sites = {"": SiteSpec(partial(SubmittedManager, self._orders, self._line), 1, absolute("yarn"))}
            return _Runner(self._line, context, sites, saved.remembered if saved else None, journal), saved
        except BaseException:
            self._line.unclaim()
            raise

    def keep_events(self, record: Callable[[Path], None]) -> None:
        """Have the events recorded among the container's logs."""
        try:
            record(self._log_folder / EVENTS)
        except InputError as error:  # The job matters more than its record.
            logger.warning("%s", error)

    def keep_status(self, groups: Callable[[], Iterable[Group]], is_closed: Callable[[], bool]) -> None:
        """Keep there what `raddle status` shows of the groups."""
        start_thread("raddle-bulletins", post_bulletins, self._log_folder / BULLETINS, groups, is_closed)

    def for_every_attempt(self, definition: GroupDefinition, submission: Submission) -> GroupDefinition:
        """The definition as each attempt of this driver makes it, so that a later one can take the group over."""
        output = definition.output and self._lasting(definition.output, definition.name)
        return replace(self._portable(definition, submission), output=output)

    def _portable(self, definition: GroupDefinition, submission: Submission) -> GroupDefinition:
        """The definition with a program of this container's environment by its name, which any container knows."""
        program, *arguments = definition.process.command
        if submission.environment is None:
            return definition
        if program == sys.executable:
            program = "python"
        elif Path(program).parent in (Path(sys.prefix, "bin"), self._working_folder / "environment/bin"):
            program = Path(program).name
        return replace(definition, process=replace(definition.process, command=(program, *arguments)))

    def _lasting(self, claim: Claim, job: str) -> Claim:
        """The claim that every attempt of this driver makes for a job, so that each can carry on the last one's."""
        if Path(claim.folder).is_relative_to(self._working_folder.resolve()):
            raise InputError(
                f"the output {claim.folder} is in the driver's container, which YARN removes: give an hdfs:// URL"
            )
        return claim._replace(token=hashlib.sha256(f"{this_attempt()[0]} {job}".encode()).hexdigest()[:12])

    def _is_named_by(self, on: object) -> bool:
        if not isinstance(on, str | os.PathLike) or on == "local":
            return False
        return os.fspath(on) in ("yarn", *self._orders.on) or absolute(on) == absolute("yarn")

    def _is_shipped(self, name: str, source: str) -> bool:
        if name not in self._orders.files:
            return False
        here = os.path.realpath(self._working_folder / name)
        return source == self._orders.files[name] or os.path.realpath(source) == here

    def _check_fits(self, given: Submission) -> None:
        """YARN has the application already, so the script can no longer choose these."""
        orders, configuration = self._orders, configuration_of("yarn")
        if given.queue not in (None, orders.queue or "default"):
            logger.warning("queue=%r comes too late in a submitted driver: submit with --queue", given.queue)
        if given.application_type not in (None, orders.application_type):
            logger.warning(
                "application_type=%r comes too late in a submitted driver: pass it to raddle.submit",
                given.application_type,
            )
        for name, option in ("tags", "--tag"), ("viewers", "--viewer"):
            if late := sorted(set(getattr(given, name)) - set(getattr(orders, name))):
                logger.warning("%s=%r comes too late for YARN's listing: submit with %s", name, late, option)
        if uses_kerberos(configuration):
            known = file_systems_of([*orders.file_systems, orders.staging["folder"]], configuration)
            known += file_systems_of([configuration.get("fs.defaultFS")], configuration)
            if lacking := [
                each for each in file_systems_of(given.file_systems, configuration) if each not in known
            ]:
                raise InputError(
                    f"a submitted driver has no ticket with which to get a token for {lacking[0]}: "
                    "submit with --file-system"
                )


def _was_at(path: Source, submitted: str | None) -> bool:
    """Whether a path that leads nowhere in this container is `submitted`, or the end of that as a relative one."""
    if submitted is None or "://" in submitted or os.path.lexists(path):
        return False
    given = Path(path)
    if given.is_relative_to(Path.cwd()):
        given = given.relative_to(Path.cwd())
    parts, whole = (tuple(part for part in each.parts if part != "..") for each in (given, Path(submitted)))
    return whole[-len(parts) :] == parts


class _Runner(LiveRunner):
    """A runner that ends nothing while the manager is silent, since another attempt may own the workers by then."""

    def __init__(self, line: Line, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._line, self._has_reason_to_end = line, False

    def end_site(self, site: int, error: Exception) -> None:
        self._has_reason_to_end = True
        super().end_site(site, error)

    def flush(self) -> None:
        """Where another driver would give the cluster up, leave it to the next attempt."""
        if not self._has_reason_to_end and (why := self.allocator.why_ended()) is not None:
            self._line.end_attempt(why)
        super().flush()

    def close(self, status: FinalStatus, diagnostics: str) -> None:
        """Leave the journal as it is now. The script goes on, and may yet have to run again."""
        self.save()
        if not self._is_leaving:
            cast(SubmittedManager, self._manager("")).wait_until_confirmed()
        self._has_reason_to_end = True
        self._writer.close(remove=False)
        super().close(status, diagnostics)

    def check_detachable(self) -> None:
        raise InputError("a submitted driver cannot detach: its application ends when it exits")
