"""What the names of files and folders say: which are data, and their splits, pairs and classes."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from tensorfmt import storage
from tensorfmt.errors import NotFoundError, UsageError
from tensorfmt.formats import registry
from tensorfmt.formats.sourcing.opening import NamedFile
from tensorfmt.formats.sourcing.sources import find_sources, is_data
from tensorfmt.spec.split import ONLY_SPLIT
from tensorfmt.spec.variables import escape_braces
from tensorfmt.tools.infer.draft import Draft, Key, guess
from tensorfmt.wording import listed

_MEDIA = re.compile(
    r"\.(jpe?g|png|gif|bmp|tiff?|webp|avif|heic|p[bgp]m|dcm|wav|flac|mp[34]|ogg|opus|m4a|avi|mov"
    r"|mkv|webm)",
    re.I,
)
_DOCUMENT = re.compile(
    r"(^|/)(readme|licen[cs]e|copying|changelog|index$|dataset_infos?\.json|state\.json)[^/]*$"
    r"|\.(md|rst|toml|ya?ml|py|ipynb|r|m|sh|names|pdf|html?|docx?|md5|sha\d+)$",
    re.I,
)
_SPLIT = re.compile(
    r"(?<![a-z])(train(?:ing)?|test(?:ing)?|t10k|val(?:id|idation)?|dev|eval)(?![a-z])", re.I
)
_NEVER_EMPTY = (".parquet", ".arrow", ".npy", ".npz", ".safetensors")  # text may have no rows
_SPLIT_NAMES = {"training": "train", "testing": "test", "t10k": "test"}
_INPUTS = re.compile(
    r"(?<![a-z])(x|images?|features?|inputs?|data)(?![a-z])(-idx\d|\.idx\d)?", re.I
)
_TARGETS = re.compile(r"(?<![a-z])(y|labels?|targets?)(?![a-z])(-idx\d|\.idx\d)?", re.I)
_YEAR = re.compile(r"(19|20)\d\d")
_PART = re.compile(
    r"(part|shard|batch|chunk|fold|split|run|day|week|worker|rank|v)[-_]?\d+|(19|20)\d\d([-_]?\d\d)*",
    re.I,
)


def suffix_of(name: str) -> str:
    """Without that of compression. Numbers, as in ``part.0``, are no suffix."""
    suffix = os.path.splitext(storage.without_compression(name))[1].lower()
    return suffix if re.fullmatch(r"\.[a-z]\w*", suffix) else ""


def common_start(names: Sequence[str]) -> str:
    """Without digits at its end, so that a glob made from it also finds later numbers."""
    return os.path.commonprefix(names).rstrip("0123456789")  # noqa: RUF071 - by characters


def is_media(name: str) -> bool:
    return bool(_MEDIA.fullmatch(suffix_of(name)))


class DataFiles:
    """The data files that the user's path names, and ways to name them in a spec."""

    def __init__(self, path: str, spec: str, draft: Draft, format: str | None) -> None:
        self._path, self._folder, self._draft = path, storage.parent(spec), draft
        whole = storage.normalize(path)
        if f"{whole}/".startswith(storage.join(self._folder, f"{draft.output}/")):
            draft.output = "dataset"  # the data itself lies in the usual output folder
        self._excluded, self._spec = [storage.join(self._folder, draft.output)], spec
        matches = [m for m in find_sources(path, exclude=self._excluded) if m.file.url != spec]
        if not matches:
            raise NotFoundError("no data file matches", path=whole, remedy="Check the path")
        self._all = [(match.file, match.name) for match in matches]
        self.root = matches[0].file.url.removesuffix(matches[0].name)
        self.files = self._all
        if matches[0].wildcards:
            self._keep_data(format)

    def _drop(self, unwanted: Sequence[NamedFile], reason: str) -> None:
        if names := {name for _, name in unwanted if len(unwanted) < len(self.files)}:
            self._draft.leave_out(sorted(names), reason)
            self.files = [entry for entry in self.files if entry[1] not in names]

    def _keep_data(self, format: str | None) -> None:
        documents = [entry for entry in self.files if _DOCUMENT.search(entry[1])]
        if len(documents) < max(len(self.files) / 2, 10):
            self._drop(documents, "not named like data")
        others = [entry for entry in self.files if not is_media(entry[1])]
        if len(others) * 2 < len(self.files):
            self._drop(others, "not images, sound or video, as the other files are")
        elif format != "files":
            self._drop([e for e in self.files if is_media(e[1])], "not a table, as the others are")
            empty = [entry for entry in self.files if not entry[0].size]
            self._drop([e for e in empty if suffix_of(e[1]) in _NEVER_EMPTY], "empty")

    def splits(self) -> list[Key]:
        """Files named as test data must not pass into the train split."""
        found = {name: _split_glob(name) for _, name in self.files}
        names = {split[0] for split in found.values() if split}
        if ONLY_SPLIT not in names or len(names) < 2:
            return []
        self._drop([e for e in self.files if not found[e[1]]], "named for none of the splits")
        globs = defaultdict[str, set[str]](set)
        for split, glob in filter(None, found.values()):
            globs[split].add(glob)
        for file, name in self.files:
            fits = [s for s, own in globs.items() if any(map(PurePosixPath(file.url).match, own))]
            if len(fits) != 1:
                cause = f"{name} could belong to the splits {' and '.join(fits)}"
                raise UsageError(cause, remedy="Name the files of one split, with a glob")
        files = {split: sorted(own) if len(own) > 1 else min(own) for split, own in globs.items()}
        return [guess("files", files, "the names tell the splits")]

    def sources(self) -> list[list[NamedFile]]:
        """Two, if files pair as inputs and labels, like ``x_train.npy`` and ``y_train.npy``."""
        sides: list[dict[str, NamedFile]] = [{}, {}]
        names = {name.lower() for _, name in self.files}
        for entry in self.files:
            as_z, has_y = re.subn("(?<![a-z])y(?![a-z])", "z", entry[1].lower())
            is_axis = has_y and as_z in names  # acc_x, acc_y and acc_z
            side = int(bool(_TARGETS.search(entry[1])) and not is_axis)
            stem = storage.without_compression(entry[1]).removesuffix(suffix_of(entry[1]))
            sides[side].setdefault(_INPUTS.sub("*", _TARGETS.sub("*", stem)), entry)
        paired = [key for key in sides[0] if key in sides[1]]
        if paired and len(paired) == len(sides[1]) and not is_media(sides[0][paired[0]][1]):
            pairs = [[side[key] for key in paired] for side in sides]
            kept = {name for files in pairs for _, name in files}
            self._drop(
                [e for e in self.files if e[1] not in kept], "no file of labels pairs with it"
            )
            return pairs
        named = {tuple(registry.candidates(name)) for _, name in self.files}
        if len({() if "csv" in formats else formats for formats in named}) > 1:
            suffixes = Counter(suffix_of(name) for _, name in self.files)
            example = f"{self._path.rstrip('/')}/**/*{suffixes.most_common(1)[0][0]}"
            cause = f"the files are of several kinds: {listed(sorted(filter(None, suffixes)))}"
            raise UsageError(cause, path=self.root, remedy=f"Name one kind, as in '{example}'")
        return [self.files]

    def paths(self, files: Sequence[NamedFile], is_paired: bool) -> list[Key]:
        """The shortest way to name just these files. Paired ones get matching wildcards."""
        if list(files) == self._all:
            return [Key("paths", self.as_written(storage.normalize(self._path)))]
        names = [name for _, name in files]
        start = common_start(names)
        end = common_start([name[len(start) :][::-1] for name in names])[::-1]
        by_suffix = sorted({f"**/*{os.path.splitext(name)[1]}" for name in names})
        deeper = sorted({f"{'*/' * n.count('/')}*{os.path.splitext(n)[1]}" for n in names})
        around = [f"{start}*{end}"] if names[1:] else names
        candidates = [around] if is_paired else [by_suffix, deeper, around]
        globs = next((g for g in candidates if self.finds(g, files)), names)
        paths = [self.as_written(self.root + glob) for glob in globs]
        root = (
            [Key("root", self.as_written(self.root.rstrip("/")))] if "/" in "".join(names) else []
        )
        return [Key("paths", paths if paths[1:] else paths[0]), *root]

    def finds(self, globs: Sequence[str], files: Sequence[NamedFile]) -> bool:
        found = set()
        with suppress(NotFoundError):
            for glob in globs:
                matches = storage.find(glob, self.root, self._excluded, on_left_out=lambda *_: None)
                found |= {match.file.url for match in matches if is_data(match)}
        return found - {self._spec} == {file.url for file, _ in files}

    def as_written(self, url: str) -> str:
        """Relative to the spec if the user's path was, and with braces that fill nothing in."""
        is_local = storage.is_local(url) and storage.is_local(self._folder)
        if is_local and not os.path.isabs(self._path):
            url = os.path.relpath(url, self._folder)
        return escape_braces(url)


def split_in(name: str) -> str | None:
    """The split that a word of the name tells."""
    found = _SPLIT.search(name)
    return _SPLIT_NAMES.get(found[0].lower(), found[0].lower()) if found else None


def _split_glob(name: str) -> tuple[str, str] | None:
    """The split that a file's name tells, and a glob for the files named like it."""
    parts = name.split("/")
    for depth, part in enumerate(parts):
        is_file = depth == len(parts) - 1
        if (found := _SPLIT.search(part)) and not (is_file and is_media(name) and depth):
            start, end = found.span()
            before, after = part[max(start - 1, 0) : start], part[end : end + 1]
            own = f"{'*' * bool(before)}{before}{found[0]}{after}{'*' * bool(after)}"
            return split_in(part) or "", "/".join([own, *"*" * (len(parts) - depth - 1)])
    return None


def class_folders(files: Sequence[NamedFile]) -> tuple[str, list[str]] | None:
    """A pattern for the folder that names each file's class, and the classes.

    It is the deepest level at which folders differ, and are not splits, parts or ``key=value``.
    """
    folders = {tuple(name.split("/")[:-1]) for _, name in files}
    depths = set(map(len, folders))
    for height in range(1, min(depths) + 1):
        names = {folder[-height] for folder in folders}
        are_parts = all(_PART.fullmatch(name) or _SPLIT.fullmatch(name) for name in names)
        is_month = height < min(depths) and all(
            _YEAR.fullmatch(folder[-height - 1]) and folder[-height].isdigit() for folder in folders
        )
        if (
            len(names) > 1
            and not are_parts
            and not is_month
            and not any("=" in name for name in names)
        ):
            return "([^/]+)" + "/[^/]+" * height + "$", sorted(names)
    return None
