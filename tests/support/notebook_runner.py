"""Executes notebooks. As a script, it stores each with its stills and none of its widgets, which need a kernel."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tosa_explore.views.workbench.bench import ONLY_ONE_SHOWS

WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(path):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=300, record_timing=False, store_widget_state=False)
    client.execute(cwd=Path(path).parent, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    return notebook


def stills_only(notebook):
    for cell in notebook.cells:
        if cell.cell_type == "code":
            outputs = [each for each in cell.outputs if each.get("name") != "stderr"]
            outputs = [each for each in outputs if each.get("data", {}).get("text/html") != ONLY_ONE_SHOWS]
            for output in outputs:
                if output.get("data", {}).pop(WIDGET, None):
                    output["data"].pop("text/plain", None)
            cell.outputs = [each for each in outputs if each.get("data", True)]
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    return notebook


if __name__ == "__main__":
    for name in sys.argv[1:]:
        nbformat.write(stills_only(execute(name)), name)
