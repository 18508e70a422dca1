"""A driver that runs inside the cluster: submitting one, and being one."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from raddle.driver.submitted.inside import Inside


def submitted_as(on: object) -> "Inside | None":
    """This process's container, if it is a submitted driver's and `on` names its cluster."""
    if not os.environ.get("RADDLE_DRIVER"):
        return None
    from raddle.driver.submitted.inside import Inside  # It loads protobuf and hdfs-native.

    return Inside.named_by(on)
