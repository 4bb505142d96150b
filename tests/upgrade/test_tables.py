from tests.upgrade import tables


async def test_the_files_of_tables_are_current(library_world, world):
    for path, text in (await tables.files(library_world.dsn, world.dsn)).items():
        assert path.read_text() == text, "run `make tables`"


async def test_a_domain_is_printed_with_the_tables(library_world, world):
    files = await tables.files(library_world.dsn, world.dsn)
    assert "CREATE DOMAIN gone_column AS text;" in files[tables.SQL / "model/tables.sql"]
