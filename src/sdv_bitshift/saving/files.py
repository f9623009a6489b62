"""Write a file so that a failure leaves the earlier one as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(filepath: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to. It takes the file's place, and its permissions, if all goes well."""
    target = Path(filepath).resolve()
    with TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        written = Path(folder, target.name)
        yield written
        if target.exists():
            shutil.copymode(target, written)
        written.replace(target)
