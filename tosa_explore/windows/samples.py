"""Real pictures to pool, from the sample data that matplotlib ships."""

import gzip
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..ir import Array

SHAPES = {"photo": (224, 224, 3), "scan": (256, 256)}


@cache
def _read(name: str) -> Array:
    from PIL import Image

    package = find_spec("matplotlib")
    assert package and package.origin
    folder = Path(package.origin).parent / "mpl-data" / "sample_data"
    if name == "scan":
        return np.frombuffer(gzip.decompress((folder / "s1045.ima.gz").read_bytes()), ">u2").astype(np.uint8)
    return np.array(Image.open(folder / "grace_hopper.jpg").crop((32, 20, 480, 468)).reduce(2))


def sample(name: str) -> Array:
    """A "photo" of Grace Hopper, 224x224x3, or an MRI "scan" of a head, 256x256. Both are uint8."""
    if not isinstance(name, str) or name not in SHAPES:
        raise InputError(f"The samples are 'photo' and 'scan', not {name!r}.")
    return _read(name).reshape(SHAPES[name]).copy()
