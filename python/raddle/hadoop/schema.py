"""Protobuf classes from a few lines of text, so that nothing is generated at build time."""

import enum
import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any
"""An instance of a schema's class. Its repr shows every field, so keep those with secrets out of logs."""

_Field = descriptor_pb2.FieldDescriptorProto
_FIELD = re.compile(r"(\d+) (\w+) (\[\])?(\w+)(?:=\"?(.+?)\"?)?")
_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in _Field.Type.items()}


class Schema:
    """The messages and enums of one protocol, as attributes.

    They have Hadoop's names less ``Proto``, and only the fields that we use::

        enum Colour: RED=1, GREEN=2
        Shape: 1 name string, 2 colour Colour, 3 corners []Point,
            4 id int64=-1

    Enum fields are plain integers, so that a value from a later Hadoop is not read as the default.
    """

    def __init__(self, package: str, text: str, *imports: "Schema") -> None:
        entries = [entry.partition(":") for entry in re.split(r"\n(?=\S)", text.strip())]
        parts = {
            head: [part.strip() for part in body.split(",") if part.strip()] for head, _, body in entries
        }
        self.enums: dict[str, Any] = {}
        for head in [head for head in parts if head.startswith("enum ")]:
            name, members = head.removeprefix("enum "), [part.split("=") for part in parts.pop(head)]
            self.enums[name] = enum.IntEnum(name, {member: int(value) for member, value in members})

        file = descriptor_pb2.FileDescriptorProto(name=package, package=package)
        file.dependency.extend(schema._package for schema in imports)
        homes = {name: schema._package for schema in imports for name in schema.messages}
        for name, fields in parts.items():
            file.message_type.add(name=name, field=[self._field(field, homes) for field in fields])
        self._package: str = package
        self._pool: descriptor_pool.DescriptorPool = (
            imports[0]._pool if imports else descriptor_pool.DescriptorPool()
        )
        self._pool.Add(file)
        self.messages: dict[str, Any] = {
            name: message_factory.GetMessageClass(self._pool.FindMessageTypeByName(f"{package}.{name}"))
            for name in parts
        }

    def __getattr__(self, name: str) -> Any:
        if found := self.messages.get(name) or self.enums.get(name):
            return found
        raise AttributeError(name)

    def _field(self, text: str, homes: dict[str, str]) -> _Field:
        match = _FIELD.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not 'number name type'")
        number, name, repeated, kind, default = match.groups()
        label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
        field = _Field(name=name, number=int(number), label=label, default_value=default)
        if kind in _SCALARS or kind in self.enums:
            field.type = _SCALARS.get(kind, _Field.TYPE_INT32)
        else:
            field.type = _Field.TYPE_MESSAGE
            field.type_name = f".{homes[kind]}.{kind}" if kind in homes else kind
        return field


def response_type(request: Message) -> Any:
    """The class of the answer to `request`. Hadoop names that of an XRequest XResponse."""
    name = request.DESCRIPTOR.name.replace("Request", "Response")
    return message_factory.GetMessageClass(request.DESCRIPTOR.file.message_types_by_name[name])
