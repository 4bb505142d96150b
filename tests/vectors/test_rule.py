"""What a `vectors` rule may say."""

import pytest

from reconciler.errors import UsageError
from reconciler.hosts.model import file


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('collection = "c"', "needs `drop = true`, or a `where` or `id`"),
        ('collection = "{id}", where = {}', "needs `drop = true`, or a `where` or `id`"),
        ('collection = "{id}", where = { kind = "file" }, id = 7', "that names a column"),
        ('collection = "c", drop = true', "`collection` must name a column"),
        ('collection = "{id}", drop = true, id = "{id}"', "takes no `where` or `id`"),
        ('collection = "{id}", drop = true, where = {}', "takes no `where` or `id`"),
        ('collection = "{a}{b}", drop = true, sweep = true', "needs fixed text"),
        ('collection = "c", where = { "" = "{id}" }', "must not be empty"),
        ('collection = "c", where = { a = "{id}", b = "" }', "must not be empty"),
        ('collection = "c", where = { a = "{id}", b = true }', "true and false equal no text"),
        ('collection = "c", where = { a.b = "{id}", "a.b" = "{id}" }', "twice"),
        ('collection = "{id", drop = true', "has no partner"),
        ('colection = "{id}", drop = true', 'did you mean "collection"'),
    ],
)
def test_a_rule_that_could_take_too_much_is_refused(keys, message):
    with pytest.raises(UsageError) as refused:
        file.parse(f'[tables.file]\nvectors = [{{ store = "rag", {keys} }}]')
    assert message in str(refused.value)
