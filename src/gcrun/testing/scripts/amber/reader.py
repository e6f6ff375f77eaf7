"""Splitting a script into statements, and reading those word by word."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from gcrun.core.errors import GCError, UnsupportedError, did_you_mean
from gcrun.testing.scripts.values import integer

MAX_NAMES = 4096  # of each kind

_T = TypeVar("_T")
_WORD = re.compile(r'"[^"]*"|#.*|[^\s#]+')
_END_OF_TEXT = re.compile(r"(.*\})?\s*END\s*(#.*)?")
_KEYWORD = re.compile(r"(?!NAN$|INF)[A-Z][A-Z_]+")
_UNSUPPORTED = {
    "graphics": re.compile(
        r"SHADER (vertex|fragment|geometry|tessellation_\w+|task|mesh) |PIPELINE graphics "
        r"|CLEAR(_COLOR|_DEPTH|_STENCIL)? |BIND BUFFER \S+ AS (color|depth_stencil|resolve) "
    ),
    "ray tracing": re.compile(
        r"SHADER (ray_generation|any_hit|closest_hit|miss|intersection|callable) "
        r"|PIPELINE raytracing |(BIND )?ACCELERATION_STRUCTURE "
    ),
    "OpenCL C": re.compile(r"SHADER \S+ \S+ OPENCL-C "),
    "Amber's debugger": re.compile(r"DEBUG \S+ "),
}


class Text(NamedTuple):
    """The lines up to an END. `line` is the number of the one before them."""

    line: int
    text: str


class Names(dict[str, _T]):
    """What a script has declared of one kind."""

    def __init__(self, kind: str) -> None:
        self._kind = kind

    def add(self, name: str, value: _T) -> None:
        if name in self:
            raise GCError(f"the {self._kind} {name[:40]!r} is declared twice")
        if len(self) == MAX_NAMES:
            raise GCError(f"a script may declare {MAX_NAMES} {self._kind}s, and no more")
        self[name] = value

    def __missing__(self, name: str) -> _T:
        hint = did_you_mean(name[:40], self)
        raise GCError(f"no {self._kind} {name[:40]!r} is declared above this line.{hint}")


def words_of(row: str) -> list[str]:
    return [word for word in _WORD.findall(row) if word[0] != "#"]


class Reader:
    """A cursor over a script's statements. `line` is where it stands, for messages."""

    def __init__(self, text: str) -> None:
        self.line = 0
        self.text = Text(0, "")  # that the statement encloses
        self._rows = enumerate(text.rstrip().split("\n"), 1)
        self._statements: Iterator[tuple[int, list[str], Text]] = iter(())
        self._words: list[str] = []
        self._at = 0

    def script(self) -> Iterator[str]:
        """Stop at each statement. Splitting comes first, since it finds what is unsupported."""
        self._statements = iter(list(self._split()))
        return self._keywords()

    def block(self) -> Iterator[str]:
        """Stop at each statement between the present one and its END."""
        self._finish()
        line, opener = self.line, self._words[0]
        for keyword in self._keywords():
            if keyword == "END":
                return self._finish()
            yield keyword
        self.line = line
        raise GCError(f"{opener} has no END")

    def _keywords(self) -> Iterator[str]:
        for statement in self._statements:
            self.line, self._words, self.text = statement
            self._at = 1
            yield self._words[0]
            self._finish()

    def _finish(self) -> None:
        if word := self.peek():
            raise GCError(f"{word[:40]!r} is not expected in this {self._words[0][:40]}")

    def peek(self) -> str:
        """The next word of the statement, or nothing."""
        return self._words[self._at] if self._at < len(self._words) else ""

    def word(self, what: str) -> str:
        word = self.peek()
        if not word:
            raise GCError(f"{what} must follow {self._words[-1][:40]!r}")
        self._at += 1
        return word[1:-1] if len(word) > 2 and word[0] == word[-1] == '"' else word

    def accept(self, *choices: str) -> str:
        """The next word if it is one of these, or else nothing."""
        return self.word("") if self.peek() in choices else ""

    def choose(self, *choices: str) -> str:
        return one_of(self.word(" or ".join(choices)), *choices)

    def integer(self, what: str, low: int = 0, high: int = 2**32 - 1) -> int:
        return integer(self.word(what), what, low, high)

    def setting(self, keyword: str, low: int = 0) -> int:
        """A keyword and then an integer."""
        return self.integer(self.choose(keyword), low)

    def until(self, *ends: str) -> list[str]:
        """The words before one of these, or all that are left."""
        start = self._at
        while self.peek() not in ("", *ends):
            self._at += 1
        return self._words[start : self._at]

    def _split(self) -> Iterator[tuple[int, list[str], Text]]:
        for number, row in self._rows:
            self.line, words, text = number, words_of(row), Text(0, "")
            while words and words[-1].endswith("\\"):
                words += filter(None, [words.pop()[:-1]])
                number, row = self._next_row("the script ends in the middle of a continued line")
                words += words_of(row)
            if not words:
                continue
            start = " ".join([*words[:6], ""])
            for what, pattern in _UNSUPPORTED.items():
                if pattern.match(start):
                    raise UnsupportedError(
                        f"{start[:-1][:80]!r} is for {what}, which is not supported"
                    )
            if words[0] in ("BUFFER", "IMAGE") and "DATA" in words[2:]:
                self._add_data(words)
            elif words[0] in ("SHADER", "VIRTUAL_FILE") and "VIRTUAL_FILE" not in words[1:]:
                text = Text(number, self._enclosed(words[0]))
            yield self.line, words, text

    def _next_row(self, otherwise: str) -> tuple[int, str]:
        row = next(self._rows, None)
        if row is None:
            raise GCError(otherwise)
        return row

    def _add_data(self, words: list[str]) -> None:
        more = words
        while "END" not in more:
            more = [word for word in words_of(self._next_row("DATA has no END")[1]) if word != "\\"]
            if more and more[0] != "END" and _KEYWORD.fullmatch(more[0]):
                raise GCError(f"DATA has no END before {more[0][:40]}")
            words += more

    def _enclosed(self, opener: str) -> str:
        rows: list[str] = []
        while True:
            row = self._next_row(f"{opener} has no END")[1]
            if row.partition("#")[0].rstrip().endswith("END") and (
                end := _END_OF_TEXT.fullmatch(row.strip())
            ):
                return "\n".join([*rows, end[1] or ""]) + "\n"
            rows.append(row)


def one_of(word: str, *choices: str) -> str:
    if word not in choices:
        hint = did_you_mean(word[:40], choices) if len(choices) > 1 else ""
        listed = ", ".join(choices[:-1]) + " or " * (len(choices) > 1) + choices[-1]
        raise GCError(f"expected {listed}, not {word[:40]!r}.{hint}")
    return word
