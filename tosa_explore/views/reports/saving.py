"""Writes a report in the format that its file's name asks for."""

from dataclasses import replace
from pathlib import Path

from ... import files
from ...display import as_json
from ...files import REPORT_SUFFIXES, Output
from .companions import for_running_again
from .page import page
from .report import Report


def save_report(report: Report, path: Path, just_read: bool) -> Report:
    """`just_read` says that the model's file still holds what was converted. Returns the report with its companions."""
    companions: list[Output] = []
    if path.suffix.lower() == ".json":
        text = as_json(report.to_dict())
    elif path.suffix.lower() == ".html":
        text = page(report)
    else:
        from .notebook import notebook  # which loads matplotlib

        again, companions = for_running_again(report, path, just_read)
        text, report = notebook(report, again), replace(report, companions=again.files)
    files.save(files.text_output(path, [text]), "A report", REPORT_SUFFIXES, report.result.model.path, companions)
    return report
