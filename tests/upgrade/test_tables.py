from tests.upgrade import tables


async def test_the_files_of_tables_are_current(library_world, world):
    for path, text in (await tables.files(library_world.dsn, world.dsn)).items():
        assert path.read_text() == text, "run `make tables`"
