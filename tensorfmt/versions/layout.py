"""Where each thing lies below a dataset's output folder."""

import re
from dataclasses import dataclass

from tensorfmt import storage

MANIFEST = "manifest.json"
VERSION_LENGTH = 16
VERSION = re.compile(rf"[0-9a-f]{{{VERSION_LENGTH}}}")

# Each kind of numbered file, with its folder and suffix.
_KINDS = {
    "records": ("records", "recordio"),
    "index": ("index", "json"),
    "slots": ("batches", "slots"),
    "multislot": ("batches", "multislot"),
    "rejected": ("rejected", "jsonl"),
    "fitted": ("fitted", "arrow"),
    "counts": ("counts", "arrow"),
    "summary": ("summaries", "json"),
}
_NUMBERED = "|".join(rf"{folder}/part-\d+\.{suffix}" for folder, suffix in _KINDS.values())
VERSION_FILE = re.compile(rf"({VERSION.pattern})/(?:manifest\.json|(?:[^/]+/)?(?:{_NUMBERED}))")
HISTORY_FILE = re.compile(rf"history/(\d{{8}}T\d{{6}}\.\d{{6}}Z)-({VERSION.pattern})\.json")


def part_path(kind: str, split: str, part: int) -> str:
    """A file's path within its version. ``split`` is empty for a file that belongs to none."""
    folder, suffix = _KINDS[kind]
    return f"{split}/{folder}/part-{part:05}.{suffix}".lstrip("/")


@dataclass(frozen=True)
class Layout:
    root: str

    @property
    def latest(self) -> str:
        return self.url("latest.json")

    def url(self, *names: str) -> str:
        return storage.join(self.root, *names)

    def work(self, *names: str) -> str:
        return self.url(".work", *names)

    def name_of(self, url: str) -> str:
        return url.removeprefix(self.url(""))

    def owns(self, url: str) -> bool:
        """Whether tensorfmt writes files of this name here."""
        name = self.name_of(url)
        numbered = VERSION_FILE.fullmatch(name) or HISTORY_FILE.fullmatch(name)
        return bool(numbered) or url == self.latest or name.startswith(".work/")
