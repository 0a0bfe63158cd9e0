"""Finds out which files a user's functions read, by Python's audit hooks.

A user's own modules are files like any other. So that each is read, and read as it is now, they
are imported anew for each build, and never from cached bytecode.
"""

import builtins
import functools
import hashlib
import importlib
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, FrameType, ModuleType
from typing import Any

import xxhash

ABSENT = "absent"
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_WATCH = "__tensorfmt_watch__"  # among the built-ins of a user's modules
_NEVER_RELOADED = ("__main__", "tensorfmt")


_thread = threading.local()  # its `watch` is set while it runs a user's code
_reloaded: set[str] = set()  # the top-level modules that any watch has imported


def file_digest(path: str) -> str:
    if not os.path.isfile(path):
        return ABSENT
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


@functools.cache
def _system_folders() -> tuple[str, ...]:
    python = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    python += [*site.getsitepackages(), site.getusersitepackages()]
    ours = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    return tuple(
        os.path.join(folder, "") for folder in (*python, ours, "/proc", "/sys", "/run", "/var/run")
    )


def _is_setting(path: str) -> bool:
    """Such as ~/.aws/credentials, which rotates, and of which no manifest may hold a digest."""
    hidden = os.path.expanduser("~/.")
    return path.startswith(hidden) and not path.startswith(f"{hidden}cache/")


def _current() -> "Watch | None":
    """In a thread that a user's code has started, that code is found on the stack."""
    watch: Watch | None = getattr(_thread, "watch", None)
    frame: FrameType | None = sys._getframe()
    while watch is None and frame:
        watch, frame = frame.f_builtins.get(_WATCH), frame.f_back
    return watch


class Watch:
    """One build's view of the user's code, in one process.

    ``folders`` are searched for modules after ``sys.path``. ``packages`` are the folders of
    packages that count as the user's own although they are installed.
    """

    def __init__(self, folders: Sequence[str], packages: Sequence[str]) -> None:
        self.folders, self._packages = list(folders), tuple(os.path.join(p, "") for p in packages)
        self.libraries: dict[str, ModuleType] = {}  # installed modules that the code imports
        self.builtins = vars(builtins) | {"__import__": self._import, _WATCH: self}
        self._unreported: list[tuple[str, str]] = []
        self._stamps: dict[str, tuple[int, ...]] = {}
        self.written: set[str] = set()
        self.own_modules: set[str] = set()
        self._lock = threading.RLock()
        _install_hooks()
        importlib.invalidate_caches()
        while _reloaded:
            _forget(_reloaded.pop())

    @contextmanager
    def active(self) -> Iterator[None]:
        before, _thread.watch = getattr(_thread, "watch", None), self
        try:
            yield
        finally:
            _thread.watch = before

    def report(self, keep: Callable[[list[tuple[str, str]]], None]) -> None:
        """Give ``keep`` the path and digest of each file that was read since the last report."""
        with self._lock:
            count = len(self._unreported)
            # What the code wrote itself, or has deleted again, is its scratch and no input.
            read = [
                (path, digest)
                for path, digest in self._unreported[:count]
                if path not in self.written and (digest == ABSENT or os.path.exists(path))
            ]
            if read:
                keep(read)
            del self._unreported[:count]

    def is_users(self, path: str) -> bool:
        return path.startswith(self._packages) or not path.startswith(_system_folders())

    def can_be_input(self, path: str) -> bool:
        is_setting = _is_setting(path) and not path.startswith(tuple(self.folders))
        return self.is_users(path) and not is_setting and "__pycache__" not in path

    def note_opening(self, path: str, is_writing: bool) -> None:
        if not self.can_be_input(path):
            return
        if is_writing:
            self.written.add(path)
            return
        found = os.stat(path) if os.path.isfile(path) else None
        stamp = (found.st_ino, found.st_size, found.st_ctime_ns) if found else ()
        if self._stamps.get(path) != stamp and path not in self.written:
            self._unreported.append((path, file_digest(path)))
            self._stamps[path] = stamp

    def note_import(self, name: str) -> None:
        self.own_modules.add(top := name.partition(".")[0])
        _reloaded.add(top)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """The ``import`` statement of a user's code. It would not open a module that is loaded."""
        top = (globals.get("__package__") or "" if level else name).partition(".")[0]
        if top in _NEVER_RELOADED:
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self._lock:
            if top not in self.own_modules and any(
                map(self.is_users, _places(sys.modules.get(top)))
            ):
                _forget(top)
                self.note_import(top)
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if top not in self.own_modules and top not in sys.stdlib_module_names:
            self.libraries[top] = sys.modules[top]
        return module


def _places(module: ModuleType | None) -> list[str]:
    file = getattr(module, "__file__", None)
    return [os.path.abspath(p) for p in ([file] if file else getattr(module, "__path__", ()))]


def _forget(top: str) -> None:
    for name in list(sys.modules):
        if name.partition(".")[0] == top:
            sys.modules.pop(name, None)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "sqlite3.connect") or getattr(_thread, "is_hashing", False):
        return
    # A descriptor was seen when it was opened.
    if isinstance(arguments[0], int) or not (watch := _current()):
        return
    _thread.is_hashing = True  # which opens the file too
    try:
        is_writing = event == "open" and bool(arguments[2] & _WRITING)
        watch.note_opening(os.path.abspath(os.fsdecode(arguments[0])), is_writing)
    finally:
        _thread.is_hashing = False


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, watch: Watch) -> None:
        super().__init__(name, path)
        self._builtins = watch.builtins

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit that keeps the size and comes within the same second.
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class _Finder:
    """Has a user's modules loaded from their source, when a user's code imports them."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        watch = _current()
        if not watch or name.partition(".")[0] in _NEVER_RELOADED:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None and path is None:
            spec = PathFinder.find_spec(name, watch.folders)
        if spec and spec.has_location and spec.origin and watch.is_users(spec.origin):
            watch.note_import(name)
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _SourceLoader(name, spec.origin, watch)
            else:  # compiled, and so opened where no hook sees it
                watch.note_opening(spec.origin, is_writing=False)
        return spec


@functools.cache
def _install_hooks() -> None:
    sys.addaudithook(_on_audit_event)
    sys.meta_path.insert(0, _Finder())
