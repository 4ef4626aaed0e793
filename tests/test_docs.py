"""The Python examples in the README and the docs must run."""

import re
from pathlib import Path

import pytest
import supported_ops

from tosa_explore.frontends import logs

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 1


def test_every_diagnostic_code_is_listed_and_no_other():
    source = "".join(path.read_text() for path in (ROOT / "tosa_explore").rglob("*.py"))
    used = set(
        re.findall(r'(?:require|demand|Diagnostic|Constraint|Diagnostic\.at)\(\s*(?:\w+,\s*)?"([a-z-]+)"', source)
    )
    listed = set(re.findall(r"^\| `([a-z-]+)`", (ROOT / "docs" / "diagnostics.md").read_text(), re.MULTILINE))
    assert listed == used | {code for _, code, *_ in logs._MESSAGES}


def test_the_list_of_ops_is_current():
    assert supported_ops.PAGE.read_text() == supported_ops.page(), "run `make docs`"
