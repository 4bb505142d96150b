import pytest

from reconciler.bisection import bisect


async def search(count, bad, **options):
    """Returns the culprits, the items of the tries that passed, and the number of tries."""
    passed, tries = [], []

    async def attempt(piece):
        tries.append(piece)
        # The failure is the item itself, so item 0 shows that a false value is a failure too.
        failure = next((item for item in piece if item in bad), None)
        passed.extend(piece if failure is None else ())
        return failure

    return await bisect(range(count), attempt, **options), passed, len(tries)


@pytest.mark.parametrize(
    ("count", "bad", "most_tries"),
    [(0, [], 0), (512, [], 1), (1, [0], 1), (512, [300], 25), (513, [0, 512], 49), (64, range(64), 73)],
)
async def test_the_culprits_are_found_and_every_other_item_passes_once_and_in_order(count, bad, most_tries):
    culprits, passed, tries = await search(count, bad)
    assert culprits == {item: item for item in bad}
    assert passed == [item for item in range(count) if item not in bad]
    assert tries <= most_tries


@pytest.mark.parametrize(("bad", "culprits", "passed"), [([0, 63], {0: 0}, []), ([63], {}, list(range(8)))])
async def test_a_search_that_gives_up_has_decided_its_first_piece_and_blames_no_untried_item(bad, culprits, passed):
    assert (await search(64, bad, give_up=lambda: True))[:2] == (culprits, passed)


async def test_items_that_fail_only_together_are_not_blamed():
    async def attempt(piece):
        return "too many" if len(piece) > 1 else None

    assert await bisect(range(20), attempt) == {}
