"""Clears the output folders of an application that was killed with no driver left to do that."""

import logging
from contextlib import closing
from typing import NoReturn

from raddle.base.errors import JournalError, RaddleError
from raddle.driver.output.folder import OutputFolder
from raddle.driver.recovery.journal import Journal
from raddle.driver.recovery.saved import Saved
from raddle.hadoop.configuration import Configuration
from raddle.hadoop.locator import Locator, absolute

logger = logging.getLogger("raddle")

_AFTER_EVERY_ATTEMPT = 2**31  # Taking the journal as this attempt shuts out a driver that is still stopping.


def discard_outputs(application_id: str) -> None:
    """Remove what its unfinished jobs have written. A driver that is attached does that itself."""
    try:
        journal = Journal.open(application_id)
        try:
            saved = Saved.read(journal)
        finally:
            journal.release()
    except RaddleError:  # It has no journal here, or one that cannot be used.
        return
    _discard(saved, [site.address for site in saved.sites.values() if site.address])


def discard_submitted_outputs(configuration: Configuration, on: Locator, staging_folder: str) -> None:
    """As `discard_outputs`, for a submitted driver, which cannot tell a kill from the loss of one attempt."""
    try:
        from raddle.driver.recovery.hdfs_journal import HdfsJournal

        entries = HdfsJournal(staging_folder, configuration, _AFTER_EVERY_ATTEMPT, _refuse).read()
        if entries:
            _discard(Saved.of(entries), [absolute(on)])
    except RaddleError as error:
        logger.warning("unfinished files may be left under _temporary in its output folders: %s", error)


def _refuse(why: str) -> NoReturn:
    raise JournalError(why)


def _discard(saved: Saved, clusters: list[str]) -> None:
    for claim in (definition.output for definition in saved.definitions if definition.output):
        try:
            with closing(OutputFolder(claim, clusters)) as folder:
                folder.discard()
        except (RaddleError, OSError) as error:
            logger.warning("unfinished files are left under _temporary in %s: %s", claim.folder, error)
