"""Write files whole or not at all, and never over someone's own work.

Each file ends with a comment that holds the digest of what comes before it. A file with no such seal was not
written by whyloss, and one whose seal does not match has been edited since.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from whyloss.derive.errors import WhylossError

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
        if path.is_dir():
            raise WhylossError(f"{path} is a folder. Choose another name or output folder.")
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
    """Write all of the files, or none of them."""
    staged = {path: path.with_name(f".{uuid.uuid4().hex}.tmp") for path in contents}
    try:
        refuse_to_overwrite(contents, force)
        try:
            for path, content in contents.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                staged[path].write_bytes(sealed(path, content))
            for path, temporary in staged.items():
                os.replace(temporary, path)
        finally:
            for temporary in filter(os.path.exists, staged.values()):
                temporary.unlink()
    except OSError as error:
        folders = ", ".join(sorted({str(path.parent) for path in contents}))
        raise WhylossError(f"Cannot write to {folders}: {error.strerror}. Choose another folder or name.") from None
