"""The bytes of a table, from a file or a pipe, and perhaps compressed."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from whyloss.derive.base.errors import WhylossError
from whyloss.derive.base.extras import require

_SIGNATURE_BYTES = 10
_SPREADSHEET_PARTS = {"[Content_Types].xml", "mimetype"}


@dataclass(frozen=True)
class File:
    """Bytes that can be read more than once. They stay on disk unless they came through a pipe, or were unpacked."""

    path: Path
    content: bytes | None = None

    def open(self) -> IO[bytes]:
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)

    def read(self, count: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(count)

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self.content is None else len(self.content)

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in (".parquet", ".pq") or self.read(5) == b"PAR1\x15"


def _spreadsheet(file: File) -> WhylossError:
    return WhylossError(f"{file.path} is a spreadsheet. Save it as CSV UTF-8.")


def _unzipped(file: File) -> bytes:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if _SPREADSHEET_PARTS.intersection(names):
            raise _spreadsheet(file)
        if len(names) != 1:
            raise WhylossError(f"{file.path} holds {len(names)} files. Unpack it, and give the one with the table.")
        return archive.read(names[0])


def _from_zstandard(file: File) -> bytes:
    arrow = require("pyarrow", "parquet", "Reading a Zstandard file")
    return arrow.input_stream(arrow.py_buffer(file.read()), compression="zstd").read()


# By the first bytes, since a pipe has no suffix.
_UNPACKERS: dict[bytes, Callable[[File], bytes]] = {
    rb"\x1f\x8b": lambda file: gzip.decompress(file.read()),
    rb"BZh\d1AY&SY": lambda file: bz2.decompress(file.read()),
    rb"\xfd7zXZ": lambda file: lzma.decompress(file.read()),
    rb"PK\x03\x04": _unzipped,
    rb"\x28\xb5\x2f\xfd": _from_zstandard,
}


def _unpacked(file: File) -> File:
    start = file.read(_SIGNATURE_BYTES)
    for signature, unpack in _UNPACKERS.items():
        if re.match(signature, start):
            try:
                return File(file.path, unpack(file))
            except WhylossError:
                raise
            except (
                OSError,
                EOFError,
                ValueError,
                RuntimeError,
                zlib.error,
                lzma.LZMAError,
                zipfile.BadZipFile,
            ) as error:
                raise WhylossError(f"Cannot unpack {file.path}: {error}. Check that the file is whole.") from None
    return file


def from_path(path: Path) -> File:
    file = File(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise _spreadsheet(file)
    try:
        if path.is_dir() and file.is_parquet:
            return file
        # On some systems /dev/stdin passes for a plain file, yet does not start again when it is reopened.
        if not path.is_file() or path.is_relative_to("/dev"):
            file = File(path, file.read())
        return _unpacked(file)
    except OSError as error:
        raise WhylossError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def from_stream(stream: IO[Any]) -> File:
    path = Path(str(getattr(stream, "name", None) or "<stream>"))
    try:
        content = stream.read()
        return _unpacked(File(path, content.encode() if isinstance(content, str) else content))
    except UnicodeError:
        raise WhylossError(f"{path} is not text in the encoding that it was opened with. Save it as UTF-8.") from None
