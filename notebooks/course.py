"""The predict-then-reveal box that the course uses."""

from html import escape

from IPython.display import HTML


def reveal(answer):
    """Hides a computed answer until the reader clicks."""
    return HTML(f"<details><summary><b>Reveal the answer</b></summary><pre>{escape(str(answer))}</pre></details>")
