"""The search of a sorted listing for a name in another letter case."""

from collections.abc import Awaitable, Callable

# It reads at most so many pages, of so many names.
_PAGES = 50
_PAGE = 20

# Given a prefix, a page's size and the text after which it starts: the page's names, and whether there are more.
ListAfter = Callable[[str, int, str], Awaitable[tuple[list[str], bool]]]


async def in_another_case(list_after: ListAfter, prefix: str, key: str) -> str | None:
    """A key that differs from this one only in letter case, after the store's prefix.

    Keys are listed in order, so each page starts where the next such key could stand, and skips all between.
    """
    letters = [[each] for each in prefix] + [_cases(each) for each in key.removeprefix(prefix)]
    fixed = next((n for n, cases in enumerate(letters) if len(cases) > 1), None)
    if fixed is None:
        return None
    last = ""
    for _ in range(_PAGES):
        if (wanted := _first_after(letters, last)) is None:
            break
        names, more = await list_after(key[:fixed], _PAGE, max(last, wanted[:-1]))
        for last in names:
            if last != key and last.lower() == key.lower():
                return last
        if not names or not more:
            break
    return None


def _cases(character: str) -> list[str]:
    return sorted(each for each in {character, character.lower(), character.upper()} if len(each) == 1)


def _first_after(letters: list[list[str]], text: str) -> str | None:
    """The first text after this one that has, in each place, one of the letters given for it."""
    common = 0
    while common < min(len(text), len(letters) - 1) and text[common] in letters[common]:
        common += 1
    for place in range(common, -1, -1):
        for letter in letters[place]:
            if letter > text[place : place + 1]:
                return text[:place] + letter + "".join(cases[0] for cases in letters[place + 1 :])
    return None
