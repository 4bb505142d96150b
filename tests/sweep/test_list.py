"""A bad line of a list is refused with its cause."""

import json

import pytest

from reconciler.errors import UsageError
from reconciler.settings import Settings
from reconciler.stores.stores import parser_for
from reconciler.sweep.orphans import read_list

OBJECT = {"kind": "object", "locator": "/srv/secret.pdf", "modified": None, "size": 1}
ROWS = {"kind": "rows", "table": "public.t", "where": {}, "rows": 1, "objects": [], "modified": None, "rule": "r"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps(OBJECT)[:-9], "it is not valid JSON"),
        ('"/srv/secret.pdf"', "it is not a JSON object"),
        (json.dumps(OBJECT | {"kind": "secret"}), '"kind" must be "object", "rows", "records" or "collection"'),
        ('{"kind": "object", "locator": "/srv/secret.pdf", "size": 1}', '"modified" is missing'),
        (json.dumps(OBJECT | {"size": "1"}), '"size" should be a valid integer'),
        (json.dumps(OBJECT | {"note": "secret"}), '"note" is not a known key'),
        (json.dumps(ROWS), 'none is at the place that "rule" gives'),
    ],
)
def test_a_bad_line_is_refused_with_its_cause_and_without_its_values(tmp_path, line, cause):
    (tmp_path / "list").write_text(f"{json.dumps(OBJECT)}\n{line}\n")
    with pytest.raises(UsageError, match="line 2 of the list") as error:
        list(read_list(tmp_path / "list", parser_for(Settings(local_root="/srv")), {}))
    assert cause in str(error.value) and "secret" not in str(error.value)
