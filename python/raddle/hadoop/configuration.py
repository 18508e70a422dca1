"""Hadoop's site files, read as Hadoop reads them."""

import logging
import os
import pwd
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit
from xml.etree import ElementTree

from raddle.base.errors import InputError

logger = logging.getLogger(__name__)

WILDCARDS = ("0.0.0.0", "::")

_VARIABLE = re.compile(r"\$\{([^}$ ]+)\}")
_ENVIRONMENT_VARIABLE = re.compile(r"env\.([^:-]+)(?:(:?-)(.*))?")
_MOST_SUBSTITUTIONS = 20
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+|(-?0[xX][0-9a-fA-F]+)")
_RENAMED = {
    "dfs.encryption.key.provider.uri": "hadoop.security.key.provider.path",
    "dfs.socket.timeout": "dfs.client.socket-timeout",
    "dfs.umaskmode": "fs.permissions.umask-mode",
    "fs.default.name": "fs.defaultFS",
}


class Address(NamedTuple):
    """Where a server listens."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, default_port: int, name: str) -> Self:
        """Read ``host`` or ``host:port``. Errors call it `name`."""
        try:
            parts = urlsplit(f"//{text}")
            if parts.hostname and parts.netloc == text and re.fullmatch(r"[\w.:\[\]-]+", text):
                parts.hostname.encode("idna")
                return cls(parts.hostname, parts.port or default_port)
        except ValueError:
            pass
        raise InputError(f"{name} must be host or host:port, got {text!r}")


class Configuration:
    """Settings by name. A caller gives Hadoop's default for each that it reads.

    Attributes:
        origin: Where the settings came from, for errors.
    """

    def __init__(self, values: Mapping[str, str], origin: str, folders: Sequence[Path] = ()) -> None:
        self._values, self._folders = dict(values), folders
        self.origin = origin

    @classmethod
    def read(cls, folders: Sequence[Path], files: Sequence[str]) -> Self:
        """Read `files` in order, each from the first folder that has it. A later value wins, unless final."""
        values: dict[str, str] = {}
        final: set[str] = set()
        for file in files:
            path = next((folder / file for folder in folders if os.path.lexists(folder / file)), None)
            for name, value, is_final in _properties_in(path, ()) if path else ():
                if value and name not in final:
                    values[name] = value
                if is_final:
                    final.add(name)
        return cls(values, " and ".join(map(str, folders)), folders)

    def with_defaults(self, defaults: Mapping[str, str]) -> Self:
        """A copy with these values for what is not set. Other settings can refer to them."""
        return type(self)({**defaults, **self._values}, self.origin, self._folders)

    def with_server_file(self, file: str) -> Self:
        """A copy laid over a file that only a server needs. Sites often keep such files from their users."""
        try:
            return self.read(self._folders, [file]).with_defaults(self._values)
        except InputError as error:
            logger.warning("%s, so its settings are taken to be Hadoop's defaults", error)
            return self

    def get(self, name: str, default: str = "") -> str:
        """The trimmed value, with ``${...}`` replaced up to the first that is defined nowhere."""
        value = self._values.get(name, default)
        for _ in range(_MOST_SUBSTITUTIONS + 1):
            match = _VARIABLE.search(value)
            replacement = self._variable(match[1]) if match else None
            if match is None or replacement is None or match[0] in replacement:
                return value.strip()
            value = value[: match.start()] + replacement + value[match.end() :]
        raise InputError(f"{name} in {self.origin} needs more than {_MOST_SUBSTITUTIONS} substitutions")

    def names(self) -> list[str]:
        """Of all that is set."""
        return list(self._values)

    def get_list(self, name: str) -> list[str]:
        """The items of a value that has commas or line breaks between them."""
        return [item.strip() for item in re.split(r"[,\n]", self.get(name)) if item.strip()]

    def get_bool(self, name: str, default: bool = False) -> bool:
        """``true`` or ``false``, in any letter case. As in Hadoop, anything else means the default."""
        return {"true": True, "false": False}.get(self.get(name).lower(), default)

    def get_int(self, name: str, default: int) -> int:
        """A whole number, decimal or hexadecimal."""
        text = self.get(name) or str(default)
        if not (match := _WHOLE_NUMBER.fullmatch(text)):
            raise InputError(f"{name} in {self.origin} must be a whole number, got {text!r}")
        return int(text, 16 if match[1] else 10)

    def get_address(self, name: str, default_port: int) -> Address | None:
        """The address to dial. None if it is unset, or the wildcard on which a server listens."""
        address = self.get_listening_address(name, default_port)
        return None if address and address.host in WILDCARDS else address

    def get_listening_address(self, name: str, default_port: int) -> Address | None:
        """``host``, ``host:port`` or the authority of a URL, which may be a wildcard. None if it is unset."""
        if not (text := self.get(name)):
            return None
        return Address.parse(
            re.sub(r"^\w+://([^/]*).*", r"\1", text), default_port, f"{name} in {self.origin}"
        )

    def _variable(self, name: str) -> str | None:
        if match := _ENVIRONMENT_VARIABLE.fullmatch(name):
            variable, operator, fallback = match.groups()
            value = os.environ.get(variable)
            return fallback if value is None or (operator == ":-" and not value) else value
        if name in ("user.name", "user.home"):
            with suppress(KeyError):  # As in Java, $USER and $HOME play no part.
                account = pwd.getpwuid(os.geteuid())
                return account.pw_name if name == "user.name" else account.pw_dir
        return self._values.get(_RENAMED.get(name, name))


def _properties_in(path: Path, including: tuple[Path, ...]) -> Iterator[tuple[str, str, bool]]:
    if path.resolve() in including:
        raise InputError(f"{path} includes itself")
    try:
        root = ElementTree.parse(path).getroot()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from None
    if not including and _tag(root) != "configuration":
        raise InputError(f"{path} holds <{_tag(root)}>, not <configuration>")
    yield from _properties_under(root, path, (*including, path.resolve()))


def _properties_under(
    element: ElementTree.Element, path: Path, including: tuple[Path, ...]
) -> Iterator[tuple[str, str, bool]]:
    if _tag(element) == "property":
        fields = element.attrib | {_tag(child): child.text or "" for child in element}
        name = fields.get("name", "").strip()
        yield _RENAMED.get(name, name), fields.get("value", ""), fields.get("final") == "true"
        return
    if _tag(element) == "include":
        href = element.get("href", "")
        target = path.parent / re.sub(r"^file:(//)?", "", href)
        if re.match(r"(?!file:)\w+://", href):
            raise InputError(f"{path} includes {href}, but only files can be included")
        if os.path.lexists(target) or not any(_tag(child) == "fallback" for child in element):
            yield from _properties_in(target, including)
            return
    for child in element:
        yield from _properties_under(child, path, including)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]
