"""The column in which pandas saves a frame's row labels, if they have no name of their own."""

import re

_IN_ARROW = re.compile(r"__index_level_\d+__")
_IN_TEXT = ("", "Unnamed: 0")  # the second is what a file gets when it is read and saved again


def is_row_index(name: str, position: int) -> bool:
    return bool(_IN_ARROW.fullmatch(name)) or name in _IN_TEXT[position > 0 :]
