import re

from tests.support.docs import ROOT


def test_the_engine_names_no_table_of_a_host():
    tables = [name for path in ROOT.glob("sql/*/tables.txt") for name in path.read_text().split()]
    for path in ROOT.glob("sql/migrations/*/*.sql"):
        tables += re.findall(r"CREATE TABLE knowledge_lifecycle\.(\w+)", path.read_text())
    # Every host has had this table since schema 11.
    tables.remove("remembered")
    # The engine has columns of this name.
    tables[tables.index("organization")] = r"(?:FROM |JOIN |INTO |UPDATE |public\.)organization"
    files = [path for path in ROOT.glob("sql/engine/**/*") if path.is_file()]
    assert {"documents", "captured_items"} < set(tables) and files
    # Comments are left out, because some tables are named by ordinary words.
    named = [
        f"{path.relative_to(ROOT)}:{number}: {name}"
        for path in files
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for name in re.findall(rf"\b(?:{'|'.join(tables)})\b", re.sub(r"^\s*(--|#).*", "", line), re.IGNORECASE)
    ]
    assert named == []
