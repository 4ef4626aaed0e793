"""Runs Arm's tosa-tools, which translate between MLIR's text and two binary formats: bytecode and TOSA flatbuffers."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError

_LEAST_SECONDS, _BYTES_A_SECOND = 20, 200_000
"""The programs loop for ever on some damaged files. They are many times quicker than this on a sound one."""


class Refused(Exception):
    """A program of tosa-tools could not do its work. The message is its reason."""


def _program(name: str, purpose: str) -> Path:
    package = find_spec("tosa_tools")
    if package is None or not package.submodule_search_locations:
        raise InputError(
            f"{purpose} needs Arm's tosa-tools, which the `tosa` extra has. "
            f"Install it with: {sys.executable} -m pip install tosa-tools"
        )
    return Path(package.submodule_search_locations[0], "bin", name)


def _reason(messages: str) -> str:
    found = re.search(r"(?:error|ERROR): (.{1,300})", messages)
    return found[1].strip().rstrip(".") if found else "it stopped without giving a reason"


def run(name: str, options: Sequence[str], content: bytes, purpose: str) -> bytes:
    """What a program makes of `content`. `purpose` begins the sentence that says how to install it."""
    program = _program(name, purpose)
    with tempfile.TemporaryDirectory() as folder:  # the programs print their warnings among their output
        Path(folder, "input").write_bytes(content)
        seconds = _LEAST_SECONDS + len(content) / _BYTES_A_SECOND
        try:
            done = subprocess.run(
                [program, *options, "input", "-o", "output"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Refused(f"it had not finished after {seconds:.0f} seconds") from None
        if done.returncode:
            raise Refused(_reason(done.stdout.decode(errors="replace")))
        return Path(folder, "output").read_bytes()
