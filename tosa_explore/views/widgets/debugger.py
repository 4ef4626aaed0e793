"""The widget that diagnoses a pasted log, broken MLIR or an uploaded file."""

import tempfile
from pathlib import Path
from typing import Any

import ipywidgets

from ... import frontends, legalizer, verifier
from ...debugging import Diagnosis, diagnose, repaired_text, shrink_finding
from ...ir import Diagnostic
from ...legalizer import Trace
from ...teaching import Study
from ..findings_page import findings_html, repair_html, source_html
from ..scenes.scene import Scene
from ..scenes.steps import finding_picture, study_of
from ..summaries import code_html, of_verdict, text_html
from ..svg import svg
from .canvas import Panel, show, stepped

_LONGEST_PASTE = 200_000  # characters; a longer text would make the box crawl


class Debugger(Panel):
    """`diagnosis` is what is on show, and `finding` is the one that is chosen."""

    def __init__(self, diagnosis: Diagnosis | None = None) -> None:
        super().__init__()
        self.diagnosis: Diagnosis | None = None
        self._selected = 0
        self._lines: list[str] = []
        self._traces: dict[int, Trace] = {}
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
        self._show(diagnosis)
        self._fill_box()

    def _fill_box(self) -> None:
        text = self.diagnosis.model.text if self.diagnosis else ""
        self.paste.value = text if len(text) < _LONGEST_PASTE else ""

    def _read_paste(self) -> None:
        if self.paste.value.strip():
            self.read(self.paste.value + "\n")
        else:
            self.status.html = "<p>Paste a log or MLIR into the box first, or upload a file.</p>"

    def read(self, source: Any) -> None:
        target = self.diagnosis.target if self.diagnosis else verifier.DEFAULT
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

    def _show(self, diagnosis: Diagnosis | None) -> None:
        self.diagnosis, self._selected, self._traces = diagnosis, 0, {}
        self._lines = diagnosis.model.text.split("\n") if diagnosis else []
        self._paint()

    @property
    def finding(self) -> Diagnostic | None:
        return self.diagnosis.diagnostics[self._selected] if self.diagnosis and self.diagnosis.diagnostics else None

    def _trace(self) -> Trace:
        """The legalization of the function that holds the chosen finding."""
        assert self.diagnosis
        model = self.diagnosis.model.function_at(self.finding.line if self.finding else None)
        if id(model) not in self._traces:
            self._traces[id(model)] = legalizer.legalize(frontends.load(model), target=self.diagnosis.target)
        return self._traces[id(model)]

    def scene(self) -> Scene:
        assert self._study
        return finding_picture(self._study)

    def _paint(self) -> None:
        diagnosis, finding = self.diagnosis, self.finding
        self._study = study_of(finding.op) if finding and finding.op else None
        show(diagnosis is not None, self._actions[0])
        show(bool(finding and finding.op and finding.blocks), self._actions[1])
        show(self._study is not None, self._export)
        html = ""
        if diagnosis:
            headline = of_verdict(diagnosis).headline
            html = f'<h3 class="tx-{"good" if diagnosis.ok else "bad"}">{text_html(headline)}</h3>'
        if diagnosis and finding:
            html += findings_html(diagnosis.diagnostics, self._selected) + source_html(
                self._lines, diagnosis.diagnostics, finding
            )
            html += repair_html(self._trace(), finding)
            html += f'<div class="tx-picture">{svg(self.scene())}</div>' if self._study else ""
        self.status.html, self.canvas.html = "", html

    def _download(self) -> None:
        assert self.diagnosis
        text = repaired_text(self.diagnosis.model, self.diagnosis.target)
        self.canvas.send({"download": "repaired.tosa.mlir"}, [text.encode()])

    def _shrink(self) -> None:
        assert self.finding and self.diagnosis
        self.status.html = '<p class="tx-muted">Shrinking…</p>'
        case = shrink_finding(self.finding, self.diagnosis.target, legalizer.RULES)
        lines = code_html(case.to_mlir().splitlines(), copyable=True)
        self.status.html = f"<h4>The smallest case that fails in the same way</h4>{lines}"

    def on_click(self, at: str) -> None:
        if at[0] == "f":
            self._selected = int(at[1:])
            self._paint()

    def on_key(self, key: str) -> None:
        if self.diagnosis:
            self.on_click(f"f{stepped(self._selected, key, len(self.diagnosis.diagnostics))}")
