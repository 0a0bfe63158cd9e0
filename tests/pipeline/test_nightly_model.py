"""Slides a window through late files, kills, rollbacks and prunes, beside a plain model."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

import tensorfmt
from tensorfmt.storage import local
from tensorfmt.versions import catalog, pruning
from tests.pipeline.nights import NIGHTLY, ids_by_row, night, vocabulary, write_day

MAX_SIZE = 30
SPEC = NIGHTLY.replace("max_size = 12", f"max_size = {MAX_SIZE}") + "[shards]\nsize = 200\n"


@dataclass
class Model:
    """One version. `files` maps a day and a part to that file's items."""

    files: dict
    tokens: list
    counted: dict  # each file's items, as they were last counted
    known: dict  # for each file, its content, whether it was train, and how many tokens it saw

    def grown(self, files, last_day):
        files = {key: items for key, items in files.items() if last_day - 4 < key[0] <= last_day}
        counted = self.counted | {key: items for key, items in files.items() if key[0] < last_day}
        counts = Counter(item for items in counted.values() for item in items)
        new = [token for token in counts if counts[token] >= 2 and token not in self.tokens]
        tokens = (self.tokens + sorted(new, key=lambda t: (-counts[t], t)))[:MAX_SIZE]
        known = {}
        for key, items in files.items():
            state, before = (items, key[0] < last_day), self.known.get(key, (None, 0))
            known[key] = before if before[0] == state else (state, len(tokens))
        return Model(files, tokens, counted, known)

    def ids(self):
        return {
            day * 10_000 + part * 100 + line: (
                self.tokens.index(item) + 2
                if item in self.tokens[: self.known[day, part][1]]
                else 1
            )
            for (day, part), items in self.files.items()
            for line, item in enumerate(items)
        }


class Killed(BaseException):
    pass


def kill_a_night(project, date, monkeypatch, writes):
    """After so many files, nothing more reaches the disk, and nothing is tidied."""
    commit, left = local._TemporaryFile.commit, iter(range(writes))

    def dying_commit(file):
        if next(left, None) is None or file._target.endswith("latest.json"):
            raise Killed
        commit(file)

    with monkeypatch.context() as patch:
        patch.setattr(local._TemporaryFile, "commit", dying_commit)
        patch.setattr("tensorfmt.pipeline.stages.tidy", lambda lease: None)
        with pytest.raises(Killed):
            night(project, date)


@pytest.mark.parametrize("seed", range(3))
def test_every_version_is_what_the_rules_say(project, monkeypatch, seed):
    rng, files = random.Random(seed), {}

    def write(day, part):
        # Each file is large enough to be a unit of its own.
        files[day, part] = [f"t{day * 2 + rng.randrange(14)}" for _ in range(6)]
        write_day(project, day, files[day, part], part)

    for day in range(3):
        write(day, 0)
    project.set_spec(SPEC)
    models, model = {}, Model({}, [], {}, {})
    for date in range(4, 16):
        write(date - 1, 0)
        for _ in range(rng.randrange(3)):  # late and corrected files
            write(rng.randrange(date - 4, date), rng.randrange(2))
        if rng.random() < 0.4:
            kill_a_night(project, date, monkeypatch, rng.randrange(50))
        summary = night(project, date, workers=rng.randrange(1, 4))
        model = models[summary.version] = model.grown(files, date - 1)
        assert summary.status == "published"
        assert list(vocabulary(project.out)) == model.tokens
        assert ids_by_row(project.out) == model.ids()
        assert night(project, date).status == "unchanged"
        if summary.parent and rng.random() < 0.3:
            model = models[catalog.rollback(project.out, summary.parent)]
            assert night(project, date).status == "rolled back"
        if rng.random() < 0.3:
            pruning.prune(project.out, keep_days=0)
        assert ids_by_row(project.out) == model.ids()
    assert len(tensorfmt.open_dataset(project.out, "test")) >= 6
