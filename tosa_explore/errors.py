"""What the library raises. Findings about a model are not errors: they are returned as diagnostics."""


class ExploreError(Exception):
    """The base of every error that the library raises on purpose."""


class InputError(ExploreError, ValueError):
    """The input cannot be read at all, or the arguments contradict it."""


class ConversionError(ExploreError):
    """TOSA was asked of a model that did not convert, or a graph cannot be run."""


class DeviceError(ExploreError, RuntimeError):
    """The requested device is missing or ran out of memory."""
