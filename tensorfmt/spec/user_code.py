"""The functions that a spec names, with all that decides their results. Only a build loads them."""

import importlib.util
import os
import sys
import threading
import types
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from tensorfmt import storage
from tensorfmt.digests import digest_of, key_of
from tensorfmt.errors import NotFoundError, UsageError
from tensorfmt.spec.field_plan import Functions
from tensorfmt.spec.mentions import files_named, late_packages
from tensorfmt.spec.model import Spec
from tensorfmt.spec.transforms.user import Function
from tensorfmt.spec.watching import ABSENT, Watch, file_digest

FileDigests = Sequence[tuple[str, str]]  # a path, from the spec's folder if it lies there


class FunctionFile(NamedTuple):
    url: str
    text: bytes  # travels to the workers, which run the very text that is in the digest


class _Loaded(NamedTuple):
    functions: Functions
    watch: Watch


_LOADS_KEPT = 4
_loads: dict[str, _Loaded] = {}
_loading = threading.RLock()


@dataclass(frozen=True)
class UserCode:
    folder: str = ""  # the spec's
    sources: Mapping[str, FunctionFile] = field(default_factory=dict)  # by the function's name
    files: FileDigests = ()  # what the spec declares, and what loading the functions reads
    libraries: Sequence[tuple[str, ...]] = ()
    named: FileDigests = ()  # other files whose names stand in the code
    # Changes when a file that the functions read only when called has changed.
    revision: str = ""
    # Differs for each build, so that no process keeps what the functions cached in an earlier one.
    build: str = ""

    @property
    def digest(self) -> str:
        texts = {name: digest_of(source.text) for name, source in self.sources.items()}
        return key_of(texts, [*self.files, *self.named], self.libraries, self.revision)

    @property
    def functions(self) -> Functions:
        return self._load().functions if self.sources else {}

    def report_files(self, keep: Callable[[FileDigests], None]) -> None:
        """Give ``keep`` the files that the functions have read in this process since last asked."""
        if self.sources:
            self._load().watch.report(
                lambda read: keep([(self._relative(path), digest) for path, digest in read])
            )

    def files_written(self) -> set[str]:
        """What the functions have written in this process."""
        return set(map(self._relative, list(self._load().watch.written))) if self.sources else set()

    def digest_now(self, path: str) -> str:
        url = storage.normalize(path, self.folder)
        if storage.is_local(url):
            return file_digest(url)
        return storage.stat(url).fingerprint if storage.exists(url) else ABSENT

    def _relative(self, url: str) -> str:
        return url.removeprefix(storage.join(self.folder, ""))

    def _load(self) -> _Loaded:
        with _loading:
            if self.build not in _loads:
                _loads[self.build] = _run_sources(self.sources)
                for old in list(_loads)[:-_LOADS_KEPT]:
                    del _loads[old]
            return _loads[self.build]


def read_code(
    spec: Spec, folder: str, is_output: Callable[[str], bool] = lambda path: False
) -> UserCode:
    """Loads the functions, to see what they import and read while they load.

    ``is_output`` tells the files that builds or their functions write, which are no inputs.
    """
    steps = [step for each in spec.fields.values() for step in each.transform or ()]
    functions = [step for step in steps if isinstance(step, Function)]
    if not functions:
        return UserCode()
    names = sorted({step.name for step in functions if not step.given})
    build = uuid.uuid4().hex
    # Nothing proves that a Python object is the one that an earlier build called.
    revision = build if any(step.given for step in functions) else ""
    code = UserCode(folder, {n: _find(n, folder) for n in names}, revision=revision, build=build)
    patterns = [pattern for step in functions for pattern in step.files or ()]
    declared = [code._relative(m.file.url) for p in patterns for m in storage.find(p, folder)]
    files = [(path, code.digest_now(path)) for path in declared]
    code.report_files(files.extend)
    code = replace(code, files=sorted(set(files)))
    return _with_mentions(code, is_output) if names else code


def _with_mentions(code: UserCode, is_output: Callable[[str], bool]) -> UserCode:
    watch = code._load().watch
    modules = (storage.normalize(path, code.folder) for path, _ in code.files)
    texts = dict(code.sources.values()) | {
        url: storage.read_bytes(url)
        for url in modules
        if url.endswith(".py") and os.path.isfile(url)
    }
    libraries: list[tuple[str, ...]] = [
        (name, str(getattr(module, "__version__", "")), file_digest(str(module.__file__)))
        for name, module in sorted(watch.libraries.items())
        if getattr(module, "__file__", None)
    ]
    loaded = {*watch.libraries, *watch.own_modules, "tensorfmt"}
    libraries += late_packages(list(texts.values()), loaded)
    found = {
        path for url, text in texts.items() for path in files_named(text, os.path.dirname(url))
    }
    paths = {code._relative(path) for path in found - set(texts) if watch.can_be_input(path)}
    paths -= {*dict(code.files), *code.files_written()}
    named = [(path, code.digest_now(path)) for path in sorted(paths) if not is_output(path)]
    return replace(code, libraries=libraries, named=named)


def _find(name: str, folder: str) -> FunctionFile:
    home = name.rpartition(":")[0]
    try:
        if not home.endswith(".py"):
            module = importlib.util.find_spec(home)
            home = (module and module.origin) or ""
        url = storage.normalize(home, folder)
        return FunctionFile(url, storage.read_bytes(url))
    except (ImportError, ValueError, NotFoundError):
        remedy = "Name a .py file beside the spec, or an installed module"
        raise UsageError(f"the source of {name} cannot be found", remedy=remedy) from None


def _package_of(name: str, url: str) -> str:
    home = name.rpartition(":")[0]
    if home.endswith(".py"):
        return ""
    return home if url.endswith("/__init__.py") else home.rpartition(".")[0]


def _run_sources(sources: Mapping[str, FunctionFile]) -> _Loaded:
    folders, packages = [], []
    for name, (url, _) in sources.items():
        if package := _package_of(name, url):
            packages.append(url.rsplit("/", package.count(".") + 1)[0])
        elif storage.is_local(url):
            folders.append(os.path.dirname(url))
    watch = Watch(folders, packages)
    return _Loaded({name: _run(name, source, watch) for name, source in sources.items()}, watch)


def _run(name: str, source: FunctionFile, watch: Watch) -> Callable[[pa.RecordBatch], Any]:
    module = types.ModuleType(f"tensorfmt_function_{key_of(name, source.url)}")
    module.__file__, module.__package__ = source.url, _package_of(name, source.url)
    vars(module)["__builtins__"] = watch.builtins
    sys.modules[module.__name__] = module
    try:
        with watch.active():
            exec(compile(source.text, source.url, "exec"), vars(module))
        function = getattr(module, name.rpartition(":")[2])
    except Exception as failure:
        cause = f"{name} cannot be loaded: {type(failure).__name__}: {failure}"
        raise UsageError(cause, remedy="Correct the file or the name") from failure

    def watched(batch: pa.RecordBatch) -> Any:
        with watch.active():
            return function(batch)

    return watched
