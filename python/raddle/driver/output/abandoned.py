"""Clears the output folders of an application that was killed while it had no driver."""

import logging
from contextlib import closing

from raddle.base.errors import RaddleError
from raddle.driver.output.folder import OutputFolder
from raddle.driver.recovery.journal import Journal
from raddle.driver.recovery.saved import Saved

logger = logging.getLogger("raddle")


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
    clusters = [site.address for site in saved.sites.values() if site.address]
    for claim in (definition.output for definition in saved.definitions if definition.output):
        try:
            with closing(OutputFolder(claim, clusters)) as folder:
                folder.discard()
        except (RaddleError, OSError) as error:
            logger.warning("unfinished files are left under _temporary in %s: %s", claim.folder, error)
