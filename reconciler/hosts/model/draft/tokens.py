"""The pieces of an object's name, and which of them may be printed."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.values import words

# Stands for a part of a name that is not printed.
HIDDEN = "*"

# A number directly after a word is a piece of its own, as in `user12`.
TOKEN = re.compile(r"[^\W\d_]+(?=[0-9]+(?![^\W_]))|[^\W_]+")
_SPAN = 10
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,6}$")
_SIZE = re.compile(r"[0-9]{1,4}x[0-9]{1,4}")
_STORAGE_WORDS = """
    archive artifact asset attachment audio avatar blob cache content data doc document export file image img large
    local media medium model original photo picture preview private public remote rendition small static storage system
    thumb thumbnail tmp upload user variant video
    chunk collection embedding index knowledge langchain node vector"""


def essence(text: str) -> str:
    """What is left of a value however it is padded, grouped or punctuated."""
    return "".join(TOKEN.findall(text)).lstrip("0")


def spans(name: str) -> Iterator[tuple[str, int, int]]:
    """The essence of each run of neighbouring pieces, with its start and end."""
    pieces = [(piece[0], *piece.span()) for piece in TOKEN.finditer(name)]
    for first, (_, start, _) in enumerate(pieces):
        joined = ""
        for text, _, end in pieces[first : first + _SPAN]:
            if joined := (joined + text).lstrip("0"):
                yield joined, start, end


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit()


def is_generated(text: str) -> bool:
    """Whether it holds a UUID, a hash or the like, which turns up in no name by chance."""
    for piece in re.findall(r"[0-9A-Za-z]{10,}", text):
        changes = len(re.findall(r"[0-9]+|[a-z]+|[A-Z]+", piece))
        if len(piece) >= 20 or changes >= 4 or re.fullmatch(r"[0-9a-fA-F]{12,}", piece):
            return True
    return False


@lru_cache(maxsize=10_000)
def singulars(name: str) -> tuple[str, ...]:
    """Its words, cut so that a singular and its plural are equal."""
    return tuple(re.sub(r"(ies|e?s|[ey])$", "", word) for word in words(name))


class Vocabulary:
    """Tells the words of an application's layout from its users' data."""

    def __init__(self, relations: Iterable[Relation]) -> None:
        names = (name for each in relations for name in (each.name, *each.columns))
        self._known = {word for name in (_STORAGE_WORDS, *names) for word in singulars(name)}
        self._values: set[str] = set()
        self.outline = cache(self._outline)

    def add_values(self, values: Iterable[str]) -> None:
        for value in set(values):
            if len(value) <= 200 and not is_number(value):
                self._values.add(essence(value).lower())
                # Users choose the names of their files, so each word of one counts as a value.
                if _EXTENSION.search(name := value.rpartition("/")[2]):
                    self._values.update(map(str.lower, TOKEN.findall(name)))

    def knows(self, text: str) -> bool:
        """Whether each word, apart from an extension, is in the schema's names or is usual for storage."""
        return self._known.issuperset(singulars(_EXTENSION.sub("", text)))

    def has_value(self, text: str) -> bool:
        """Whether some part of it is a sampled value."""
        return bool(self._positions_of_values(text))

    def _positions_of_values(self, text: str) -> set[int]:
        return {
            position
            for key, start, end in spans(text)
            if key.lower() in self._values and not self._known.issuperset(singulars(text[start:end]))
            for position in range(start, end)
        }

    def censored(self, text: str) -> str:
        """Fixed text, without whatever is a sampled value, a number or a generated name."""
        extension = found[0] if (found := _EXTENSION.search(text)) else ""
        rest = text.removesuffix(extension)
        hidden = self._positions_of_values(rest)

        def shown(piece: re.Match[str]) -> str:
            varies = is_number(piece[0]) or (is_generated(piece[0]) and not _SIZE.fullmatch(piece[0]))
            return HIDDEN if varies or piece.start() in hidden else piece[0]

        return _merged(TOKEN.sub(shown, rest)) + extension

    def _outline(self, name: str) -> str:
        """The name with only the known words left, and N for each number."""
        extension = found[0].lower() if (found := _EXTENSION.search(name)) and len(found[0]) <= 5 else ""

        def shown(piece: re.Match[str]) -> str:
            if is_number(piece[0]):
                return "N"
            return piece[0] if len(piece[0]) > 2 and piece[0].isalpha() and self.knows(piece[0]) else HIDDEN

        return _merged(TOKEN.sub(shown, name[: len(name) - len(extension)])) + extension


def _merged(text: str) -> str:
    return re.sub(r"(?:N[-_. ]?)*\*(?:[-_. ]?[*N](?![^\W_]))*", HIDDEN, text)
