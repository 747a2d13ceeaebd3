"""Import a module from its text."""

import hashlib
import linecache
from functools import lru_cache
from types import ModuleType
from typing import Any


class GeneratedModule(ModuleType):
    """Pickles as its text, so that another process needs nothing on disk."""

    def __init__(self, source: str, target: str) -> None:
        super().__init__(f"whyloss_{target}_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
        self.__arguments = source, target

    def __reduce__(self) -> tuple[Any, ...]:
        return load_module, self.__arguments


@lru_cache(maxsize=256)
def load_module(source: str, target: str) -> ModuleType:
    module = GeneratedModule(source, target)
    filename = f"<{module.__name__}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    exec(compile(source, filename, "exec"), vars(module))
    return module
