"""The size of a drill, and the settings that decide what it costs."""

from typing import NamedTuple


class Plan(NamedTuple):
    seed: int
    deletes: int = 100_000
    faults: int = 200
    host: str = "nodease"
    # The replicas' settings. Small batches and quick polls make the most of a short drill.
    batch_size: int = 50
    poll_seconds: float = 0.05
    # Freezes last about as long.
    lease_seconds: int = 2
    # How many of the objects are in the bucket. One there costs several times as much as one on the volume.
    s3_share: float = 0.25
    # The operator's rest between two uses of the safety net, each of which parks the backlog and unparks it.
    rest_seconds: float = 1
    # The common file name changes after this many deletes, which limits how many live files a survey reads. So does
    # the folder for new files.
    deletes_per_name: int = 1_000_000
    # How many of the objects have that name. One costs several times as much as one with a name of its own.
    namesake_share: float = 0.2
    # With a model, each scene plays this many of its cases in the same statements. A small batch costs nearly
    # as much as a large one.
    width: int = 1
    # How often a cycle has the scene `bulk`, which is the cheapest. This sets the share of all the others.
    bulks: int = 1
