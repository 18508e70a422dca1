"""Spark's settings as users keep them: in spark-defaults.conf, PYSPARK_SUBMIT_ARGS, a dict or a SparkConf."""

import io
import logging
import math
import os
import re
import shlex
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

import javaproperties
from pyspark import SparkConf

from raddle.base.arguments import as_path, read_settings_file
from raddle.base.errors import InputError
from raddle.base.units import parse_duration, parse_memory
from raddle.inputs.spark_options import SETTINGS, Options, split_options
from raddle.spark.internals import conf_folder

logger = logging.getLogger("raddle")

ConfSource = Mapping[str, object] | SparkConf | str | os.PathLike[str]

_NAME = re.compile(r"""spark\.[^\s,;|"']+""")
_MEANT_AS_SETTING = re.compile(r"(?i)(\W*|--conf\s+|set\s+|export\s+)spark\.\w")


def site_settings() -> dict[str, str]:
    """What every session here inherits: spark-defaults.conf, and over it PYSPARK_SUBMIT_ARGS."""
    try:
        words = shlex.split(os.environ.get("PYSPARK_SUBMIT_ARGS", ""))
    except ValueError as error:
        raise InputError(f"PYSPARK_SUBMIT_ARGS cannot be split into words: {str(error).lower()}") from None
    try:
        options, rest = split_options([word for word in words if word != "pyspark-shell"])
        if rest:
            raise InputError(f"raddle does not support {rest[0]!r:.80}")
        given = _set_by(options)
    except InputError as error:
        raise InputError(f"PYSPARK_SUBMIT_ARGS: {error}") from None
    return _defaults(options) | given


def settings_of(options: Options) -> dict[str, str]:
    """The settings that spark-submit would have with these options."""
    return _defaults(options) | _set_by(options)


def _defaults(options: Options) -> dict[str, str]:
    last, path = dict(options), conf_folder() / "spark-defaults.conf"
    own = last.get("--properties-file")
    sites = read_file(path) if (own is None or "--load-spark-defaults" in last) and path.exists() else {}
    return sites if own is None else sites | read_file(as_path(own, "Spark's settings"))


def _set_by(options: Options) -> dict[str, str]:
    confs = {}
    for option, value in options:
        if option in ("--conf", "-c"):
            name, equals, setting = value.partition("=")
            if not equals:
                raise InputError(f"{option} takes spark.NAME=VALUE")
            if not _NAME.fullmatch(name):
                raise InputError(f"{option} takes spark.NAME=VALUE, and Spark would skip {name!r:.80}")
            confs[name] = setting
    return confs | {SETTINGS[option]: value for option, value in options if option in SETTINGS}


def given_settings(source: ConfSource | None) -> dict[str, str]:
    """The settings of a session's `conf`, as text."""
    if isinstance(source, str | os.PathLike):
        return read_file(as_path(source, "Spark's settings"))
    if not isinstance(source, Mapping | SparkConf | None):
        raise InputError(
            f"conf must be a dict, a SparkConf or the path of a file; got {type(source).__name__}"
        )
    values = {}
    for name, value in source.getAll() if isinstance(source, SparkConf) else (source or {}).items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"conf: Spark's settings have names like spark.executor.memory, got {name!r:.80}"
            )
        if not isinstance(value, str | int | float | os.PathLike):
            raise InputError(f"conf: {name} must be text, a number or a boolean; got {type(value).__name__}")
        values[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return values


def read_file(path: Path) -> dict[str, str]:
    """Read a file in the format of spark-defaults.conf. As in Spark, other programs' settings are skipped."""
    try:
        text = io.TextIOWrapper(io.BytesIO(read_settings_file(path)), "utf-8-sig").read()
        entries = list(javaproperties.parse(text))
    except OSError as error:
        raise InputError(f"{path}: cannot read this file: {error.strerror}") from error
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except javaproperties.InvalidUEscapeError as error:
        raise InputError(f"{path}: {error}; write a backslash as two") from None
    if "\0" in text:
        raise InputError(f"{path}: this holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")

    values, line = {}, 1
    for entry in entries:
        if isinstance(entry, javaproperties.KeyValue):
            # The value is left out of messages, since it may be a password.
            name = re.split(r"(?<=\w)[\s,;|]", entry.key)[0]
            if _NAME.fullmatch(entry.key):
                values[entry.key] = entry.value.strip()
            elif _MEANT_AS_SETTING.match(entry.source):
                raise InputError(
                    f"{path}, line {line}: Spark would skip {name!r:.80}. Write a name that begins with "
                    "'spark.', then a space or '=', then the value, with no quotes"
                )
            else:
                logger.warning("%s, line %d: skipped, since it is no setting of Spark's", path, line)
        line += entry.source.count("\n")
    return values


class Conf:
    """Reads values as Spark does. Each method takes a setting's names, current one first.

    It gives None if none of them is set, and its errors name the setting.

    Attributes:
        asked: Every name that has been looked up, set or not.
    """

    def __init__(self, values: Mapping[str, str], site: Mapping[str, str] | None = None) -> None:
        self.values, self._site = values, site or {}
        self.asked: set[str] = set()
        self._by_lower_case = {name.lower(): name for name in values}

    def reject(self, reasons: Mapping[str, str]) -> None:
        """Refuse settings that can have no effect. Those that the site made are only warned of."""
        own = [name for name in reasons if self._site.get(name) != self.values[name]]
        if own:
            listed = "; ".join(f"{name} ({reasons[name]})" for name in own)
            raise InputError(f"conf has settings that would have no effect, so remove them: {listed}")
        if reasons:
            listed = "; ".join(f"{name} ({why})" for name, why in reasons.items())
            logger.warning("these of the site's Spark settings have no effect: %s", listed)

    def prefixed(self, prefix: str) -> dict[str, str]:
        """The settings whose names begin with `prefix`, by the rest of their names."""
        for name in self.values:
            if name.lower().startswith(prefix.lower()):
                self.find(prefix + name[len(prefix) :])
        return {
            name.removeprefix(prefix): value for name, value in self.values.items() if name.startswith(prefix)
        }

    def find(self, *names: str) -> str | None:
        """The first of `names` that has a value."""
        self.asked.update(names)
        for name in names:
            if self.values.get(name, "").strip():
                return name
            if (written := self._by_lower_case.get(name.lower(), name)) != name and name not in self.values:
                raise InputError(f"Spark would ignore {written}, because letter case counts: write {name}")
        return None

    def text(self, *names: str) -> str | None:
        """The value, without the space around it."""
        name = self.find(*names)
        return name and self.values[name].strip()

    def items(self, *names: str) -> list[str]:
        """The parts of a value with commas."""
        return [part.strip() for part in (self.text(*names) or "").split(",") if part.strip()]

    def flag(self, *names: str) -> bool | None:
        """``true`` or ``false``."""
        text = self.text(*names)
        if text is not None and text.lower() not in ("true", "false"):
            raise self._error(names, "true or false")
        return None if text is None else text.lower() == "true"

    def count(self, *names: str, least: int = 0) -> int | None:
        """A whole number."""
        text = self.text(*names)
        if text is not None and not (re.fullmatch(r"\+?[0-9]{1,10}", text) and least <= int(text) < 2**31):
            raise self._error(names, f"a whole number, {least} or more")
        return None if text is None else int(text)

    def ratio(self, *names: str) -> float | None:
        """A number that is not negative."""
        if (text := self.text(*names)) is None:
            return None
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self._error(names, "a number such as 0.8")
        return value

    def mebibytes(self, *names: str, unit: str = "m") -> int | None:
        """A size. A bare number is in `unit`."""
        name = self.find(*names)
        return None if name is None else parse_memory(self._with_unit(name, unit), name)

    def time(self, *names: str) -> timedelta | None:
        """A time. A bare number is in milliseconds."""
        name = self.find(*names)
        return None if name is None else parse_duration(self._with_unit(name, "ms"), name)

    def _with_unit(self, name: str, unit: str) -> str:
        text = self.values[name].strip()
        return text + unit if text.isdigit() else text

    def _error(self, names: tuple[str, ...], wanted: str) -> InputError:
        return InputError(f"{self.find(*names)} must be {wanted}; got {self.text(*names)!r:.80}")
