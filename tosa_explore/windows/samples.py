"""Real pictures to pool, from the sample data that matplotlib ships."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..ir import Array

SAMPLE_SHAPES = {"photo": (224, 224, 3), "scan": (256, 256)}


def sample(name: str) -> Array:
    """A "photo" of Grace Hopper, 224x224x3, or an MRI "scan" of a head, 256x256. Both are uint8."""
    from matplotlib.cbook import get_sample_data
    from PIL import Image

    if not isinstance(name, str) or name not in SAMPLE_SHAPES:
        raise InputError(f"The samples are 'photo' and 'scan', not {name!r}.")
    opened: Any = get_sample_data("s1045.ima.gz" if name == "scan" else "grace_hopper.jpg")
    with opened as file:
        if name == "scan":
            return np.frombuffer(file.read(), ">u2").astype(np.uint8).reshape(SAMPLE_SHAPES[name])
        return np.array(Image.open(file).crop((32, 20, 480, 468)).reduce(2))
