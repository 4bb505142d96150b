"""The other ways in which one name is commonly written."""

import re
from unicodedata import normalize
from urllib.parse import unquote

from reconciler.stores.endings import WHITE_SPACE

# What an encoder writes for a space or for text outside ASCII. None would escape a letter, as in `50%41.pdf`.
_ENCODED = re.compile(r"%20|%[C-Fc-f][0-9A-Fa-f]%[89ABab][0-9A-Fa-f]|\+")
_SEPARATORS = re.compile(r"[\\/]+")
_HEXADECIMAL = re.compile("[0-9A-Fa-f-]+")


def other_spellings(name: str) -> list[str]:
    """macOS decomposes accents and Hangul, Windows puts backslashes between folders, and URLs are copied encoded."""
    encoded = _ENCODED.search(name)
    if name.isascii() and "\\" not in name and not encoded:
        return []
    texts = (name, unquote(name), unquote(name.replace("+", " "))) if encoded else (name,)
    forms = [form for text in texts for form in _unicode_forms(text)]
    spellings = dict.fromkeys((*forms, *(_SEPARATORS.sub("/", form) for form in forms if "\\" in form)))
    return [spelling for spelling in spellings if spelling != name and "\0" not in spelling]


def _unicode_forms(text: str) -> list[str]:
    """The application chooses the folders and a user's machine the name, so the two may differ in form."""
    folders, slash, name = text.rpartition("/")
    names = [folders + slash + normalize("NFC", name), folders + slash + normalize("NFD", name)]
    return [text, normalize("NFC", text), normalize("NFD", text), *names]


def undecorated(name: str) -> list[str]:
    """What the name is without white space around it, a fragment or a query, if it has any, in every spelling."""
    cuts = [cut(mark)[0] for mark in "#?" if mark in name for cut in (name.partition, name.rpartition)]
    bare = [text for each in (name, *cuts) if (text := each.strip(WHITE_SPACE)) and text != name]
    return list(dict.fromkeys(spelling for text in bare for spelling in (text, *other_spellings(text))))


def usual_cases(name: str) -> set[str]:
    """The letter cases that programs give a file's name."""
    stem, dot, extension = name.rpartition(".")
    return {name.lower(), name.upper(), stem + dot + extension.lower(), stem + dot + extension.upper()} - {name}


def mistaken_prefixes(prefix: str) -> set[str]:
    """What was meant if a value, which may stand anywhere in the prefix, is decorated or has another letter case."""
    names, ending = prefix[:-1].split("/"), prefix[-1]
    meant = [[name.strip(WHITE_SPACE) for name in names], *(bare.split("/") for bare in undecorated(prefix[:-1]))]
    for place, name in enumerate(names):
        # Each spelling costs a listing, and programs write little but hexadecimal ids in upper case.
        cases = (name.lower(), name.upper()) if _HEXADECIMAL.fullmatch(name) else (name.lower(),)
        meant += ([*names[:place], each, *names[place + 1 :]] for each in cases)
    return {"/".join(each) + ending for each in meant if {"", ".", ".."}.isdisjoint(each)} - {prefix}
