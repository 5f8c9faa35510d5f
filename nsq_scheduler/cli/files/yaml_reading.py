"""YAML as JSON text, with none of YAML's guesses.

A bare scalar is a number only if JSON would say so, and then keeps its digits. So `09:00`,
`2027-03-04`, `no` and `007` stay text.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import yaml
from yaml import MappingNode, ScalarEvent, SequenceNode

from .entry import EMPTY_FILE, ODD_SPACE, Entry, Unreadable, odd_space_cause

MAX_ENTRY_BYTES = 1024 * 1024
MAX_NESTING = 100

NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
#: The fields in which JSON takes a number as milliseconds. People who write YAML mean seconds.
DURATIONS = {
    *("schedule.after", "schedule.every", "schedule.jitter", "schedule.grace"),
    *("schedule.max_wait", "action.timeout", "action.retry.delay", "action.retry.max_delay"),
}
#: Fields that are always text, or always a switch, however they look.
_TEXT = {
    *("id", "tags", "notify", "note", "by", "reason"),
    *("action.topic", "action.name", "action.args", "action.text", "action.base64"),
    *("action.headers", "action.env", "action.node.role", "action.limit.key"),
}
_SWITCH = {"paused", "schedule.business_days", "action.node.all"}
#: All that is inside one of these counts as that field.
_WHOLE = {"action.message", "action.headers", "action.env", "ref"}
#: Fields in which `#` may well be meant as text.
_PROSE = {*_WHOLE, "note", "action.text", "action.args", "action.url"}

_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {
    w: str(v).lower() for v in (True, False) for w in (str(v), str(v).lower(), str(v).upper())
}
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_KNOWN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{kind}" for kind in ("str", "map", "seq"))}
_HASH_WORD = re.compile(r"[ \t]+(#\w\S*)")
#: Where it stands for an indent, or for the space after a dash or a key, or trails a value.
_MISPLACED_SPACE = re.compile(rf"(?:^|^-|^[\w.-]+:)({ODD_SPACE})|({ODD_SPACE})$")

_quote = msgspec.json.encode

#: A scalar's event serves as its node.
Node = Any


def read_yaml(text: bytes) -> Iterator[Entry | Unreadable]:
    """Each document is a command, a list of them, or a mapping with only `timers`."""
    writer = _JsonWriter(text)
    try:
        for node in _Composer(text).entries():
            try:
                yield Entry(_line(node), writer.json(node))
            except Unreadable as fault:
                yield fault
    except yaml.MarkedYAMLError as error:
        raise _syntax_fault(text, error) from None
    except yaml.reader.ReaderError as error:
        raise Unreadable(text.count(b"\n", 0, error.position) + 1, error.reason) from None


class _Composer:
    """Makes nodes an entry at a time. PyYAML's holds them all, and recurses on the C stack."""

    def __init__(self, text: bytes) -> None:
        self._parser: Any = yaml.CSafeLoader(text)
        self._anchors: dict[str, Node] = {}

    def entries(self) -> Iterator[Node]:
        empty = True
        while event := self._parser.get_event():
            if isinstance(event, yaml.SequenceStartEvent):
                yield from self._children(0)
            elif isinstance(event, yaml.NodeEvent):
                top = self._node(event, 0)
                if _is_null(top):
                    continue
                if isinstance(top, MappingNode) and (members := _members(top)).keys() == {"timers"}:
                    top = members["timers"]
                yield from top.value if isinstance(top, SequenceNode) else [top]
            else:
                continue
            empty = False
        if empty:
            raise Unreadable(1, EMPTY_FILE)

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := self._parser.get_event(), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _node(self, event: Any, depth: int) -> Node:
        if type(event) is yaml.AliasEvent:
            if event.anchor not in self._anchors:
                hint = "put text that begins with * in quotes"
                raise Unreadable(_line(event), f"no anchor &{event.anchor} comes before; {hint}")
            return self._anchors[event.anchor]
        if event.tag not in _KNOWN_TAGS:
            raise Unreadable(_line(event), f"the tag {event.tag} has no meaning here")
        node = event
        if type(event) is ScalarEvent:
            if not event.value.isascii() and _is_bare(event):
                _refuse_misplaced_space(event)
        else:
            if depth > MAX_NESTING:
                raise Unreadable(_line(event), "nested too deeply")
            kind = MappingNode if type(event) is yaml.MappingStartEvent else SequenceNode
            node = kind("", list(self._children(depth)), event.start_mark, None, event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node


class _JsonWriter:
    def __init__(self, text: bytes) -> None:
        #: By number from 0, the lines that may lose part of a value to a comment.
        self._hashed = {
            number: line.decode()
            for number, line in enumerate(text.splitlines() if b" #" in text else ())
            if b" #" in line
        }

    def json(self, node: Node) -> bytes:
        out = bytearray()
        self._write(node, out, "", 0)
        return bytes(out)

    def _write(self, node: Node, out: bytearray, field: str, depth: int) -> None:
        """`field` is the dotted path of the node in the command."""
        if len(out) > MAX_ENTRY_BYTES or depth > MAX_NESTING:  # Aliases multiply both.
            raise Unreadable(_line(node), "a command may be 1 MiB, and 100 levels deep, at most")
        if type(node) is ScalarEvent:
            if self._hashed and field in _PROSE:
                self._refuse_if_cut_short(node)
            out += _scalar(node, field)
        elif type(node) is SequenceNode:
            out += b"["
            for place, item in enumerate(node.value):
                out += b"," if place else b""
                self._write(item, out, field, depth + 1)
            out += b"]"
        else:
            out += b"{"
            for place, (key, value) in enumerate(_members(node).items()):
                out += b"%b%b:" % (b"," if place else b"", _quote(key))
                inner = field if field in _WHOLE else f"{field}.{key}" if field else key
                self._write(value, out, inner, depth + 1)
            out += b"}"

    def _refuse_if_cut_short(self, node: Node) -> None:
        end = node.end_mark
        if _is_bare(node) and (
            word := _HASH_WORD.match(self._hashed.get(end.line, ""), end.column)
        ):
            hint = "put the text in quotes, or a space after the #"
            raise Unreadable(end.line + 1, f"YAML drops {word[1][:40]!r} as a comment; {hint}")


def _refuse_misplaced_space(scalar: Node) -> None:
    if found := _MISPLACED_SPACE.search(scalar.value):
        cause = odd_space_cause(found[1] or found[2])
        raise Unreadable(_line(scalar), f"{cause}, or put the text in quotes")


def _scalar(node: Node, field: str) -> bytes:
    word: str = node.value
    if not _is_bare(node):
        return _quote(word)
    if word in _NULLS:
        return b"null"
    if field in _TEXT:
        return _quote(word)
    if field in _SWITCH:
        word = _SWITCHES.get(word.lower(), word)
    if not NUMBER.fullmatch(word):
        return _BOOLEANS[word].encode() if word in _BOOLEANS else _quote(word)
    if field in DURATIONS and word != "0":
        raise Unreadable(_line(node), f"{field}: {word} has no unit; write {word}s, or {word}ms")
    return word.encode()


def _members(node: Node, depth: int = 0) -> dict[str, Node]:
    """A mapping's members, with those that `<<` merges in."""
    if type(node) is not MappingNode or depth > 5:
        raise Unreadable(_line(node), "<< takes mappings, merged at most 5 deep")
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, value in zip(node.value[::2], node.value[1::2], strict=True):
        if type(key) is not ScalarEvent:
            raise Unreadable(_line(key), "a key should be text; put a {{template}} in quotes")
        if key.value == "<<" and _is_bare(key):
            for source in value.value if type(value) is SequenceNode else [value]:
                merged |= {k: v for k, v in _members(source, depth + 1).items() if k not in merged}
        elif node.flow_style and value.value == "" and _is_bare(value):
            hint = "between { and } a comma ends a value, so put one that has commas in quotes"
            raise Unreadable(_line(key), f"{key.value[:80]!r} has no value; {hint}")
        elif key.value in own:
            raise Unreadable(_line(key), f"{key.value[:80]!r} is given twice; is a `-` missing?")
        else:
            own[key.value] = value
    return merged | own if merged else own


def _is_bare(scalar: Node) -> bool:
    return not (scalar.style or scalar.tag)


def _is_null(node: Node) -> bool:
    return type(node) is ScalarEvent and _is_bare(node) and node.value in _NULLS


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _syntax_fault(text: bytes, error: yaml.MarkedYAMLError) -> Unreadable:
    index = error.problem_mark.line if error.problem_mark else 0
    lines = text.splitlines()
    # YAML notices such a space only at the next key, which is often on the next line.
    for near in range(max(index - 1, 0), min(index + 1, len(lines))):
        if space := re.search(rf"(?:^ *-?|:)({ODD_SPACE})", lines[near].decode()):
            return Unreadable(near + 1, f"not valid YAML: {odd_space_cause(space[1])}")
    line = b"".join(lines[index : index + 1])
    hint = ""
    if re.search(rb"cron: +[*@]", line):
        hint = "; put a cron expression in quotes"
    elif re.match(rb" *\t", line):
        hint = "; indent with spaces, not tabs"
    elif b"${" in line:
        hint = "; put a value with ${NAME} in quotes"
    return Unreadable(index + 1, f"not valid YAML: {error.problem}{hint}")
