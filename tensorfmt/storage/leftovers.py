"""Files that other programs leave beside data, and do not mean as data.

A leading underscore alone proves nothing: ``_train.csv``, ``_x7Qk.jpg`` and ``_col=1/`` are data.
It marks a leftover if the name is a known one, if a file has no suffix, or if it lies beside
``part-*`` files or ``key=value`` folders, where Spark, Hadoop and pyarrow skip it too.
"""

import re
from collections.abc import Iterable

MARKER = "a marker or metadata file"
_UNFINISHED_JOB = "the working files of a Spark or Hadoop job"

_STARTS, _ENDS = r"(?<![^/])", r"(?![^/])"  # of a file's or folder's name
_AFTER_A_SUFFIX = "(?:{})".format("|".join(rf"(?<=\.[a-z]\w{{{n}}}\.)" for n in range(1, 11)))

# Each expression matches only the telling part of a name. A pattern that spells it out wants it.
_KINDS = {
    _UNFINISHED_JOB: rf"{_STARTS}_(?:temporary|(?:task_)?te?mp|staging|scratch|distcp|_magic"
    r"|impala_insert_staging)(?![a-z])(?![^/]*=)(?=[^/]*/)",
    MARKER: rf"{_STARTS}_(?:delta_log|change_data|spark_metadata|symlink_format_manifest|logs"
    r"|checkpoints?|_MACOSX|_pycache__)(?=/)"
    rf"|{_STARTS}_(?:SUCCESS|FAILURE|(?:common_)?metadata|manifest)(?=(?:\.json)?$)"
    rf"|{_STARTS}_(?:started|committed)_(?=\w+$)|{_STARTS}(?:Thumbs\.db|desktop\.ini)$"
    r"|(?<=\.)crc$|\$folder\$$|:Zone\.Identifier$",
    "an unfinished copy or download": r"(?<=\.)(?:_COPYING_|_?te?mp|gstmp|part|partial|filepart"
    r"|(?:cr|op)?download|aria2|incomplete|in-?progress(?:\.[\w-]+)?)$"
    rf"|{_AFTER_A_SUFFIX}(?!\d+$)[\da-f]{{8}}$"  # boto3's a.csv.1aB2c3D4, but not a.csv.20270102
    rf"|(?<=\.)(?:tmp|download)(?=/)|{_STARTS}_te?mp(?=[._-][^/=]*$)",
    "named like a marker": rf"{_STARTS}_(?=[^/.]*$)",
    "an editor's backup or lock file": rf"~{_ENDS}|#$|{_STARTS}~\$|(?<=\.)(?:bak|sw[op]|lock)$"
    rf"|{_AFTER_A_SUFFIX}orig$",
}
_REASONS = list(_KINDS)
_KNOWN = re.compile("|".join(f"({kind})" for kind in _KINDS.values()), re.IGNORECASE)
_HINT = re.compile(r"(?<![^/])_|[~#$:]|\.(?!(?:csv|tsv|txt|bin|parquet|jpg|png|npy|gz)$)")
_UNDERSCORE = re.compile(rf"{_STARTS}_(?![^/]*=)")
_TABLE_PART = re.compile(rf"{_STARTS}(?:part[-.]\w*\d|[^/=]+=[^/]*/)")


class Leftovers:
    """Tells the leftovers among the names of one listing."""

    def __init__(self, names: Iterable[str]) -> None:
        self._tables = {
            name[: part.start()] for name in names for part in _TABLE_PART.finditer(name)
        }

    def reason(self, matched: re.Match[str]) -> str | None:
        """Why a name is not data, or None. The groups of ``matched`` are a pattern's wildcards."""
        name = matched.string
        if not _HINT.search(name):  # spares most names the long expression
            return None
        wildcards = [matched.span(number + 1) for number in range(matched.re.groups)]

        def is_wild(start: int, end: int) -> bool:
            return any(left <= start and end <= right for left, right in wildcards)

        for sign in _KNOWN.finditer(name):
            if is_wild(*sign.span()):
                return _REASONS[(sign.lastindex or 0) - 1]
        for sign in _UNDERSCORE.finditer(name):
            end = sign.end() if "/" in name[sign.end() :] else len(name)  # `*.csv` wants `_a.csv`
            if name[: sign.start()] in self._tables and is_wild(sign.start(), end):
                return "named with a leading underscore beside a table's parts"
        return None
