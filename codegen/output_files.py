"""Write files whole or not at all, and never over someone's own work.

Each file ends with a comment that holds the digest of what comes before it. A file with no such seal was not
written by whyloss, and one whose seal does not match has been edited since.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from whyloss.derive.base.errors import WhylossError

# PDF and PNG readers ignore such a last line.
_COMMENTS = {".py": b"# %b\n", ".md": b"<!-- %b -->\n"}
_SEAL = re.compile(rb"(?:#|%|<!--) whyloss sha256:([0-9a-f]{16})(?: -->)?\n\Z")


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16].encode()


def sealed(path: Path, content: str | bytes) -> bytes:
    body = content.encode() if isinstance(content, str) else content
    body += b"\n\n" if path.suffix == ".py" else b"" if body.endswith(b"\n") else b"\n"
    return body + _COMMENTS.get(path.suffix, b"%% %b\n") % (b"whyloss sha256:" + _digest(body))


def refuse_to_overwrite(paths: Iterable[Path], force: bool = False) -> None:
    for path in paths:
        with _writing(path):
            if path.exists() and not path.is_file():
                raise WhylossError(f"{path} is a folder or a device. Choose another name or output folder.")
            if force or not path.exists():
                continue
            content = path.read_bytes().replace(b"\r\n", b"\n")
        seal = _SEAL.search(content)
        if not seal or seal[1] != _digest(content[: seal.start()]):
            cause = (
                "was edited after whyloss wrote it" if b"whyloss sha256:" in content else "was not written by whyloss"
            )
            raise WhylossError(f"{path} {cause}. Choose another name or folder, or pass --force to overwrite it.")


def write_files(contents: Mapping[Path, str | bytes], force: bool = False) -> None:
    """Write all of the files, or leave everything as it was."""
    refuse_to_overwrite(contents, force)
    drafts = {path: _hidden_beside(path) for path in contents}
    backups: list[Path] = []
    with ExitStack() as undo:
        for path, content in contents.items():
            with _writing(path):
                for folder in reversed([parent for parent in path.parents if not parent.exists()]):
                    folder.mkdir(exist_ok=True)
                    undo.callback(_remove_if_empty, folder)
                undo.callback(_discard, drafts[path])
                drafts[path].write_bytes(sealed(path, content))
        for path, draft in drafts.items():
            with _writing(path):
                if os.path.lexists(path):
                    backups.append(_hidden_beside(path))
                    _replace(path, draft, backups[-1])
                    undo.callback(os.replace, backups[-1], path)
                else:
                    os.replace(draft, path)
                    undo.callback(path.unlink)
        undo.pop_all()
    for backup in backups:
        _discard(backup)


def _replace(path: Path, draft: Path, backup: Path) -> None:
    """The backup is a copy, so that a file which cannot be replaced has never left its place."""
    try:
        shutil.copy2(path, backup, follow_symlinks=False)
        os.replace(draft, path)
    except BaseException:
        _discard(backup)
        raise


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WhylossError(
            f"Cannot write {path}: {error.strerror}. No file was changed. "
            "Close any program that has it open, or choose another folder or name."
        ) from None
