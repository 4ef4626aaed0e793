"""The predict-then-reveal box that the course uses."""

from base64 import b64encode
from html import escape

from IPython.display import HTML


def _shown(answer):
    if not hasattr(answer, "_repr_png_"):
        return f"<pre>{escape(str(answer))}</pre>"
    picture, size = answer._repr_png_()
    source = f"data:image/png;base64,{b64encode(picture).decode()}"
    return f'<img src="{source}" width="{size["width"]}" alt="{escape(repr(answer))}">'


def reveal(*answers):
    """Hides computed answers, which may be pictures, until the reader clicks."""
    return HTML(f"<details><summary><b>Reveal the answer</b></summary>{''.join(map(_shown, answers))}</details>")
