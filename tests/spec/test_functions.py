"""What a user's functions import and read counts in the version."""

import importlib.metadata
import shutil
import sys

import pyarrow.compute as pc
import pytest

import tensorfmt
from tests.projects import NAMED_TABLE

SPEC = (
    NAMED_TABLE
    + '[shards]\nsize = "16"\n'
    + '[fields.n]\ntransform = [{ function = { name = "prep.py:f", input = "int64" } }]\n'
)
HEAD = """import importlib, functools, os, pathlib
from concurrent.futures import ThreadPoolExecutor
HERE = pathlib.Path(__file__).parent
"""
TIMES = "def f(batch):\n    return batch['n'].to_numpy() * ({} if len(batch) else 1)\n"
READ = "int((HERE / 'k.txt').read_text())"
NATIVE = "import pyarrow\n" + TIMES.format("int(pyarrow.OSFile({}).read())")

WAYS = {
    "import": ("import factors\n" + TIMES.format("factors.K"), "factors.py", "K = {}"),
    "import in turn": ("import outer\n" + TIMES.format("outer.K"), "factors.py", "K = {}"),
    "package": ("from pack import a\n" + TIMES.format("a.K"), "pack/b.py", "K = {}"),
    "late import": (TIMES.format("__import__('factors').K"), "factors.py", "K = {}"),
    "import_module": (TIMES.format("importlib.import_module('factors').K"), "factors.py", "K = {}"),
    "read at import": (f"K = {READ}\n" + TIMES.format("K"), "k.txt", "{}"),
    "read when called": (TIMES.format(READ), "k.txt", "{}"),
    "in a thread": (
        TIMES.format(f"ThreadPoolExecutor().submit(lambda: {READ}).result()"),
        "k.txt",
        "{}",
    ),
    "cached": (f"k = functools.cache(lambda: {READ})\n" + TIMES.format("k()"), "k.txt", "{}"),
    "native code": (NATIVE.format("str(HERE / 'side' / 'in' / 'k.txt')"), "side/in/k.txt", "{}"),
    "f-string": (NATIVE.format("f'{HERE}/k-{1 + 1}.txt'"), "k-2.txt", "{}"),
}


def prepare(project, code):
    project.write("a.csv", "n\n1\n")
    project.write("b.csv", "n\n10\n")
    project.write("outer.py", "from factors import K")
    project.write("pack/__init__.py", "")
    project.write("pack/a.py", "from .b import K")
    project.write("prep.py", HEAD + code)
    project.set_spec(SPEC)


@pytest.mark.parametrize(("code", "path", "text"), WAYS.values(), ids=WAYS)
def test_editing_what_a_function_uses_rebuilds_every_row(project, code, path, text):
    prepare(project, code)
    project.write(path, text.format(2))
    project.build()
    assert project.build().status == "unchanged"
    project.write(path, text.format(3))
    assert project.build().status == "published"
    assert project.samples()["n"] == [3, 30]
    project.write(path, text.format(4))
    project.write("c.csv", "n\n100\n")
    project.build()
    assert project.samples()["n"] == [4, 40, 400]
    project.write("d.csv", "n\n1000\n")
    assert project.build().reused_units == 3


def test_a_module_that_the_caller_has_imported_is_read_again(project, tmp_path, monkeypatch):
    prepare(project, "import elsewhere\n" + TIMES.format("elsewhere.K"))
    (tmp_path / "elsewhere.py").write_text("K = 2")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("elsewhere")
    (tmp_path / "elsewhere.py").write_text("K = 3")
    project.build()
    assert project.samples()["n"] == [3, 30]
    sys.modules.pop("elsewhere")


def test_the_manifest_remembers_files_when_the_work_folder_is_lost(project):
    prepare(project, TIMES.format(READ))
    for factor in (2, 3, 4, 2):
        project.write("k.txt", str(factor))
        project.build()
        assert project.samples()["n"] == [factor, 10 * factor]
        shutil.rmtree(project.out / ".work")


def test_a_file_that_appears_later_counts(project):
    fallback = "def k():\n    try:\n        return %s\n    except OSError:\n        return 1\n"
    prepare(project, fallback % READ + TIMES.format("k()"))
    project.build()
    project.write("k.txt", "5")
    project.build()
    assert project.samples()["n"] == [5, 50]


@pytest.mark.parametrize(
    "found", ["os.path.exists(HERE / 'more/k.txt')", "len(list((HERE / 'more').glob('*.txt')))"]
)
def test_a_file_that_a_function_only_looks_for_counts(project, found):
    prepare(project, TIMES.format(f"1 + {found}"))
    project.build()
    project.write("more/k.txt", "")
    project.build()
    assert project.samples()["n"] == [2, 20]


def test_upgrading_a_package_that_is_imported_inside_a_function_rebuilds(project, monkeypatch):
    prepare(project, TIMES.format(2).replace("return", "import numpy; return"))
    project.build()
    assert project.build().status == "unchanged"
    version = importlib.metadata.version
    monkeypatch.setattr(importlib.metadata, "version", lambda p: version(p) + "1" * (p == "numpy"))
    assert project.build().reused_units == 0


def test_a_file_that_changes_during_a_build_mixes_nothing(project):
    edit = "os.system(f'test -e {HERE}/edit && echo 3 > {HERE}/k.txt')"
    prepare(project, TIMES.format(f"[{READ}, {edit}][0]"))
    project.write("k.txt", "2")
    flag = project.write("edit", "")
    assert "k.txt: a function reads this file, and it changed" in project.refuse(workers=1)
    flag.unlink()
    project.write("k.txt", "2")
    project.build()
    assert project.samples()["n"] == [2, 20]


def test_a_functions_own_output_is_no_input(project):
    log = "(HERE / 'a.log').write_text(os.urandom(8).hex()), (HERE / 'a.log').read_text()"
    prepare(project, TIMES.format(f"[2, {log}][0]"))
    project.build()
    assert project.build().status == "unchanged"


def test_no_trace_of_a_credentials_file_is_stored(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".netrc").write_text("2")
    prepare(project, TIMES.format("int(open(os.path.expanduser('~/.netrc')).read())"))
    project.build()
    assert project.samples()["n"] == [2, 20]
    assert "netrc" not in str(project.manifest)


def test_files_declares_what_python_cannot_see(project):
    prepare(project, NATIVE.format("str(HERE / 'K.TXT'.lower())"))
    for factor in (2, 3):
        project.write("k.txt", str(factor))
        project.build(SPEC.replace('"int64"', '"int64", files = "*.txt"'))
        assert project.samples()["n"] == [factor, 10 * factor]


def test_callables_are_functions_and_are_never_taken_for_the_same(project):
    factors = {"a": 2, "b": 5}

    def times(name):
        return lambda batch: pc.multiply(batch[name].cast("int64"), factors[name])

    spec = {
        "source": {"paths": str(project.write("a.csv", "n\n1\n")), "format": "csv", "header": True},
        "fields": {
            "a": {"columns": "n", "transform": [times("a")]},
            "b": {"columns": "n", "transform": [{"function": times("b")}]},
        },
    }
    tensorfmt.build(spec, project.out)
    factors["a"] = 3
    assert tensorfmt.build(spec, project.out).reused_units == 0
    assert project.samples() == {"a": [3], "b": [5]}
    with pytest.raises(tensorfmt.UsageError, match=r"functions=\{'a.0': ...\}"):
        tensorfmt.open_transforms(project.out)([["2"]])
    served = tensorfmt.open_transforms(project.out, None, {"a.0": times("a"), "b.0": times("b")})
    assert served.arrow([["2"]]).to_pydict() == {"a": [6], "b": [10]}
