"""The errors with which a wait for workers ends."""

from raddle.base.errors import RaddleError
from raddle.model.workers import Outcome, Worker
from raddle.placement import Explanation


class _ExplainedError(RaddleError):
    def __init__(self, message: str, explanation: Explanation | None = None) -> None:
        super().__init__(message)
        self.explanation = explanation


class WaitTimeoutError(_ExplainedError, TimeoutError):
    """A wait ran out. The group carries on.

    Attributes:
        explanation: Why its workers had not come, if the wait was for a group.
    """


class UnplaceableError(_ExplainedError):
    """The missing workers fit no node, no node meets the constraint, or every one that does is excluded.

    A gang has it too if it could not be whole even with the cluster, or its queue, to itself.

    Attributes:
        explanation: The counts and sizes.
    """


class OutputError(RaddleError):
    """A job's workers have succeeded, but their files could not be moved into its ``output=``."""


class GroupFailedError(RaddleError):
    """A group has failed too often, or the cluster refuses what it asks for.

    Attributes:
        worker: The last worker to fail, if failures were the cause.
        outcome: How it ended.
        stderr: The end of its standard error.
    """

    def __init__(
        self, message: str, worker: Worker | None = None, outcome: Outcome | None = None, stderr: str = ""
    ) -> None:
        super().__init__(message)
        self.worker, self.outcome, self.stderr = worker, outcome, stderr


class GroupCancelledError(GroupFailedError):
    """The group was cancelled, so what was waited for will not come."""
