# The stubs have only what Python uses by name.

from typing import ClassVar, Self, type_check_only

MAX_NODES: int
MAX_WORKERS: int
MAX_BLOCKS: int

@type_check_only
class _Enum:
    __members__: ClassVar[dict[str, Self]]
    name: str

@type_check_only
class _Record:
    def __init__(self, **fields: object) -> None: ...
