"""Runs `init` as the command does, and builds what it wrote."""

import re
import shlex
import tomllib

import numpy as np
import pytest

import tensorfmt
from tensorfmt.cli import app
from tensorfmt.cli.spelling import as_flags


class Starter:
    def __init__(self, project, capsys):
        self.project, self._capsys = project, capsys

    def init(self, path, *flags):
        arguments = ["init", str(path), "--spec", str(self.project.spec), "--overwrite", *flags]
        app(arguments, standalone_mode=False)
        self.printed, self.said = self._capsys.readouterr()
        self.text = self.project.spec.read_text()
        self.spec = tomllib.loads(self.text)

    def build(self, path, *flags):
        """Each field's values in the train split, built with the command that `init` printed."""
        self.init(path, *flags)
        variables = dict(re.findall(r"--var (\w+)=(\S+)", self.said))
        assert f"for {self.project.build(workers=1, variables=variables).rows:,} s" in self.said
        self.types = {field["name"]: field for field in self.project.manifest["schema"]}
        return {name: plain(values) for name, values in self.project.samples().items()}

    def on(self, content, *flags, name="a.csv"):
        return self.build(self.project.write(name, content), *flags)

    def refusal(self, content, *flags, name="a.csv"):
        with pytest.raises(tensorfmt.Error) as caught:
            self.init(self.project.write(name, content), *flags)
        assert not self.project.spec.exists()
        return as_flags(str(caught.value))

    def follow(self, message, flag):
        """The words of the first run of flags in a message that starts with ``flag``."""
        word = r"(?:'[^']*'|[^\s'])+?(?=[.,;]?(?:\s|$))"
        return shlex.split(re.search(rf"(?={flag})(--[\w-]+ {word} ?)+", message)[0])


def plain(values):
    """With float32 values as the short decimals that they were written as."""
    if isinstance(values, list):
        return [plain(value) for value in values]
    is_float32 = isinstance(values, float) and abs(values) < 1e6
    return float(str(np.float32(values))) if is_float32 else values
