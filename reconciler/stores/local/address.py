"""Where a volume is, and which of its files a locator spells out."""

from dataclasses import dataclass

from reconciler.reasons import Reason
from reconciler.stores.locators import Locator, Written, fingerprint, text_of
from reconciler.stores.markers import is_owner_marker

# The file that says that a volume, or a mount below its root, is trusted.
MARKER = ".reconciler-volume"


@dataclass(frozen=True)
class VolumeAddress:
    name: str
    root: str
    schemes = ("",)

    @property
    def bases(self) -> tuple[str, ...]:
        return ("", self.root)

    def parse(self, written: Written) -> Locator | Reason:
        text = text_of(written)
        segments = [segment for segment in text.split("/") if segment not in ("", ".")]
        if ".." in segments:
            return Reason.LOCATOR_TRAVERSAL
        if text.startswith("/"):
            root = self.root.split("/")[1:]
            if segments[: len(root)] != root:
                return Reason.LOCATOR_OUTSIDE_ROOT
            segments = segments[len(root) :]
        if segments in ([], [MARKER]) or is_owner_marker(segments[-1]):
            return Reason.LOCATOR_IS_ROOT
        if text.endswith(("/", "/.")):
            return Reason.OBJECT_NOT_A_FILE
        return Locator(self.name, "/".join(segments))

    def spell(self, path: str) -> str:
        return f"{self.root}/{path}"

    def fingerprint(self, path: str) -> str:
        return fingerprint(self.spell(path))
