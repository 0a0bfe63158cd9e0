"""Paths, folders and globs, expanded to files with their fingerprints."""

import itertools
import logging
import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from tensorfmt.errors import NotFoundError, UsageError
from tensorfmt.parallel import map_ahead
from tensorfmt.storage.failures import DeniedError
from tensorfmt.storage.leftovers import MARKER, Leftovers
from tensorfmt.storage.operations import list_files, list_folders, requests_at_once, stat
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
        return r"((?:[^/.][^/]*/+)*)"
    if piece == "**":
        return r"((?:[^/.][^/]*/+)*[^/.][^/]*)"
    if piece[0] in "*?":
        return f"({_VISIBLE}[^/]{'*' if piece[0] == '*' else ''})"
    negated = piece[1] in negations
    members = re.escape(piece[1 + negated : -1]).replace(r"\-", "-")
    return f"([{'^/' if negated else ''}{members}])"


def _compile(glob: str, negations: str) -> re.Pattern[str]:
    """A group for each wildcard. Several slashes count as one, since a key may hold ``a//b``."""
    parts = [
        _translate(piece, negations) if number % 2 else re.sub("/+", "/+", re.escape(piece))
        for number, piece in enumerate(_WILDCARD.split(glob))
    ]
    return re.compile("/*" + "".join(parts), re.DOTALL)


def _candidates(folder: str, glob: str, negations: str, skip: Callable[[str], bool]) -> list[File]:
    """The files below a folder that a glob may match, and as few others as is cheap."""
    first, _, rest = glob.partition("/")
    if rest and not is_pattern(first):
        return _candidates(join(folder, first), rest.lstrip("/"), negations, skip)
    if "**" in first or all(map(is_pattern, rest.partition("**")[0].split("/")[:-1])):
        depth = None if "**" in glob else glob.count("/") + 1
        return list_files(folder, depth, skip, prefix=_WILDCARD.split(first)[0])
    # A later folder is named outright, as in */dt=2027-01-02/*.tsv, so its siblings can be spared.
    regex = _compile(first, negations)
    chosen = [url for url in list_folders(folder) if regex.fullmatch(url.rpartition("/")[2])]
    found = map_ahead(
        lambda url: _candidates(url, rest.lstrip("/"), negations, skip),
        itertools.filterfalse(skip, chosen),
        requests_at_once(folder),
    )
    return sorted(itertools.chain.from_iterable(found))


def find(
    pattern: str,
    base: str = "",
    exclude: Collection[str] = (),
    negations: str = "!^",
    on_left_out: Callable[[str, str], object] | None = None,
) -> list[Match]:
    """The files that a path, folder or glob names, sorted bytewise. None at all is an error.

    A relative pattern starts at ``base``, whose own characters are never wildcards. Nothing below
    a folder in ``exclude`` matches. A folder stands for all its files, hidden ones apart.

    Other programs' leftovers match only if the pattern spells out what marks them, as ``*.tmp``
    does. ``on_left_out`` gets each other one's URL and the reason; by default they are logged.
    """
    whole = normalize(pattern, base)
    try:
        return [Match(stat(whole), whole.rpartition("/")[2], ())]
    except NotFoundError:
        pass
    except DeniedError:  # a policy that allows listing only some prefixes denies the rest
        if not is_pattern(pattern):
            raise
    prefix = fixed_prefix(pattern)
    folder, glob = normalize(prefix, base), pattern[len(prefix) :] or "**"
    if glob.endswith("/"):
        glob += "**"
    try:
        regex = _compile(glob, negations)
    except re.error as malformed:
        raise UsageError(
            f"malformed pattern: {malformed.msg}", path=whole, remedy="Correct its [...] part"
        ) from None
    excluded = tuple(f"{url}/" for url in exclude)
    files = _candidates(folder, glob, negations, lambda url: f"{url}/".startswith(excluded))
    names = [file.url[len(folder.rstrip("/")) + 1 :] for file in files]
    leftovers, matches, left_out = Leftovers(names), [], []
    for file, name in zip(files, names, strict=True):
        if (found := regex.fullmatch(name)) and not file.url.startswith(excluded):
            if reason := leftovers.reason(found):
                left_out.append((file, reason))
            else:
                matches.append(Match(file, name, found.groups()))
    if on_left_out:
        for file, reason in left_out:
            on_left_out(file.url, reason)
    elif matches:
        _log([(file, reason) for file, reason in left_out if file.size and reason != MARKER])
    if not matches:
        raise _nothing_matches(whole, left_out)
    return matches


def first_changed(files: Sequence[File]) -> File | None:
    """The first of these files that was changed or removed since it was listed."""

    def now(file: File) -> str | None:
        try:
            return stat(file.url).fingerprint
        except NotFoundError:
            return None

    threads = requests_at_once(files[0].url) if files[1:] else 1
    for file, fingerprint in zip(files, map_ahead(now, files, threads), strict=True):
        if fingerprint != file.fingerprint:
            return file
    return None


def _log(left_out: list[tuple[File, str]]) -> None:
    if left_out:
        (file, reason), others = left_out[0], len(left_out) - 1
        more = f", and {others:,} more" if others else ""
        logging.getLogger("tensorfmt").warning("Left out %s (%s)%s", file.url, reason, more)


def _nothing_matches(pattern: str, left_out: list[tuple[File, str]]) -> NotFoundError:
    if not left_out:
        remedy = "Check the path, and that its folder or bucket exists"
        return NotFoundError("no file matches", path=pattern, remedy=remedy)
    file, reason = max(left_out, key=lambda entry: entry[1] != MARKER)
    return NotFoundError(
        f"no file matches but leftovers, such as {file.url} ({reason})",
        path=pattern,
        remedy="If they are data, spell out that part of their names in the pattern",
    )
