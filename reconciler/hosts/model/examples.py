"""The ready models, which a wheel has inside the package and a checkout beside it."""

from reconciler.errors import UsageError
from reconciler.hosts.model.mistakes import quoted, suggestion
from reconciler.schema.hosts import SQL


def read(name: str) -> bytes:
    paths = {path.stem: path for path in sorted(SQL.with_name("examples").glob("*.toml"))}
    if name not in paths:
        hint = suggestion(name, paths) or f"; the ready models are {', '.join(paths)}"
        raise UsageError(f"there is no ready model {quoted(name)}{hint}")
    return paths[name].read_bytes()
