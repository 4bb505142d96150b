from dataclasses import replace

from mutations.mutation import find_stale, load


def test_every_mutation_still_finds_its_text_and_its_test():
    assert find_stale(load()) == []


def test_a_mutation_that_no_longer_fits_is_reported():
    changes = [{"text": "no such text"}, {"text": " "}, {"file": "moved.py"}, {"test": "test_renamed"}]
    assert len(find_stale([replace(load()[0], **change) for change in changes])) == len(changes)
