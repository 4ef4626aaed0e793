"""The script and the styles of the workbench."""

from pathlib import Path

from ..svg_painter import themed_stylesheet

_FOLDER = Path(__file__).parent
_OUTPUT = ".jp-OutputArea-child"
ONLY_ONE_SHOWS = f"""<style class="tx-or-still">
{_OUTPUT}:has(+ {_OUTPUT} .tx-or-still):not(:has(.tx-bench)), {_OUTPUT}:has(.tx-or-still),
{_OUTPUT}:has(.tx-bench) + {_OUTPUT} + {_OUTPUT} {{ display: none !important; }}
</style>"""
"""It stands between the widget and its still. It hides the still if the widget lives, and else its error."""


def script() -> str:
    return (_FOLDER / "workbench.js").read_text(encoding="utf-8")


def stylesheet() -> str:
    sheets = (_FOLDER.parent / "widgets" / "canvas.css", _FOLDER / "workbench.css")
    return "".join(path.read_text(encoding="utf-8") for path in sheets) + themed_stylesheet()
