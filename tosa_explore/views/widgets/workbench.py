"""The workbench in a notebook. It answers the script's questions, and runs what takes long on other threads."""

import gc
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import anywidget
import traitlets
from IPython.display import display

from ... import comparison, frontends
from ...comparison.judge import Progress
from ...debugging import diagnose, repaired_text, shrink_finding, shrink_mismatch, their_case
from ...display import code_html, error_html
from ...errors import InputError
from ...frontends import Model
from ...frontends.model import per_input, shape_from
from ...legalizer import RULES
from ...limits import MAX_FILE_BYTES
from ...runtime import pick_device
from ...verifier import DEFAULT
from ..drawing import Still
from ..reports.report import Report, of_function, opened, opened_at_fault, with_earlier_inputs
from ..scenes.network_map import map_still
from ..scenes.scene import words
from ..workbench.bench import ONLY_ONE_SHOWS, SLOW, Bench, script, stylesheet

_LONGEST_PASTE = 200_000  # characters; a longer text would make the box crawl
_BETWEEN_REPORTS = 0.1  # seconds


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Drawing a map makes many small objects. That sets off a garbage collection, which is slow beside TensorFlow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class _Superseded(Exception):
    """The user has moved on, so the run that they were waiting for stops."""


class Workbench(anywidget.AnyWidget):
    """`report` has the `.result` and the `.check` that are on show."""

    _esm, _css = script(), stylesheet()
    page = traitlets.Unicode().tag(sync=True)
    """As JSON."""

    def __init__(self, report: Report | None, device: str = "auto") -> None:
        super().__init__()
        self._device = pick_device(device)
        self._bench: Bench | None = None
        self._wanted = ""
        """The slow part that was asked for last."""
        self._runner, self._worker = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._uploads = tempfile.TemporaryDirectory()
        self._subjects = 0
        self._show(report)
        self.on_msg(self._on_message)

    @property
    def report(self) -> Report | None:
        return self._bench.report if self._bench else None

    def _ipython_display_(self) -> None:
        """The still stays in the saved notebook, and shows whenever the live view cannot."""
        data, _ = self._repr_mimebundle_() or ({}, {})
        outputs = [data | {"text/plain": ""}, {"text/html": ONLY_ONE_SHOWS, "text/plain": ""}]
        for output in outputs:
            display(output, raw=True)  # type: ignore[no-untyped-call]
        still = Still(map_still(self._bench.network) if self._bench else words("Run this cell to open the workbench."))
        display(still)  # type: ignore[no-untyped-call]

    @_without_collecting()
    def _show(self, report: Report | None, same_subject: bool = False) -> None:
        if not same_subject:
            self._subjects += 1
        self._bench = bench = Bench(report, self._device, is_live=True) if report else None
        page: dict[str, Any] = {"subject": self._subjects, "actions": [], "parts": {}}
        if bench and report:
            model, start = report.result.model, bench.state["start"]
            keys = ["overview:0"] if start is None else [f"layer:{start}"]
            if start is not None and (step := bench.state["layers"][start]["step"]) is not None:
                keys.append(f"step:{step}")
            page |= bench.state | {"parts": {key: bench.part(key) for key in keys}, "actions": _actions(report)}
            page["text"] = model.text if len(model.text) < _LONGEST_PASTE else ""
            page["needsShapes"] = not all(value.type.static for value in model.graph.inputs)
        self.page, self._text = json.dumps(page), page.get("text")

    def _progress(self, doing: str, key: str = "") -> Progress:
        last = time.monotonic()

        def report(share: float) -> None:
            nonlocal last
            if key and key != self._wanted:
                raise _Superseded
            if time.monotonic() - last > _BETWEEN_REPORTS:
                last = time.monotonic()
                self.send({"busy": doing, "share": share, "part": key})

        return report

    def _answer(self, bench: Bench, key: str) -> None:
        try:
            if key.startswith(SLOW):
                bench.values.probe.progress = self._progress("Running the model up to here", key)
                bench.values.probe.progress(0)
            html = bench.part(key)
        except _Superseded:
            return
        except Exception as error:  # JupyterLab would hide it in the log console
            html = error_html(error)
        if bench is self._bench:
            self.send({"parts": {key: html}})

    def _on_message(self, _: Any, message: dict[str, Any], buffers: Sequence[Any]) -> None:
        if "do" in message:
            self._worker.submit(self._act, message, [bytes(each) for each in buffers])
        elif self._bench:
            for key in message["ask"]:
                if key.startswith(SLOW):
                    self._wanted = key
                    self._runner.submit(self._answer, self._bench, key)
                else:
                    self._answer(self._bench, key)

    def _act(self, message: dict[str, Any], buffers: Sequence[bytes]) -> None:
        action, _, number = message["do"].partition(":")
        actions: dict[str, Callable[[], str | None]] = {
            "compare": self._compare,
            "download": self._download,
            "function": lambda: self._open_function(int(number)),
            "open": lambda: self._open(message["text"], message["shapes"]),
            "shrink": lambda: self._shrink(int(number)),
            "upload": lambda: self._upload(message, buffers[0]),
        }
        try:
            self.send({"done": actions[action]() or ""})
        except Exception as error:
            self.send({"done": error_html(error), "failed": True})

    def _subject(self) -> Report:
        if not self.report:
            raise InputError("Paste a log, MLIR or a path first, or upload a file.")
        return self.report

    def _compare(self) -> None:
        report = self._subject()
        given = report.given or [None] * len(report.result.source.inputs)
        check = comparison.compare(report.result, given, self._device, report.seed, self._progress("Comparing"))
        self._show(replace(report, check=check), same_subject=True)

    def _download(self) -> None:
        result = self._subject().result
        model = result.model
        if model.others and model.as_read and result.ok:
            text = repaired_text(model.as_read, result.target)
        else:
            text = result.to_mlir(partial=True)
        self.send({"download": "model.tosa.mlir" if result.ok else "partial.mlir"}, [text.encode(errors="replace")])

    def _shrink(self, index: int) -> str:
        assert self._bench
        layer, result = self._bench.network.layers[index], self._bench.report.result
        finding = next(each for each in layer.findings if each.blocks and each.op)
        if (check := self._bench.report.check) and check.against:
            case = their_case(check, layer.plain_ops)
        elif finding.code != "mismatch":
            case = shrink_finding(finding, result.target, result.rules)
        elif layer.check and layer.check.operands:
            case = shrink_mismatch(dict(layer.check.operands), result.rules, self._device)
        else:
            raise InputError("Only the first layer that differs keeps the data that shrinking needs.")
        packed = BytesIO()
        with ZipFile(packed, "w") as archive, tempfile.TemporaryDirectory() as folder:
            case.save(Path(folder) / "case.mlir")
            for path in sorted(Path(folder).iterdir()):
                archive.write(path, path.name)
        self.send({"download": "case.zip"}, [packed.getvalue()])
        return f"<h4>The smallest case that fails in the same way</h4>{code_html(case.to_mlir().splitlines(), True)}"

    def _convert(self, model: Model, at_fault: bool = True) -> None:
        earlier = self.report
        target, rules = (earlier.result.target, earlier.result.rules) if earlier else (DEFAULT, RULES)
        is_verified = model.text and at_fault
        report = opened_at_fault(diagnose(model, target), rules) if is_verified else opened(model, target, rules)
        self._show(with_earlier_inputs(report, earlier) if earlier else report)

    def _as_read(self) -> Model:
        model = self._subject().result.model
        return model.as_read or model

    def _open_function(self, line: int) -> None:
        self._convert(of_function(self._as_read(), line), at_fault=False)

    def _open(self, text: str, typed_shapes: str) -> None:
        """What is in the box, unless that is the text on show. Then only the shapes change."""
        shapes = _shapes_from(typed_shapes)
        if text.strip() and text != self._text:
            source = text.strip() if not frontends.is_text(text.strip()) else text + "\n"
            self._convert(frontends.read(source, shapes))
        else:
            as_read = self._as_read()
            self._convert(as_read if shapes is None else as_read.with_other_shapes(shapes), at_fault=False)

    def _upload(self, message: dict[str, Any], piece: bytes) -> None:
        """A file comes in pieces, because a message to the kernel may have only 10 MiB."""
        if message["size"] > MAX_FILE_BYTES:
            raise InputError(f"{message['name']} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.")
        path = Path(self._uploads.name) / Path(message["name"]).name
        with path.open("ab" if message["offset"] else "wb") as file:
            file.write(piece)
        if message["offset"] + len(piece) >= message["size"]:
            self._convert(frontends.read(path, _shapes_from(message["shapes"])))


def _shapes_from(typed: str) -> Any:
    return per_input([each.strip() for each in typed.split(";") if each.strip()], shape_from)


def _actions(report: Report) -> list[tuple[str, str]]:
    """The buttons of the header."""
    result = report.result
    actions = [("compare", "Compare")] if result.ok and not report.check else []
    if result.graph.outputs and not report.against:
        actions.append(("download", "Download the TOSA" if result.ok else "Download the partial graph"))
    return actions
