"""How results show themselves as text, HTML and JSON. Pictures and widgets are in `views`."""

from .findings import Findings
from .summary import Summary, Table
from .text import as_json, code_html, count, device_text, error_html, number, printable, text_html

__all__ = [
    "Findings",
    "Summary",
    "Table",
    "as_json",
    "code_html",
    "count",
    "device_text",
    "error_html",
    "number",
    "printable",
    "text_html",
]
