"""Lists folders a little ahead of a search, so that the NameNode works while its last answer is read."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from raddle.base.threads import Queues
from raddle.hadoop.file_search import Entry
from raddle.hdfs.messages import hdfs
from raddle.hdfs.namenode import NameNode, Page

LISTINGS_AT_ONCE = 2
"""A NameNode serves a whole cluster, with ten handlers by default."""

_PAGES_AHEAD = 8
_FOLDER = int(hdfs.FileType.IS_DIR)


class _Request(NamedTuple):
    path: str
    locations: bool
    after: bytes = b""


class Listings:
    """A `Lister` and its `Foresight`, for one thread. It asks for no page that the search will not."""

    def __init__(self, name_node: NameNode) -> None:
        self._name_node = name_node
        self._callers = Queues("raddle-listing", LISTINGS_AT_ONCE)
        self._foreseen: list[_Request] = []  # The next is last.
        self._asked: dict[_Request, Future[Page]] = {}

    def foresee(self, listings: Sequence[tuple[str, bool]]) -> None:
        """Hear of the next calls of `entries`."""
        self._foreseen += [_Request(*each) for each in reversed(listings)]
        self._ask_ahead()

    def entries(self, path: str, locations: bool) -> Iterator[Entry]:
        """As `NameNode.list`."""
        request = _Request(path, locations)
        while True:
            if self._foreseen[-1:] == [request]:
                self._foreseen.pop()
            self._ask(request)
            self._ask_ahead()
            statuses, after = self._asked.pop(request).result()
            if after is not None:
                self._foreseen.append(request := request._replace(after=after))
                self._ask_ahead()
            yield from [Entry(each.path.decode(), each.file_type == _FOLDER, each) for each in statuses[:]]
            if after is None:
                return

    def _ask_ahead(self) -> None:
        for request in reversed(self._foreseen[-_PAGES_AHEAD:]):
            self._ask(request)

    def _ask(self, request: _Request) -> None:
        if request not in self._asked:
            self._asked[request] = page = Future[Page]()
            try:
                self._callers.put(request, partial(self._fetch, request, page))
            except RuntimeError:  # Python 3.12 starts no thread once it is exiting.
                self._fetch(request, page)

    def _fetch(self, request: _Request, page: Future[Page]) -> None:
        try:
            page.set_result(
                self._name_node.list_page(request.path, request.after, locations=request.locations)
            )
        except Exception as error:
            page.set_exception(error)
