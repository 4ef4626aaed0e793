"""What a graph is checked against: TOSA 1.0's profiles, extensions and level."""

from collections.abc import Collection
from dataclasses import dataclass

from ...errors import InputError

PROFILES = ("pro_int", "pro_fp")
EXTENSIONS = tuple("int16 int4 bf16 fp8e4m3 fp8e5m2 fft variable controlflow doubleround inexactround dynamic".split())
LEVELS = ("8k", "none")


def _names(label: str, given: Collection[str] | str, known: tuple[str, ...]) -> tuple[str, ...]:
    """The specification's spellings, such as PRO-INT and EXT-BF16, do as well as tosa-opt's."""
    words = given.replace(",", " ").split() if isinstance(given, str) else given
    names = tuple(str(word).lower().replace("-", "_").removeprefix("ext_") for word in words)
    for name in names:
        if name not in known:
            raise InputError(f"{name!r} is not a TOSA 1.0 {label}. They are {', '.join(known)}.")
    return names


@dataclass(frozen=True)
class Target:
    """By default both profiles, every extension and level 8K."""

    profiles: Collection[str] = PROFILES
    extensions: Collection[str] = EXTENSIONS
    level: str = "8k"

    def __post_init__(self) -> None:
        object.__setattr__(self, "profiles", _names("profile", self.profiles, PROFILES))
        object.__setattr__(self, "extensions", _names("extension", self.extensions, EXTENSIONS))
        object.__setattr__(self, "level", _names("level", [self.level], LEVELS)[0])
        if not self.profiles:
            raise InputError("A target needs at least one profile: pro_int or pro_fp.")

    def has(self, need: str) -> bool:
        return need == "any" or need in self.profiles or need in self.extensions


DEFAULT = Target()
