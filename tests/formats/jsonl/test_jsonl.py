import datetime
import gzip
import json
import math
import random
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tensorfmt
from tensorfmt import DataError, UsageError, columns, limits, storage
from tensorfmt.formats.base import Pick, good_batches
from tensorfmt.formats.jsonl import reading
from tests.formats import files
from tests.formats.arrow.every_type import COLUMNS, NESTINGS
from tests.formats.tables import outcomes, rows_of


def reader(text, name="t.jsonl", **options):
    data = text.encode() if isinstance(text, str) else text
    source = storage.Input(storage.File(name, len(data), ""), data)
    return reading.JsonlReader(source, reading.JsonlOptions.parse(options))


def read(text, *picks, **options):
    table = reader(text, **options)
    return rows_of(good_batches(table.pick(picks) if picks else table.stored_blocks(), "t"))


def lines_of(values):
    return "".join(f'{{"a": {value}}}\n' for value in values)


@pytest.mark.parametrize(
    ("values", "type_"),
    [
        ([1, -(2**63), 2**63 - 1], pa.int64()),
        ([0, 2**53 + 1, 2**64 - 1], pa.uint64()),
        ([2**53, -(2**53), 0.1], pa.float64()),
        ([2**53 + 1, 0.5], pa.string()),
        ([-1, 2**63], pa.string()),
        ([2**64], pa.string()),
        ([-(2**63) - 1], pa.string()),
    ],
)
def test_every_number_is_kept_exactly(values, type_):
    assert reader(lines_of(values)).schema == columns.schema_of({"a": type_})
    assert read(lines_of(values)) == [[str(v) if type_ == pa.string() else v] for v in values]


def test_keys_and_types_follow_from_all_rows(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 50)
    text = '{"a": 1, "b": [], "c": 7}\n' * 99 + '{"b": [true], "a": 0.5, "c": "x", "d": {"e": 1}}'
    assert reader(text).schema == pa.schema(
        [
            pa.field("a", pa.float64(), False),
            pa.field("b", pa.list_(pa.bool_()), False),
            pa.field("c", pa.string(), False),
            pa.field("d", pa.struct({"e": pa.int64()})),
        ]
    )
    assert read(text)[-2:] == [[1, [], "7", None], [0.5, [True], "x", {"e": 1}]]


def random_value(rng, form):
    if rng.random() < 0.1:
        return None
    if isinstance(form, list):
        return [random_value(rng, form[0]) for _ in range(rng.randrange(4))]
    if isinstance(form, dict):
        keys = rng.sample(list(form), rng.choice([len(form), rng.randrange(len(form) + 1)]))
        return {key: random_value(rng, form[key]) for key in keys}
    return {
        "text": "".join(rng.choices('a "\\/\n\0é€😀{[,', k=rng.choice([0, 3, 90]))),
        "int": rng.randrange(-(2**63), 2**63) >> rng.randrange(64),
        "float": rng.choice([rng.gauss(0, 1) * 10.0 ** rng.randrange(-40, 40), -math.inf]),
        "bool": rng.random() < 0.5,
    }[form]


def random_form(rng, depth=0):
    choice = rng.randrange(6 if depth < 3 else 4) if depth else 5
    if choice < 4:
        return ["text", "int", "float", "bool"][choice]
    keys = rng.sample(["a", "b", "é\n", "", "a longer key 1", "a longer key 2"], 3)
    inner = {key: random_form(rng, depth + 1) for key in keys}
    return inner if choice == 5 else [inner[keys[0]]]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def random_lines(rng):
    form = random_form(rng)
    rows = [{"n": n} | (random_value(rng, form) or {}) for n in range(rng.randrange(1, 20))]
    styles = [{}, {"ensure_ascii": False, "separators": ",:"}, {"separators": (" ,\t", " : ")}]
    return rows, [json.dumps(row, **rng.choice(styles)).encode() for row in rows]


def test_agrees_with_the_standard_library_both_ways(monkeypatch, tmp_path):
    rng = random.Random(0)
    for _ in range(60):
        monkeypatch.setattr(reading, "BLOCK_BYTES", rng.choice([300, 1 << 20]))
        rows, lines = random_lines(rng)
        table = reader(
            rng.choice([b"", b"\xef\xbb\xbf"]) + rng.choice([b"\n", b"\r\n \n"]).join(lines)
        )
        batch = pa.concat_batches(list(good_batches(table.stored_blocks(), "t")))
        batch.validate(full=True)
        assert without_nulls(batch.to_pylist()) == without_nulls(rows)
        files.write("jsonl", tmp_path / "a.jsonl", batch, step=7)
        written = (tmp_path / "a.jsonl").read_bytes().splitlines()
        assert list(map(json.loads, written)) == batch.to_pylist()


def is_row(line):
    def unique(pairs):
        return dict(pairs) if len(dict(pairs)) == len(pairs) else int("a key twice")

    try:
        value = json.loads(line.decode(), object_pairs_hook=unique)
        return bool(json.dumps(value, ensure_ascii=False).encode()) and isinstance(value, dict)
    except ValueError:
        return False


def test_a_line_is_bad_just_when_the_standard_library_says_so(monkeypatch):
    rng, damage = random.Random(1), [*(bytes([b]) for b in b'{}[]",:\\0-+.eu \t\xff\x01'), b""]
    for _ in range(60):
        lines = [bytearray(line) for line in random_lines(rng)[1]]
        for line in lines[1:]:
            at = rng.randrange(len(line))
            line[at : at + rng.randrange(2)] = rng.choice(damage)
        monkeypatch.setattr(reading, "BLOCK_BYTES", 300)
        table = reader(b"\n\n".join(lines))
        found = outcomes(table.pick([Pick("n", ("n",), nullable=True)]))
        unread = [n for n, row in found if isinstance(row, tuple) and not row[0][0]]
        assert unread == [2 * n + 1 for n, line in enumerate(lines) if not is_row(line)]
        survey = table.survey(200)
        assert survey.rows == len(found) == len(lines)
        point = survey.seek_points[-1]
        assert outcomes(table.pick([Pick("n", ("n",), nullable=True)], point)) == found[point.row :]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"a": 1', "is not valid JSON"),
        (b'{"a": 1}{"a": 2}', "one JSON object on each line"),
        (b"[1]", "is not a JSON object"),
        (b'{"a": 1, "\\u0061": 2}', "has the key 'a' twice"),
        (b'{"b": "\xe9"}', "is not UTF-8"),
        (b'{"b": "\\ud83d"}', "half of a surrogate pair"),
        (b'{"b": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested more than 32 deep"),
        (b'{"a": [1]}', "column a: '.1.' is not a single value"),
        (b'{"a": 1e999}', "column a: '1e999' does not fit float64"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_one_bad_row(line, message):
    text = b'{"a": 1}\n\n' + line + b'\n{"a": 2}\n'
    with pytest.raises(DataError, match=f"line 3.*{message}"):
        read(text)
    first, (_, causes), last = outcomes(reader(text).pick([Pick("p", ("a",), "float64")]))
    assert (first, len(causes), last) == ((1, [1]), 1, (4, [2]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps([{"a": 1}], indent=1), "line 1: .*one JSON object on each line"),
        (gzip.compress(b'{"a": 1}\n', mtime=0), "Add .gz"),
        ("{}\n", "no line has a key"),
    ],
)
def test_a_file_of_something_else(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_too_many_keys(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 20)
    for size in 30, 9999:
        monkeypatch.setattr(reading, "BLOCK_BYTES", size)
        assert len(read("".join(f'{{"{n}": 1}}\n' for n in range(20)))) == 20
        with pytest.raises(DataError, match="more than 20 different keys"):
            read("".join(f'{{"{n}": 1}}\n' for n in range(21)))


def test_values_of_mixed_forms_can_be_kept_as_text():
    text = lines_of(['{"b": [1, 2]}', '{"b": "x\\n"}', '{"b": {"c":null}}'])
    with pytest.raises(DataError, match=r'column a\.b: .*`as_text = \["a\.b"\]`'):
        read(text)
    assert [row["b"] for (row,) in read(text, as_text=["a.b"])] == ["[1, 2]", "x\n", '{"c":null}']


def test_picks():
    text = '{"x": [1.00000005960464477539063], "u": 1, "v": "2"}\n{"x": [], "v": "3"}\n'
    picks = Pick("x", ("x",), "float32"), Pick("uv", ("u", "v"), "int8", -1)
    assert read(text, *picks) == [[[1 + 2**-23], [1, 2]], [[], [-1, 3]]]  # rounded once
    with pytest.raises(DataError, match="line 2, column u: the value is null"):
        read(text, Pick("u", ("u",)))


def test_files_share_their_keys_and_types(tmp_path):
    (parts := tmp_path / "parts").mkdir()
    (parts / "0.jsonl").write_text("")
    (parts / "1.jsonl").write_text('{"a": 1, "m": {"x": 1}}\n')
    (parts / "2.jsonl.gz").write_bytes(gzip.compress(b'{"late": "z", "m": {"y": 2}, "a": 0.5}\n'))
    tensorfmt.convert(parts, tmp_path / "a.parquet", columns=["a", "m.y", "late"])
    found = pq.read_table(tmp_path / "a.parquet").to_pydict()
    assert found == {"a": [1, 0.5], "m.y": [None, 2], "late": [None, "z"]}


def test_what_is_written(tmp_path):
    batch = pa.record_batch(
        {
            "t": columns.from_numpy(np.arange(4, dtype="u1").reshape(1, 2, 2)),
            "f": pa.array([[0.1, math.nan, None]], pa.large_list(pa.float32())),
            "d": pa.array(["é\x1f"]).dictionary_encode(),
            "day": [datetime.date(2020, 1, 2)],
        }
    )
    files.write("jsonl", path := tmp_path / "a.jsonl", batch)
    expected = '{"t":[[0,1],[2,3]],"f":[0.1,NaN,null],"d":"é\\u001f","day":"2020-01-02"}\n'
    assert path.read_text() == expected
    with pytest.raises(UsageError, match="column b: JSON cannot hold binary"):
        files.write("jsonl", path, pa.record_batch({"b": [b"x"]}))


@pytest.mark.parametrize("name", COLUMNS)
def test_every_arrow_type_is_written_as_json_or_refused(tmp_path, name):
    for nested in NESTINGS.values():
        with suppress(UsageError):
            files.write(
                "jsonl", tmp_path / "a.jsonl", pa.record_batch({"a": nested(COLUMNS[name])})
            )
            rows = map(json.loads, (tmp_path / "a.jsonl").read_bytes().splitlines())
            assert [list(row) for row in rows] == [["a"]] * 4
