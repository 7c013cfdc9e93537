"""One reader for short text, dagitty and DOT, which differ little beyond their separators."""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple
from urllib.parse import unquote

from liftline.errors import LiftlineError, suggestion
from liftline.graphs import limits
from liftline.text import folded

_COMMENT = r"\#[^\n]*|//[^\n]*|/\*.*?\*/"
_SHARED = (
    rf'(?P<skip>[^\S\n]+|{_COMMENT})|(?P<quoted>"(?:\\.|[^"\\])*")|(?P<end>[;\n])'
    r"|(?P<arrow><-+>|-+>|<-+|--+|[→←↔])"
)
# In short text a name runs up to the next mark, so it may hold spaces. In a block it may not.
_SHORT = re.compile(
    _SHARED + r'|(?P<name>(?:(?!-+>|--|//)[^\n;,:=\[\]{}<>"#→←↔])+)|(?P<mark>.)', re.S
)
_BLOCK = re.compile(
    _SHARED + r"|(?P<name>(?:[\w.%*]|-(?![->]))+|<(?:[^<>]|<[^<>]*>)*>)|(?P<mark>.)", re.S
)
_HEADER = re.compile(
    rf'(?:\s|{_COMMENT})*+(?:strict\s+)?(dag|digraph|graph|pdag|mag|pag)\b\s*("[^"]*"|\w*)\s*(?=\{{)',
    re.S | re.I,
)
_ROLES = {
    **dict.fromkeys(["hidden", "latent", "unobserved"], "hidden"),
    **dict.fromkeys(["treatment", "exposure"], "treatment"),
    "outcome": "outcome",
}
_DIRECTIONS = {"both": "<->", "back": "<-", "none": "--"}
_NO = ("no", "false", "0")


@dataclass
class Declared:
    nodes: list[str] = field(default_factory=list)
    directed: list[tuple[str, str]] = field(default_factory=list)
    bidirected: list[tuple[str, str]] = field(default_factory=list)
    roles: list[tuple[str, str]] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def parse(text: str) -> Declared:
    limits.check_size(len(text), limits.MAX_CHARACTERS, "characters")
    reader = _Reader(text.removeprefix("\ufeff"))
    try:
        reader.statements("")
    except RecursionError:
        raise LiftlineError("The graph's braces are nested too deeply.") from None
    if not reader.declared.nodes:
        raise LiftlineError("The graph is empty. Write edges such as: age -> offer; age -> spend")
    for name in sorted(reader.unquoted_phrases):
        if " " in name and set(folded(name).split()) <= reader.spellings.keys():
            raise LiftlineError(
                f"{name!r} reads as one name, but each of its words is a node too. Put a ; or a "
                "comma between them, or the name in double quotes."
            )
    return reader.declared


class _Reader:
    def __init__(self, text: str) -> None:
        header = _HEADER.match(text)
        self.dialect = header[1].lower() if header else ""
        if self.dialect in ("mag", "pag"):
            raise LiftlineError(f"Edges of a {self.dialect} are not direct causes. Give a dag.")
        self.tokens = self._scan(text, header.end() if header else 0)[::-1]
        self.declared = Declared()
        self.spellings: dict[str, str] = {}
        self.edge_defaults: dict[str, str] = {}
        # Names that might be a mistyped edge, or two names with no separator between them.
        self.unquoted_phrases: set[str] = set()

    def _scan(self, text: str, start: int) -> list[_Token]:
        tokens, line = [], 1 + text.count("\n", 0, start)
        for found in (_BLOCK if self.dialect else _SHORT).finditer(text, start):
            kind, word = str(found.lastgroup), found[0]
            if kind == "quoted":
                tokens.append(_Token("quoted", _unquoted(word), line))
            elif kind != "skip" and not (self.dialect and word == "\n"):
                tokens.append(_Token(word if kind == "mark" else kind, word.strip(), line))
            line += word.count("\n")
        return [*tokens, _Token("", "", line)]

    def _take(self, *kinds: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].kind in kinds else None

    def _error(self, problem: str) -> LiftlineError:
        return LiftlineError(f"Line {self.tokens[-1].line} of the graph: {problem}")

    def _expected(self, what: str) -> LiftlineError:
        found = repr(self.tokens[-1].text) if self.tokens[-1].text else "the end"
        return self._error(
            f"expected {what}, but found {found}. Edges are written a -> b or a <-> b, one a "
            "line, and a name with marks in it goes in double quotes."
        )

    def _word(self) -> str:
        if not (token := self._take("name", "quoted")) or not token.text.strip():
            raise self._expected("a name")
        return token.text

    def _node(self) -> str:
        bare = not self.dialect and self.tokens[-1].kind == "name"
        # dagitty writes a space in a name as %20.
        name = (unquote(self._word()) if self.dialect == "dag" else self._word()).strip()
        if self.dialect:
            while self._take(":"):
                self._word()  # A port says only where an arrow is drawn.
        name = self.spellings.setdefault(folded(name), name)
        self.declared.nodes.append(name)
        if bare and re.search(r"[\s-]", name):
            self.unquoted_phrases.add(name)
        else:
            self.unquoted_phrases.discard(name)
        return name

    def statements(self, closing: str) -> list[str]:
        """Read up to `closing`, and return the nodes named on the way."""
        start, defaults = len(self.declared.nodes), dict(self.edge_defaults)
        while not self._take(closing):
            if not self._take("end", ","):
                self._statement()
                if not self.dialect and self.tokens[-1].kind not in ("end", closing):
                    raise self._expected("an arrow or the end of the line")
        self.edge_defaults = defaults
        return self.declared.nodes[start:]

    def _statement(self) -> None:
        first = self.tokens[-1]
        following = self.tokens[-2].kind if first.kind else ""
        keyword = first.text.lower() if first.kind == "name" else ""
        if self.dialect and following == "=":
            del self.tokens[-2:]
            self._word()
        elif self.dialect not in ("", "dag") and keyword in ("graph", "node", "edge"):
            self.tokens.pop()
            attributes = self._attributes()
            self.edge_defaults |= attributes if keyword == "edge" else {}
        elif not self.dialect and following == ":":
            del self.tokens[-2:]
            self._mark(self._group(), {keyword: ""})
        else:
            self._chain()

    def _group(self) -> list[str]:
        if self.dialect and self.tokens[-1][:2] == ("name", "subgraph"):
            self.tokens.pop()
            self._take("name", "quoted")
        if self._take("{"):
            return self.statements("}")
        names = [self._node()]
        while self._take(",") and self.tokens[-1].kind in ("name", "quoted"):
            names.append(self._node())
        return names

    def _chain(self) -> None:
        groups, arrows, commas = [self._group()], [], []
        while arrow := self._take("arrow"):
            arrows.append(arrow.text)
            braces = self.tokens[-1].kind == "{" or self.tokens[-1].text == "subgraph"
            groups.append(self._group())
            if not braces and len(groups[-1]) > 1 and self.tokens[-1].kind == "arrow":
                commas.append(len(groups) - 1)
        attributes = self._attributes()
        if not arrows:
            self._mark(groups[0], attributes)
            for name in set() if attributes else self.unquoted_phrases.intersection(groups[0]):
                raise self._error(
                    f"{name!r} stands alone. Write an edge with ->, a list with commas, a note "
                    "after #, or a lone name in double quotes."
                )
        elif attributes and not self.dialect:
            raise self._error("mark a node on a line of its own, such as: hidden: mood")
        self._check_commas(groups, commas)
        direction = (self.edge_defaults | attributes).get("dir", "").lower()
        for place, (left, right) in enumerate(pairwise(groups)):
            for pair in product(
                left[1:] if place in commas else left, right[:1] if place + 1 in commas else right
            ):
                self._edge(*pair, _DIRECTIONS.get(direction, arrows[place]))

    def _check_commas(self, groups: list[list[str]], commas: list[int]) -> None:
        """A comma between arrows ends an edge if, read as a list, it would make a cycle."""
        names = [name for group in groups for name in group]
        if commas and (len(set(names)) == len(names) or any(len(groups[at]) > 2 for at in commas)):
            raise self._error(
                "a comma between two arrows is ambiguous. Write a -> b; c -> d for two edges, "
                "or a -> {b, c} -> d for two paths."
            )

    def _edge(self, left: str, right: str, arrow: str) -> None:
        back, forward = arrow[0] in "<←↔", arrow[-1] in ">→↔"
        if not (back or forward):
            raise LiftlineError(
                f"The edge {left} -- {right} has no direction. Write -> or <- for the way the "
                "cause runs, or <-> for a hidden common cause."
            )
        edges = self.declared.bidirected if back and forward else self.declared.directed
        edges.append((left, right) if forward else (right, left))
        limits.check_size(len(edges), limits.MAX_WRITTEN_EDGES, "edges")

    def _attributes(self) -> dict[str, str]:
        attributes = {}
        while self._take("["):
            while not self._take("]"):
                if not self._take(",", "end"):
                    key = self._word().lower()
                    value = self._take("name", "quoted") if self._take("=") else None
                    attributes[key] = value.text if value else ""
        return attributes

    def _mark(self, nodes: list[str], attributes: dict[str, str]) -> None:
        for node, (key, value) in product(nodes, attributes.items()):
            denied = value.lower() in _NO
            if key in _ROLES:
                self.declared.roles += [] if denied else [(node, _ROLES[key])]
            elif key == "observed":
                self.declared.roles += [(node, "hidden")] if denied else []
            elif key == "label" and node.isdigit():
                self.declared.labels[node] = value
            elif key == "selected":
                raise self._error(f"rows selected on {node!r} are not supported.")
            elif not self.dialect:
                raise self._error(f"{key!r} is not a role. {suggestion(key, _ROLES)}")


def quoted(name: str) -> str:
    """The name as a graph's text must spell it."""
    return name if re.fullmatch(r"[\w.]+", name) else json.dumps(name, ensure_ascii=False)


def _unquoted(word: str) -> str:
    try:
        return str(json.loads(word, strict=False))
    except json.JSONDecodeError:  # DOT's labels have escapes of their own, such as \l.
        return word[1:-1]
