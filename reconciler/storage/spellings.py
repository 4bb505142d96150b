"""The other ways in which one name is commonly written."""

from unicodedata import normalize


def other_spellings(name: str) -> list[str]:
    """macOS decomposes accents and Hangul where others compose them, and Windows puts backslashes between folders."""
    if name.isascii() and "\\" not in name:
        return []
    forms = (name, normalize("NFC", name), normalize("NFD", name))
    spellings = dict.fromkeys((*forms, *(form.replace("\\", "/") for form in forms)))
    return [spelling for spelling in spellings if spelling != name]
