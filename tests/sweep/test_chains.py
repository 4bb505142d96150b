"""A sweep follows an ownerless row down to its objects, and meets each rule once."""

import pytest

from reconciler.sweep import queries
from reconciler.sweep.census import open_census


def chain(length):
    """Each table owns the next in two ways, and the last owns a file and rows of its own."""
    tables, model = [], []
    for n in range(length):
        tables.append(f"CREATE TABLE t{n} (id int PRIMARY KEY, a int, b int, path text)")
        tables += [f"CREATE INDEX ON t{n} ({column})" for column in "ab"]
        targets = [(n + 1, "a"), (n + 1, "b")] if n < length - 1 else [(n, "a")]
        for target, column in targets:
            sweep = "sweep = true" if (n, column) == (0, "a") else ""
            model.append(f'[[tables.t{n}.rows]]\ntable = "t{target}"\nwhere = {{ {column} = "{{id}}" }}\n{sweep}')
    model.append(f'[[tables.t{length - 1}.files]]\nat = "{{path}}"\nstore = "local"')
    return "\n".join(model), ";".join(tables)


@pytest.mark.slow
async def test_a_sweep_does_not_walk_every_path_through_a_chain_of_twelve_tables(application):
    app = application
    await app.install(*chain(12))
    app.put("end.pdf", "other.pdf")
    for n in range(1, 12):
        await app.app.execute(f"INSERT INTO t{n} VALUES (1, 1, 1, 'end.pdf'), (2, NULL, NULL, 'other.pdf')")
    async with open_census(app.load(), 0) as census:
        (rule,) = census.rules.values()
        query = queries.ownerless_rows(census.host, rule, census.host.rule(rule.sweep_id))
        assert query.count("FROM public.t11 ") < 10
        await census.run(lambda *_: None)
        assert [each.orphan.objects for each in census.ownerless(rule)] == [[f"{app.root}/end.pdf"]]
