"""Erasure coding: how much of a block group's data each of its parts has."""

import re
from typing import NamedTuple, Self

from raddle._core.inputs import bytes_in_part
from raddle.base.errors import InputError

_POLICY_NAME = re.compile(r".+-([1-9]\d{0,2})-\d{1,3}-([1-9]\d{0,8})k")


class Striping(NamedTuple):
    """Cells of data are dealt in turn to a group's first `data_parts`. The other parts are parity."""

    data_parts: int
    cell_bytes: int

    @classmethod
    def named(cls, policy: str) -> Self:
        """Of a policy such as ``RS-6-3-1024k``."""
        if not (match := _POLICY_NAME.fullmatch(policy)):
            raise InputError(
                f"{policy!r:.80} is not the name of an erasure coding policy, such as RS-6-3-1024k"
            )
        return cls(int(match[1]), int(match[2]) * 1024)

    def bytes_in(self, part: int, length: int) -> int:
        """How many of a group's `length` bytes are in one part, numbered from 0."""
        return bytes_in_part(self.data_parts, self.cell_bytes, part, length)


BUILT_IN = {
    number: Striping.named(policy)
    for number, policy in enumerate(
        ["RS-6-3-1024k", "RS-3-2-1024k", "RS-LEGACY-6-3-1024k", "XOR-2-1-1024k", "RS-10-4-1024k"], 1
    )
}
"""Hadoop's own policies by id, which is all that a NameNode sends of them."""
