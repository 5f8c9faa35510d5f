"""YAML as JSON text, with none of YAML's guesses.

A bare scalar is a number only if JSON would say so, and then keeps its digits. So `09:00`,
`2027-03-04`, `no` and `007` stay text.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from .entries import Entry, Unreadable

MAX_ENTRY = 1024 * 1024
MAX_NESTING = 100

_BARE = "bare"
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    w: str(v).lower() for v in (True, False) for w in (str(v), str(v).lower(), str(v).upper())
}
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
#: Fields of a command that are always text, or always a switch, however they look.
_TEXT = {"id", "tags", "notify", "topic", "name", "args", "headers", "text", "base64", "role"}
_SWITCH = {"paused", "business_days", "all"}

_quote = msgspec.json.encode


class _Loader(yaml.CSafeLoader):
    def resolve(self, kind: type[Node], value: Any, implicit: Any) -> str:
        return _BARE if kind is ScalarNode and implicit[0] else "tag:yaml.org,2002:str"


def read_yaml(text: bytes) -> Iterator[Entry]:
    """Each document is a command, a list of them, or a mapping with only `timers`."""
    try:
        _check_nesting(text)
        documents = [node for node in yaml.compose_all(text, _Loader) if not _is_null(node)]
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(text, error) from None
    except yaml.reader.ReaderError as error:
        raise Unreadable(text.count(b"\n", 0, error.position) + 1, error.reason) from None
    if not documents:
        raise Unreadable(1, "the file is empty; write [] if that is meant")
    for top in documents:
        if isinstance(top, MappingNode) and (members := _members(top)).keys() == {"timers"}:
            top = members["timers"]
        for node in top.value if isinstance(top, SequenceNode) else [top]:
            out = bytearray()
            _write(node, out, "", 0)
            yield Entry(_line(node), bytes(out))


def _check_nesting(text: bytes) -> None:
    """libyaml's composer recurses on the C stack."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > 2 * MAX_NESTING:
            raise Unreadable(_line(event), "nested too deeply")


def _write(node: Node, out: bytearray, field: str, depth: int) -> None:
    """`field` is the command's field that the node is in. Inside a payload it stays `message`."""
    if len(out) > MAX_ENTRY or depth > MAX_NESTING:  # An alias can repeat or contain itself.
        raise Unreadable(_line(node), "a command may be 1 MiB, and 100 levels deep, at most")
    if node.tag not in (_BARE, *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "map", "seq"))):
        raise Unreadable(_line(node), f"the tag {node.tag} has no meaning here")
    if isinstance(node, ScalarNode):
        out += _scalar(node, field)
    elif isinstance(node, SequenceNode):
        out += b"["
        for place, item in enumerate(node.value):
            out += b"," if place else b""
            _write(item, out, field, depth + 1)
        out += b"]"
    else:
        out += b"{"
        for place, (key, value) in enumerate(_members(node).items()):
            out += b"%b%b:" % (b"," if place else b"", _quote(key))
            _write(value, out, field if field in ("message", "ref", "headers") else key, depth + 1)
        out += b"}"


def _scalar(node: ScalarNode, field: str) -> bytes:
    word: str = node.value
    if _is_null(node):
        return b"null"
    if node.tag != _BARE or field in _TEXT:
        return _quote(word)
    if field in _SWITCH:
        word = _SWITCHES.get(word.lower(), word)
    if word in _BOOLEANS or _NUMBER.fullmatch(word):
        return _BOOLEANS.get(word, word).encode()
    return _quote(word)


def _members(node: Node, depth: int = 0) -> dict[str, Node]:
    """A mapping's members, with those that `<<` merges in."""
    if not isinstance(node, MappingNode) or depth > 5:
        raise Unreadable(_line(node), "<< takes mappings, merged at most 5 deep")
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, value in node.value:
        if not isinstance(key, ScalarNode):
            raise Unreadable(_line(key), "a key should be text; put a {{template}} in quotes")
        if key.tag == _BARE and key.value == "<<":
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                merged |= {k: v for k, v in _members(source, depth + 1).items() if k not in merged}
        elif key.value in own:
            raise Unreadable(_line(key), f"{key.value[:80]!r} is given twice; is a `-` missing?")
        else:
            own[key.value] = value
    return merged | own


def _is_null(node: Node) -> bool:
    return node.tag == _BARE and node.value in _NULLS


def _line(found: Node | yaml.Event) -> int:
    return found.start_mark.line + 1 if found.start_mark else 1


def _syntax_fault(text: bytes, error: yaml.MarkedYAMLError) -> Unreadable:
    index = error.problem_mark.line if error.problem_mark else 0
    line = b"".join(text.splitlines()[index : index + 1])
    hint = ""
    if re.search(rb"cron: +[*@]", line):
        hint = "; put a cron expression in quotes"
    elif re.match(rb" *\t", line):
        hint = "; indent with spaces, not tabs"
    return Unreadable(index + 1, f"not valid YAML: {error.problem}{hint}")
