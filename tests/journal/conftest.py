import pytest


@pytest.fixture
def journal(world, tmp_path):
    (folder := tmp_path / "journal").mkdir()
    world.settings["journal"] = str(folder)
    return folder
