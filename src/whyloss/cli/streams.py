"""Standard output and error that lose no character, and whose reader may leave early."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.EINVAL)  # Windows reports the second


class Redirected:
    """Once a reader such as `head` has gone, the rest is discarded, and the command still finishes its work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._reader_may_leave():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._reader_may_leave():
            self._stream.flush()

    @contextmanager
    def _reader_may_leave(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
            # Python flushes the stream again as it exits.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def prepared(stream: Any) -> Any:
    """A pipe or a file gets UTF-8. A terminal keeps its encoding, and shows an escape for a character that it lacks."""
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    if stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    return Redirected(stream)
