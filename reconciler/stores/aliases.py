"""The other paths that symbolic links give to the files of a store."""

from collections import defaultdict
from collections.abc import Iterator


class Aliases:
    def __init__(self) -> None:
        self._written: defaultdict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)

    def add(self, written: str, real: str) -> None:
        """Notes that the path `written` leads to the file `real`. Only the part in which they differ is kept."""
        written_folders, real_folders = written.split("/")[:-1], real.split("/")[:-1]
        while written_folders and real_folders and written_folders[-1] == real_folders[-1]:
            del written_folders[-1], real_folders[-1]
        self._written[tuple(real_folders)].add(tuple(written_folders))

    def of(self, path: str) -> Iterator[str]:
        segments = tuple(path.split("/"))
        for depth in range(len(segments)):
            for folders in self._written.get(segments[:depth], ()):
                yield "/".join(folders + segments[depth:])
