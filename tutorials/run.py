"""Execute every notebook, and save its outputs in it. With --short, only check that it runs."""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def execute(path: Path, *, short: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    if short:
        # The first code cell ends in the sizes, and the notebook's metadata has smaller ones.
        first = next(cell for cell in notebook.cells if cell.cell_type == "code")
        first.source += "\n" + notebook.metadata["short"]
    NotebookClient(notebook, record_timing=False).execute(cwd=path.parent)
    if not short:
        nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--short", action="store_true")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        execute(path, short=arguments.short)
