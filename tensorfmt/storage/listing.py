"""Paths, folders and globs, expanded to files with their fingerprints."""

import re
from collections.abc import Collection
from typing import NamedTuple

from tensorfmt.errors import NotFoundError, UsageError
from tensorfmt.storage.operations import list_files, stat
from tensorfmt.storage.store import File
from tensorfmt.storage.urls import join, normalize

_WILDCARD = re.compile(r"(\*\*/|\*\*$|\*+|\?|\[[!^]?\]?[^\]/]*\])")
_VISIBLE = r"(?:(?<=[^/])|(?!\.))"  # as in a shell, a wildcard does not match a leading dot


class Match(NamedTuple):
    file: File
    name: str  # the path below the pattern's fixed prefix
    wildcards: tuple[str, ...]  # the text that each wildcard matched


def is_pattern(text: str) -> bool:
    return bool(_WILDCARD.search(text))


def fixed_prefix(pattern: str) -> str:
    """The folders before the first wildcard, or all of a folder's path, with a closing slash."""
    wildcard = _WILDCARD.search(pattern)
    return pattern[: pattern.rfind("/", 0, wildcard.start()) + 1] if wildcard else join(pattern, "")


def _translate(piece: str, negations: str) -> str:
    if piece == "**/":
        return r"((?:[^/.][^/]*/)*)"
    if piece == "**":
        return r"((?:[^/.][^/]*/)*(?!_SUCCESS$)[^/.][^/]*)"
    if piece[0] in "*?":
        return f"({_VISIBLE}[^/]{'*' if piece[0] == '*' else ''})"
    negated = piece[1] in negations
    members = re.escape(piece[1 + negated : -1]).replace(r"\-", "-")
    return f"([{'^/' if negated else ''}{members}])"


def find(
    pattern: str, base: str = "", exclude: Collection[str] = (), negations: str = "!^"
) -> list[Match]:
    """The files that a path, folder or glob names, sorted bytewise. None at all is an error.

    A relative pattern starts at ``base``, whose own characters are never wildcards. Nothing below
    a folder in ``exclude`` matches. A folder stands for all its files, hidden ones apart.
    """
    whole = normalize(pattern, base)
    try:
        return [Match(stat(whole), whole.rpartition("/")[2], ())]
    except NotFoundError:
        prefix = fixed_prefix(pattern)
    folder, glob = normalize(prefix, base), pattern[len(prefix) :] or "**"
    if glob.endswith("/"):
        glob += "**"
    pieces = _WILDCARD.split(glob)
    try:
        parts = [_translate(p, negations) if i % 2 else re.escape(p) for i, p in enumerate(pieces)]
        regex = re.compile("".join(parts), re.DOTALL)
    except re.error as malformed:
        raise UsageError(
            f"malformed pattern: {malformed.msg}", path=whole, remedy="Correct its [...] part"
        ) from None
    depth = None if "**" in glob else glob.count("/") + 1
    excluded = tuple(f"{url}/" for url in exclude)
    matches = []
    for file in list_files(folder, depth, lambda url: f"{url}/".startswith(excluded)):
        name = file.url[len(folder.rstrip("/")) + 1 :]
        if (found := regex.fullmatch(name)) and not file.url.startswith(excluded):
            matches.append(Match(file, name, found.groups()))
    if not matches:
        remedy = "Check the path, and that its folder or bucket exists"
        raise NotFoundError("no file matches", path=whole, remedy=remedy)
    return matches
