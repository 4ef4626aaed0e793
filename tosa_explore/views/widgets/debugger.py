"""The widget that diagnoses a pasted log, broken MLIR or an uploaded file."""

import tempfile
from pathlib import Path
from typing import Any

import ipywidgets

from ... import frontends, legalizer, verifier
from ...debugging import Verdict, diagnose, repaired_text, shrink_finding
from ...display import code_html, text_html
from ...ir import Diagnostic
from ...legalizer import Result
from ...views.scenes.scene import Part, Spot
from ...windows import Study
from ..findings_page import findings_html, repair_html, source_html
from ..scenes.scene import Scene
from ..scenes.steps import finding_picture, study_of
from ..svg_painter import svg
from .canvas import Panel, show, stepped

_LONGEST_PASTE = 200_000  # characters; a longer text would make the box crawl


class Debugger(Panel):
    """`verdict` is what is on show, and `finding` is the one that is chosen."""

    def __init__(self, verdict: Verdict | None = None) -> None:
        super().__init__()
        self.verdict: Verdict | None = None
        self._selected = 0
        self._lines: list[str] = []
        self._results: dict[int, Result] = {}
        self._study: Study | None = None
        hint = "Paste an error log, MLIR, or a single op"
        self.paste = ipywidgets.Textarea(placeholder=hint, rows=6, layout={"width": "auto"})
        self.upload = ipywidgets.FileUpload(description="Upload", layout={"width": "auto"})
        self._actions = [
            self.button("Download the repair", self._download, icon="download"),
            self.button("Shrink this finding", self._shrink, icon="compress"),
        ]
        self._export = ipywidgets.HBox(self.export_controls("finding"))
        check = self.button("Diagnose", self._read_paste, button_style="primary")
        self.children = [
            self.paste,
            ipywidgets.HBox([check, self.upload, *self._actions]),
            self.status,
            self.canvas,
            self._export,
        ]
        self.watch(self._read_upload, self.upload)
        self._show(verdict)
        self._fill_box()

    def _fill_box(self) -> None:
        text = self.verdict.model.text if self.verdict else ""
        self.paste.value = text if len(text) < _LONGEST_PASTE else ""

    def _read_paste(self) -> None:
        if self.paste.value.strip():
            self.read(self.paste.value + "\n")
        else:
            self.status.html = "<p>Paste a log or MLIR into the box first, or upload a file.</p>"

    def read(self, source: Any) -> None:
        target = self.verdict.target if self.verdict else verifier.DEFAULT
        self._show(None)
        self.status.html = '<p class="tx-muted">Reading…</p>'
        self._show(diagnose(frontends.read(source), target))

    def _read_upload(self) -> None:
        for file in self.upload.value:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / Path(file["name"]).name
                path.write_bytes(file["content"])
                self.read(path)
            self._fill_box()

    def _show(self, verdict: Verdict | None) -> None:
        self.verdict, self._selected, self._results = verdict, 0, {}
        self._lines = verdict.model.text.split("\n") if verdict else []
        self._paint()

    @property
    def finding(self) -> Diagnostic | None:
        return self.verdict.diagnostics[self._selected] if self.verdict and self.verdict.diagnostics else None

    def _result(self) -> Result:
        """The legalization of the function that holds the chosen finding."""
        assert self.verdict
        model = self.verdict.model.function_at(self.finding.line if self.finding else None)
        if id(model) not in self._results:
            self._results[id(model)] = legalizer.legalize(frontends.load(model), target=self.verdict.target)
        return self._results[id(model)]

    def scene(self) -> Scene:
        assert self._study
        return finding_picture(self._study)

    def _paint(self) -> None:
        verdict, finding = self.verdict, self.finding
        self._study = study_of(finding.op) if finding and finding.op else None
        show(verdict is not None, self._actions[0])
        show(bool(finding and finding.op and finding.blocks), self._actions[1])
        show(self._study is not None, self._export)
        html = ""
        if verdict:
            headline = verdict.headline
            html = f'<h3 class="tx-{"good" if verdict.ok else "bad"}">{text_html(headline)}</h3>'
        if verdict and finding:
            html += findings_html(verdict.diagnostics, self._selected) + source_html(
                self._lines, verdict.diagnostics, finding
            )
            html += repair_html(self._result(), finding)
            html += f'<div class="tx-picture">{svg(self.scene())}</div>' if self._study else ""
        self.status.html, self.canvas.html = "", html

    def _download(self) -> None:
        assert self.verdict
        text = repaired_text(self.verdict.model, self.verdict.target)
        self.canvas.send({"download": "repaired.tosa.mlir"}, [text.encode()])

    def _shrink(self) -> None:
        assert self.finding and self.verdict
        self.status.html = '<p class="tx-muted">Shrinking…</p>'
        case = shrink_finding(self.finding, self.verdict.target, legalizer.RULES)
        lines = code_html(case.to_mlir().splitlines(), copyable=True)
        self.status.html = f"<h4>The smallest case that fails in the same way</h4>{lines}"

    def _select(self, index: int) -> None:
        self._selected = index
        self._paint()

    def on_click(self, at: Spot) -> None:
        if at.part is Part.FINDING:
            self._select(at.place[0])

    def on_key(self, key: str) -> None:
        if self.verdict:
            self._select(stepped(self._selected, key, len(self.verdict.diagnostics)))
