"""A saved fit's JSON file. It is written whole or not at all, and never over someone's own work."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from whyloss.derive.base.errors import WhylossError
from whyloss.fitting.results.plain.envelope import is_ours


def read_json(path: Path) -> Any:
    try:
        # From bytes, json recognises a byte order mark and UTF-16, which Windows programs add.
        return json.loads(path.read_bytes(), parse_int=_whole_number)
    except OSError as error:
        raise WhylossError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise WhylossError(
            f"{path} is damaged, or is not a saved fit: it is not JSON ({error}). Give a file that fit.save wrote."
        ) from None


def _whole_number(text: str) -> float:
    return -0.0 if text == "-0" else int(text)  # some programs rewrite -0.0 like this


def write_json(path: Path, form: dict[str, Any], force: bool) -> None:
    text = json.dumps(form, indent=1, allow_nan=False) + "\n"
    target = Path(os.path.realpath(path))  # so that a link stays a link
    try:
        if target.exists() and not target.is_file():
            raise WhylossError(f"{path} is a folder or a device. Choose another name.")
        if target.exists() and not (force or _is_saved_fit(target)):
            raise WhylossError(f"{path} is not a saved fit. Choose another name, or pass force=True to overwrite it.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            draft = Path(scratch, target.name)
            with draft.open("w", encoding="ascii") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            os.replace(draft, target)
    except OSError as error:
        raise WhylossError(
            f"Cannot write {path}: {error.strerror}. No file was changed. Choose another folder or name."
        ) from None


def _is_saved_fit(path: Path) -> bool:
    try:
        return is_ours(read_json(path))
    except WhylossError:
        return False
