"""From one version to the next, rows keep their splits and values their ids."""

import gzip
import json
import tomllib

import pytest
import xxhash

import tensorfmt
from tests.projects import NAMED_TABLE

RATIOS = "[split]\nratios = { train = 0.5, test = 0.5 }\n"
N = '[fields.n]\ndtype = "int64"\n'


def table(project, name, start, user="{}"):
    rows = (f"{n},{user.format(n % 20)}\n" for n in range(start, start + 40))
    return project.write(name, "n,user\n" + "".join(rows))


def source(paths, more=""):
    return NAMED_TABLE.replace('"*.csv"', json.dumps(paths)) + more


def refuse(project, spec=None):
    """The message, and the keys that it says to set."""
    message = project.refuse(spec, tensorfmt.UsageError)
    return message, tomllib.loads(message.partition("\n")[2].rpartition("\n")[0])


def follow(project, keys):
    spec = tomllib.loads(project.spec.read_text())
    spec["source"][0] |= keys.get("source", [{}])[0]
    spec.get("split", {}).update(keys.get("split", {}))
    for name, field in keys.get("fields", {}).items():
        spec["fields"][name] |= field
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        tensorfmt.build(spec)


def as_release_0_2(project):
    """Takes out of the manifest what that release did not record."""
    manifest = project.manifest
    for entry in manifest["inputs"]:
        del entry["name"], entry["digest"]
    manifest["recipe"].pop("split_keys", None)
    manifest["spec"]["source"][0].pop("root", None)
    manifest["spec"]["split"].pop("by_as", None)
    (project.version / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("old", [False, True])
def test_widening_a_glob_stops_and_root_keeps_the_split(project, old):
    table(project, "data/a.csv", 0)
    project.build(source("data/*.csv") + N + RATIOS)
    before = project.samples("test")["n"]
    if old:
        as_release_0_2(project)
    table(project, "more/a.csv", 40)
    message, keys = refuse(project, source("*/*.csv") + N + RATIOS)
    assert "data/a.csv would be named 'data/a.csv', not 'a.csv'" in message
    assert keys == {"source": [{"root": "data"}]}
    follow(project, keys)
    assert [n for n in project.samples("test")["n"] if n < 40] == before


def test_per_day_globs_of_release_0_2_keep_their_split(project):
    table(project, "d1/a.csv", 0), table(project, "d2/a.csv", 40)
    paths = ["d1/*.csv", "d2/*.csv"]
    project.build(source(paths, 'root = ["d1", "d2"]\n') + N + RATIOS)
    before = project.samples("test")
    as_release_0_2(project)
    follow(project, refuse(project, source(paths) + N + RATIOS)[1])
    assert project.samples("test") == before


def test_a_renamed_file_stops_a_split_by_row_but_not_one_by_value(project):
    table(project, "a.csv", 0)
    project.build(NAMED_TABLE + N + RATIOS)
    (project.folder / "a.csv").rename(project.folder / "b.csv")
    assert "Restore a.csv in place of b.csv" in refuse(project)[0]
    assert project.build(force=True).status == "published"
    project.build(NAMED_TABLE + N + RATIOS + 'by = "user"')
    (project.folder / "b.csv").rename(project.folder / "c.csv")
    project.build()


def test_counting_rows_from_another_line_stops(project):
    table(project, "a.csv", 0)
    spec = '[fields.n]\ncolumns = 0\ndtype = "string"\n' + RATIOS
    project.build(NAMED_TABLE.replace("true", "false") + spec)
    assert refuse(project, NAMED_TABLE + spec)[1]["source"] == [{"header": False, "skip": 0}]


def test_a_key_that_a_field_reads_as_a_number_counts_as_that_number(project):
    (
        table(project, "a.csv", 0),
        table(project, "b.csv", 40, "{}.0"),
        table(project, "c.csv", 80, "0{}"),
    )
    project.build(NAMED_TABLE + '[fields.user]\ndtype = "int64"\n' + RATIOS + 'by = "user"')
    in_test = [user for user in range(20) if xxhash.xxh3_64_intdigest(b"%d" % user) < 2**63]
    assert project.samples("test")["user"] == in_test * 6


@pytest.mark.parametrize("by", ['["n", "user"]', '"0:2"', '"both"'])
def test_several_columns_make_one_key(project, by):
    pairs = [(n % 7, n % 5) for n in range(140)]
    project.write("a.csv", "n,user\n" + "".join(f"{n},{user}.50\n" for n, user in pairs))
    fields = '[fields.both]\ncolumns = "0:2"\ndtype = "float32"\n'
    project.build(f"{NAMED_TABLE}{fields}{RATIOS}by = {by}")
    in_test = [
        [n, u + 0.5] for n, u in pairs if xxhash.xxh3_64_intdigest(b"%d\xff%d.5" % (n, u)) < 2**63
    ]
    assert project.samples("test")["both"] == in_test


@pytest.mark.parametrize(("user", "stops"), [("{}", False), ("{:03}", True)])
def test_keys_that_release_0_2_took_as_text_stop_only_if_it_matters(project, user, stops):
    table(project, "a.csv", 0, user)
    spec = NAMED_TABLE + '[fields.user]\ndtype = "int64"\n' + RATIOS + 'by = "user"\n'
    project.build(spec + 'by_as = "text"')
    before = project.samples("test")
    as_release_0_2(project)
    if stops:
        message, keys = refuse(project, spec)
        assert "'000' is '0' as a number" in message
        follow(project, keys)
    else:
        project.build(spec)
    assert project.samples("test") == before


@pytest.mark.parametrize(
    "columns",
    [
        'columns = "user"',
        'columns = ["n", "user"]',
        "columns = 1",
        'columns = ["n", "user"]\nper_column = true',
    ],
)
def test_a_moved_column_stops_and_salt_keeps_its_ids(project, columns):
    table(project, "b.csv", 0)
    project.build(f"{NAMED_TABLE}[fields.id]\n{columns}\ntransform = [{{ hash = 1000 }}]\n")
    before = project.samples()
    project.write("a.csv", "first,n,user\nx,0,0\n")
    message, keys = refuse(project)
    assert "the field 'id' would " in message
    follow(project, keys)
    assert project.samples() == {name: ids[:1] + ids for name, ids in before.items()}


@pytest.mark.parametrize("cells", ["from_path = '^([^/]+)'", 'columns = "_file"'])
def test_a_hashed_path_keeps_its_ids_when_paths_widen(project, cells):
    table(project, "data/shop/a.csv", 0)
    field = f"[fields.shop]\n{cells}\ntransform = [{{ hash = 1000 }}]\n"
    project.build(source("data/**/*.csv") + field)
    before = project.samples()
    message, keys = refuse(project, source("**/*.csv") + field)
    assert "the field 'shop' would get other values" in message
    follow(project, keys)
    assert project.samples() == before


def test_a_clash_of_names_does_not_relabel_files_but_moving_one_does(project):
    table(project, "train/cat_1.csv", 0), table(project, "test/dog_2.csv", 40)
    project.build(source(["train/*.csv", "test/*.csv"]) + "[fields.kind]\nfrom_path = '^([a-z]+)'")
    (project.folder / "test/dog_2.csv").rename(project.folder / "test/cow_2.csv")
    project.build()
    table(project, "test/cat_1.csv", 80)
    follow(project, refuse(project)[1])
    assert project.samples()["kind"][::40] == ["cat", "cow", "cat"]


def test_compressing_a_file_stops_a_split_by_row(project):
    path = table(project, "a.csv", 0)
    project.build(source("a.*") + N + RATIOS)
    project.write("a.csv.gz", gzip.compress(path.read_bytes()))
    path.unlink()
    assert "Restore a.csv in place of a.csv.gz" in refuse(project)[0]


def test_swapping_sources_stops_a_split_by_row(project):
    table(project, "x.csv", 0), project.write("y.csv", "label\n" + "1\n" * 40)
    project.build(source("x.csv") + source("y.csv") + RATIOS)
    assert "back to number 2" in refuse(project, source("y.csv") + source("x.csv") + RATIOS)[0]


@pytest.mark.parametrize("columns", ["0", '"0:2"', '"0:2"\nper_column = true'])
def test_a_position_keeps_its_column_when_another_file_is_first(project, columns):
    project.write("b.csv", "x,y\n1,2\n")
    project.build(f'{NAMED_TABLE}[fields.v]\ndtype = "int8"\ncolumns = {columns}')
    before = project.samples()
    project.write("a.csv", "y,x\n2,1\n")
    message, keys = refuse(project)
    assert "the field 'v' would read 'y'" in message
    follow(project, keys)
    assert project.samples() == {name: values * 2 for name, values in before.items()}


def test_a_key_chosen_by_position_stops_when_it_means_another_column(project):
    table(project, "b.csv", 0)
    project.build(NAMED_TABLE + N + RATIOS + "by = 1")
    before = project.samples("test")["n"]
    project.write("a.csv", "user,n\n0,100\n")
    follow(project, refuse(project)[1])
    assert [n for n in project.samples("test")["n"] if n < 100] == before


def test_salt_by_name_is_the_hash_of_name_and_text(project):
    names = ["a", "a rather long näme"]
    project.write("b.csv", ",".join(names) + "\nx,y\nz,\n")
    step = 'transform = [{ hash = { size = 1000, salt = "name" } }]'
    fields = f'[fields]\none = {{ columns = "a", {step} }}\n'
    project.build(f'{NAMED_TABLE}{fields}both = {{ columns = {names}, missing = "", {step} }}')
    project.write("a.csv", "first," + ",".join(names) + "\n0,x,y\n")
    project.build()
    ids = [
        [
            xxhash.xxh32_intdigest((name + text).encode()) % 1000
            for name, text in zip(names, row, strict=True)
        ]
        for row in [("x", "y"), ("x", "y"), ("z", "")]
    ]
    assert project.samples() == {"one": [row[0] for row in ids], "both": ids}
