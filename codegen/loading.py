"""Import a module from its text."""

import copyreg
import hashlib
import inspect
import linecache
import os
import sys
import tempfile
from collections.abc import Callable
from functools import lru_cache, partial, update_wrapper
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from whyloss.codegen.targets.registry import IMPORT_THEIR_LIBRARY
from whyloss.derive.base.extras import require
from whyloss.derive.model.assumptions import Assumptions


class GeneratedModule(ModuleType):
    """Pickles as its text, so that another process needs nothing on disk."""

    def __init__(self, source: str, target: str) -> None:
        super().__init__(f"whyloss_{target}_{hashlib.sha256(source.encode()).hexdigest()[:16]}")
        self.__arguments = source, target

    def __reduce__(self) -> tuple[Any, ...]:
        return load_module, self.__arguments


class _ModuleFunction(partial[Any]):
    """A function that pickles as its module and its name, since numba's helpers cannot be pickled one by one."""

    module: ModuleType

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.module, self.func.__name__)


class ResponseFirst(ModuleType):
    """A module whose per-row pair takes an interval's upper end after its `operands`, as it does any other constant.

    Users give the two ends together. With this view, fits and verification call every model's functions alike.
    """

    def __init__(self, module: ModuleType, operands: int) -> None:
        super().__init__(module.__name__)
        vars(self).update(vars(module))
        self._arguments = module, operands
        for name in ("nll", "nll_derivatives"):
            if hasattr(module, name):
                setattr(self, name, _with_second_argument_later(getattr(module, name), operands))

    def __reduce__(self) -> tuple[Any, ...]:
        return ResponseFirst, self._arguments


def _with_second_argument_later(function: Callable[..., Any], places: int) -> Callable[..., Any]:
    def reordered(first: Any, *others: Any, **options: Any) -> Any:
        return function(first, others[places], *others[:places], *others[places + 1 :], **options)

    signature = inspect.signature(function)
    parameters = [*signature.parameters.values()]
    parameters.insert(1 + places, parameters.pop(1))
    reordered.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return reordered


def response_first(module: ModuleType, assumptions: Assumptions) -> ModuleType:
    return ResponseFirst(module, len(assumptions.operands)) if assumptions.likelihood.law.ends else module


@lru_cache(maxsize=256)
def load_module(source: str, target: str) -> ModuleType:
    if target in IMPORT_THEIR_LIBRARY:
        require(target, target, f"Running a {target} module")
    module = GeneratedModule(source, target)
    path = _cached_copy(module.__name__, source) if target == "numba" else None
    filename = str(path or f"<{module.__name__}>")
    if path:
        module.__file__, module.__spec__ = filename, ModuleSpec(module.__name__, None, origin=filename)
    else:
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)  # for tracebacks
    if target in IMPORT_THEIR_LIBRARY:
        sys.modules[module.__name__] = module  # numba's cache and torch.compile look it up by name
    exec(compile(source, filename, "exec"), vars(module))
    _make_portable(module, target)
    return module


def _make_portable(module: ModuleType, target: str) -> None:
    """Let what a module defines be sent to a process that has no module of its name."""
    own = {
        name: item
        for name, item in vars(module).items()
        if isinstance(item, (type, FunctionType)) and item.__module__ == module.__name__
    }
    for name, item in own.items():
        is_public = not name.startswith("_")
        if isinstance(item, type) and is_public:
            # A booster that is saved, or sent to a worker, takes its objective along.
            copyreg.pickle(item, lambda one: (_blank_instance, (module, type(one).__name__), vars(one)))
        if target == "numba" and is_public:
            portable = _ModuleFunction(item)
            portable.module = module
            setattr(module, name, update_wrapper(portable, item))
        elif target != "numba" and module.__name__ in sys.modules:
            methods = (getattr(item, member) for member in vars(item)) if isinstance(item, type) else ()
            for part in (item, *(method for method in methods if isinstance(method, FunctionType))):
                if part.__module__ == module.__name__:
                    part.__module__ = f"<{module.__name__}>"  # cloudpickle sends whole what it cannot import


def _blank_instance(module: ModuleType, name: str) -> Any:
    return object.__new__(getattr(module, name))


def _cached_copy(name: str, source: str) -> Path | None:
    """The file beside which numba keeps its machine code. None if there is no folder that only this user can write."""
    try:
        home = Path(os.environ.get("XDG_CACHE_HOME", ""))
        folder = (home if home.is_absolute() else Path.home() / ".cache") / "whyloss"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022)
        if shared or not os.access(folder, os.W_OK):
            return None
        path, content = folder / f"{name}.py", source.encode()
        # Writing it again would make numba's cache stale.
        if not (path.exists() and path.read_bytes() == content):
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, path.name)
                draft.write_bytes(content)
                draft.replace(path)
    except (OSError, RuntimeError):  # RuntimeError: the user has no home
        return None
    return path
