"""The Python examples in the README and the docs must run."""

import re
from pathlib import Path

import pytest
import supported_ops

from tosa_explore.frontends.logs.known import KNOWN

ROOT = Path(__file__).parents[1]
SOURCE = "".join(path.read_text() for path in (ROOT / "tosa_explore").rglob("*.py"))
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(compile(example, page.name, "exec"), names)
    assert len(names) > 1


def test_the_code_that_the_architecture_page_quotes_is_in_the_source():
    quotes = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    assert len(quotes) == 2 and [quote for quote in quotes if quote not in SOURCE] == []


def test_the_files_that_the_architecture_page_names_exist():
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    paths = [path.as_posix() for folder in ("tosa_explore", "tests") for path in (ROOT / folder).rglob("*.py")]
    assert names and [name for name in names if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{name} in {page.name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                    page.name
                )


def test_every_diagnostic_code_is_listed_and_no_other():
    used = set(
        re.findall(
            r'(?:require|demand|fail|within|Diagnostic|Hint|Constraint|note|Diagnostic\.at)\(\s*(?:\w+,\s*)?"([a-z-]+)"',
            SOURCE,
        )
    )
    pages = (ROOT / "docs" / "diagnostics.md").read_text() + (ROOT / "docs" / "logs.md").read_text()
    listed = set(re.findall(r"^\| `([a-z-]+)`", pages, re.MULTILINE))
    assert listed == used | {row.code for row in KNOWN}


def test_the_list_of_ops_is_current():
    assert supported_ops.PAGE.read_text() == supported_ops.page(), "run `make docs`"
