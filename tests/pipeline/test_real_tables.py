"""Public samples, from the raw file to slot batches, against a plain Python reading of them."""

import csv
import gzip
import math
from collections import Counter

import numpy as np
import pytest
import xxhash

import tensorfmt
from tensorfmt import recordio, slots
from tests.projects import TABLE

CLICKS = """
[fields.counts]
columns = "1:14"
dtype = "float32"
missing = 0
transform = [{ clip = { min = 0 } }, "log1p"]
slot = "dense"
[fields.ids]
columns = "14:40"
missing = ""
transform = [{ hash = 1000001 }]
slot = "sparse"
[fields.label]
columns = 0
slot = "index"
dim = 2
[batches]
size = 64
"""


def header_words(project):
    header = recordio.Reader(tensorfmt.open_dataset(project.out).batch_files)[0]
    assert slots.encode_header(slots.decode_header(header)) == header
    return np.frombuffer(header, "<i4").tolist()


@pytest.mark.parametrize("form", ["csv", "tsv.gz"])
def test_click_logs(project, shared, form):
    text = (shared / "samples/criteo_sample.csv").read_text()
    _, *rows = csv.reader(text.splitlines())
    tabs = "".join("\t".join(row) + "\n" for row in rows)
    project.write(f"clicks.{form}", text if form == "csv" else gzip.compress(tabs.encode()))
    source = (
        f'[[source]]\npaths = "clicks.*"\nformat = "csv"\nheader = {str(form == "csv").lower()}\n'
    )
    project.build(source + CLICKS)

    stored = project.read()
    counts = [[math.log1p(max(float(cell or 0), 0)) for cell in row[1:14]] for row in rows]
    ids = [
        [xxhash.xxh32_intdigest(f"{i}{row[i]}".encode()) % 1000001 for i in range(14, 40)]
        for row in rows
    ]
    assert stored["counts"].tobytes() == np.array(counts, "f4").tobytes()
    assert stored["ids"].tolist() == ids
    assert sum(project.manifest["missing"].values()) == 1101
    assert header_words(project) == [3, 0, 0, 13, 1, 1000001, 3, 2]
    served = tensorfmt.open_transforms(project.out)(rows)
    assert all(served[name].tobytes() == stored[name].tobytes() for name in stored)

    project.build(source + CLICKS.replace('slot = "sparse"', 'slot = "sparse"\nper_column = true'))
    assert np.stack(list(project.read().values())[1:27], axis=1).tolist() == ids
    assert header_words(project)[0] == 28


def test_behaviour_sequences_share_a_vocabulary(project, shared):
    path = shared / "samples/paddlerec_din_sequences.txt"
    project.build(f"""{TABLE.replace("*.csv", str(path))}delimiter = ";"
        [fields.history]
        columns = 0
        separator = " "
        transform = [{{ last = 50 }}, {{ vocab = {{ name = "items", min_count = 2 }} }}]
        slot = "index"
        [fields.target]
        columns = 2
        transform = [{{ vocab = {{ name = "items" }} }}]
        slot = "index"
        [batches]
        size = 16
    """)
    rows = [line.split(";") for line in path.read_text().splitlines()]
    histories, targets = [row[0].split()[-50:] for row in rows], [row[2] for row in rows]
    counts = Counter(item for items in [*histories, targets] for item in items)
    tokens = sorted((t for t in counts if counts[t] >= 2), key=lambda t: (-counts[t], t))
    ids = {token: number for number, token in enumerate(tokens, 2)}
    assert project.samples() == {
        "history": [[ids.get(item, 1) for item in items] for items in histories],
        "target": [ids.get(item, 1) for item in targets],
    }
    assert header_words(project) == [2, 1, 3, len(ids) + 2, 3, len(ids) + 2]


def test_nested_lists_are_sub_sequences_and_come_first(project):
    project.write("a.csv", "1 2|3,0\n4,1\n")
    nested = '[fields.visits]\ncolumns = 0\nseparator = ["|", " "]\nslot = "index"\ndim = 5\n'
    flat = '[fields.y]\ncolumns = 1\nslot = "index"\ndim = 2\n'
    assert "fields.visits" in project.refuse(
        f"{TABLE}{flat}{nested}[batches]\nsize = 2", tensorfmt.UsageError
    )
    project.build(f"{TABLE}{nested}{flat}[batches]\nsize = 2")
    batch = recordio.Reader(tensorfmt.open_dataset(project.out).batch_files)[1]
    data, sequences, sub_sequences = [4, 1, 2, 3, 4, 2, 0, 1], [2, 0, 3, 2, 0, 1], [3, 0, 2, 3]
    assert np.frombuffer(batch, "<i4").tolist() == [2, *data, *sequences, *sub_sequences]


def test_labels_from_the_path(project):
    for name in ("cat/1", "cat/2", "dog/1"):
        project.write(f"images/{name}.csv", f"1,2,1,2,{len(name)},{name[-1]}")
    project.build("""
        source = [{ paths = "images/*/*.csv", format = "rml-csv", name = "x", per_file = true }]
        [fields]
        x = { slot = "dense" }
        y = { from_path = '^(\\w+)/', transform = [{ classes = ["cat", "dog"] }], slot = "index" }
        number = { from_path = '(\\d+)\\.csv', dtype = "int8" }
        [batches]
        size = 2
    """)
    assert project.samples() == {"x": [[5, 1], [5, 2], [5, 1]], "y": [0, 0, 1], "number": [1, 2, 1]}
