"""The examples of the spec's pages give the samples that they show."""

import json
import re
import tomllib

import numpy as np
import pytest

import tensorfmt
from tests.guides import ROOT


def samples(output, split="train"):
    data = tensorfmt.open_dataset(output, split)
    table = data.take(range(len(data)))
    rows = table.to_pylist()
    for field in table.schema:
        for row in rows if hasattr(field.type, "shape") else ():
            row[field.name] = np.reshape(row[field.name], field.type.shape).tolist()
    return rows


@pytest.mark.parametrize("page", ["spec.md", "transforms.md"])
def test_each_spec_builds_and_gives_the_json_after_it(page, project, monkeypatch):
    project.folder.mkdir()
    monkeypatch.chdir(project.folder)
    names = {"tensorfmt": tensorfmt}
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    source = output = None
    for number, (kind, text) in enumerate(blocks):
        if kind == "text":
            for name, content in re.findall(r"^==> (\S+) <==\n(.*?)(?=^==>|\Z)", text, re.M | re.S):
                project.write(name, content)
        elif kind == "python":
            exec(text, names)
            if named := re.match(r"# (\S+\.py)", text):
                project.write(named[1], text)
        elif kind == "toml":
            spec, output = tomllib.loads(text), f"out-{number}"
            source = spec.setdefault("source", source)
            tensorfmt.build(spec, output)
        else:
            shown = json.loads("[" + text.replace("}\n{", "},{") + "]")
            splits = shown[0] if "train" in shown[0] else {"train": shown}
            assert {split: samples(output, split) for split in splits} == splits


def test_each_step_gives_the_rows_in_its_table(tmp_path):
    page = (ROOT / "docs/transforms.md").read_text()
    table = re.findall(r"^\| `(.*?)` \| `(.*?)` \| `(.*?)` \|", page, re.M)
    assert table
    for number, (step, given, shown) in enumerate(table):
        field = tomllib.loads(f"transform = [{step}]")
        spec = {"source": {"data": {"x": json.loads(f"[{given}]")}}, "fields": {"x": field}}
        output = tensorfmt.build(spec, tmp_path / str(number)).output
        found = [row["x"] for row in samples(output)]
        assert np.round(found, 3).tolist() == json.loads(f"[{shown}]"), step
