"""The tables that the guide to migrations and backups names."""

TABLES = """
CREATE TABLE doc (id int PRIMARY KEY, tenant text, path varchar(100), title text);
CREATE TABLE chunk (id text PRIMARY KEY, doc int);
CREATE TABLE note (body text);
INSERT INTO doc VALUES (1, 'a', 'one'), (2, 'a', 'two');
INSERT INTO chunk VALUES ('first', 1), ('second', 2);
INSERT INTO note VALUES ('nothing')
"""
MODEL = """
[tables.doc]
tenant = "tenant"
files = [{ at = "{path}", store = "local" }]
rows = [{ table = "chunk", where = { doc = "{id}" }, unless_mentioned = ["note.body"] }]
"""
