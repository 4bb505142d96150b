"""The owners' markers, as a test sees them."""

import json

from reconciler.stores.markers import PREFIX

WAITS = ("retry_scheduled", "store_not_ours")


def markers(folder):
    return {path.name: json.loads(path.read_text()) for path in folder.glob(f"{PREFIX}*") if not path.suffix}


def marker_path(folder):
    (name,) = markers(folder)
    return folder / name


def token(folder):
    return markers(folder)[marker_path(folder).name]["token"]


async def take_over(world, *options):
    done = await world.cli("adopt-volume", "--take-over", *options)
    assert done.code == 0, done
    return done.out
