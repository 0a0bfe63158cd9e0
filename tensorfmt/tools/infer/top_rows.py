"""Finds where a table's data starts, and what the lines above it are."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorfmt.errors import DataError, excerpt
from tensorfmt.formats.csv.options import WHITESPACE_NAME
from tensorfmt.tools.infer.delimiters import (
    Row,
    cells_in,
    number_share,
    starts_with_numbers,
    usual_width,
)
from tensorfmt.tools.infer.draft import Key, guess
from tensorfmt.tools.infer.headers import is_header
from tensorfmt.tools.infer.labels import label_rank
from tensorfmt.tools.infer.spellings import is_gap, is_number, is_numeric


class TopRows:
    """Divides a table's first rows into titles, a header and data."""

    def __init__(self, rows: list[Row], delimiter: str, given: Mapping[str, Any], url: str) -> None:
        self.rows, self.titles = rows, list[Row]()
        self._delimiter, self._given, self._url = delimiter, given, url
        self._width, _ = usual_width(rows)
        while "skip" not in given and self.rows[1:] and self._starts_with_title():
            self.titles.append(self.rows[0])
            self.rows = self.rows[1:]

    def _cells(self, start: int) -> list[list[str]]:
        return [row.cells for row in self.rows[start:] if len(row.cells) == self._width]

    def _has_header(self, start: int = 0) -> bool | None:
        return is_header(self._cells(start), self._delimiter == WHITESPACE_NAME)

    def _starts_with_title(self) -> bool:
        first, second = self.rows[:2]
        cells = [cell for cell in first.cells if cell.strip()]
        if len(cells) > 1 and all(cell.strip().isdigit() for cell in cells[:2]):
            # Sizes, as scikit-learn's "150,4,setosa,..." and word2vec's "400000 300" state them.
            sizes = int(cells[1]) in (self._width, self._width - 1)
            words = not any(is_number(cell) or is_gap(cell) for cell in cells[2:])
            numbers_below = number_share([second]) == 1 and len(cells) > 3
            if sizes and words and (len(first.cells) != self._width or numbers_below):
                return True
        if len(first.cells) == self._width:
            return self._is_wide_title(first, cells)
        if self._lacks_a_name() or self._has_empty_names():
            return False
        if self._has_header(1) or not number_share([first]) < number_share(self.rows[-20:]):
            return bool(self._has_header(1)) or (len(cells) == 1 and not is_numeric(cells[0]))
        # A row of text with an unquoted delimiter is too long, and still has its numbers.
        is_long = len(cells) > self._width and self._delimiter != WHITESPACE_NAME
        return number_share([first]) <= (0 if is_long else number_share(self.rows[-20:]) / 2)

    def _is_wide_title(self, first: Row, cells: Sequence[str]) -> bool:
        """For a line as wide as the table: spreadsheets pad a title, and words split at blanks."""
        if number_share([first]) == 1 or any(map(label_rank, cells)) or is_gap(cells[0]):
            return False
        is_phrase = len(cells) == 1 < self._width and first.cells[0] == cells[0]
        is_sparse = len(cells) + 2 <= self._width and len(cells) * 2 <= self._width
        if is_phrase or is_sparse or self._delimiter == WHITESPACE_NAME:
            is_above_numbers = is_phrase and self._width > 2 and starts_with_numbers(self.rows)
            return bool(self._has_header(1)) or is_above_numbers
        return False

    def _lacks_a_name(self) -> bool:
        """Whether the first line is a header with one cell less than the rows."""
        first, below = self.rows[0], self._cells(1)
        if len(first.cells) != self._width - 1 or len(self.rows[1].cells) != self._width:
            return False
        if not any(cells[-1].strip() for cells in below):
            return bool(is_header([first.cells, *(cells[:-1] for cells in below)], False))
        names = [cells[0] for cells in below]
        is_counted = names == [str(number + 1) for number in range(len(names))]
        is_named = len(set(names)) == len(names) and not any(map(is_number, names))
        looks_like_r = first.text.startswith('"') or is_counted or (is_named and self._width > 2)
        return (
            looks_like_r
            and not self._has_header(1)
            and is_header([first.cells, *(cells[1:] for cells in below)], False) is not False
        )

    def _has_empty_names(self) -> bool:
        """Whether the first line is a header that, unlike the rows, ends in delimiters."""
        names, rest = self.rows[0].cells[: self._width], self.rows[0].cells[self._width :]
        return (
            bool(rest)
            and not any(map(str.strip, rest))
            and all(map(str.strip, names))
            and not self._has_header(1)
            and bool(is_header([names, *self._cells(1)], False))
        )

    def keys(self, comments: Sequence[Row]) -> list[Key]:
        first, shown = self.rows[0], excerpt(self.rows[0].text.strip())
        if "names" in self._given or self._given.get("header") is False:
            return [Key("header", False)]
        if self.rows[1:] and self._lacks_a_name():
            if self.rows[1].cells[-1].strip():
                why = "the header is one name short, as R writes it, so rows start with a name"
                return [Key("header", True), guess("row_names", True, why)]
            names = [*(cell.strip() for cell in first.cells), ""]
            why = "the header lacks the delimiter that ends each row"
            return self._names_instead_of_header(names, why)
        if self._has_empty_names():
            names = [cell.strip() for cell in first.cells[: self._width]]
            why = "the header ends in a delimiter that the rows lack"
            return self._names_instead_of_header(names, why)
        if "header" in self._given:
            return []
        header = self._has_header()
        if comments and number_share([first]) == 1:  # pandas writes no comments
            header = False
        if header is None:
            raise DataError(
                f"{shown} could be the columns' names or a row",
                path=self._url,
                place=f"line {first.line + 1}",
                remedy='Say which, with `read={"header": True}` or `read={"header": False}`',
            )
        if header:
            self._refuse_second_header()
            return [guess("header", True, f"{shown} looks like names")]
        return [guess("header", False, f"{shown} looks like data"), *self._names_in(comments)]

    def _names_instead_of_header(self, names: list[str], why: str) -> list[Key]:
        """For a header of another width than the rows. It is skipped, along with any titles."""
        self.titles = []
        skip = Key("skip", self.rows[0].line + 1)
        return [Key("header", False), guess("names", names, why), skip]

    def _refuse_second_header(self) -> None:
        if len(self.rows) > 3 and number_share(self.rows[1:2]) == 0 < number_share(self.rows[2:]):
            cells = self._cells(1)
            # Units may be dashes, which elsewhere mark gaps.
            second = [cell.replace("-", "unit") if is_gap(cell) else cell for cell in cells[0]]
            if sum(not is_gap(cell) for cell in second) > 1 and is_header(
                [second, *cells[1:]], False
            ):
                names = ",".join(cell.strip() for cell in self.rows[0].cells)
                read = {"skip": self.rows[1].line + 1, "names": names}
                raise DataError(
                    f"{excerpt(self.rows[1].text)} looks like a second header, or like units",
                    path=self._url,
                    place=f"line {self.rows[1].line + 1}",
                    remedy=f"Pass over both lines with `read={read}`, "
                    "or read it as a row with `read={'header': True}`",
                )

    def _names_in(self, comments: Sequence[Row]) -> list[Key]:
        """NumPy's ``savetxt`` writes the header as a comment."""
        above = [row for row in comments if row.line < self.rows[0].line]
        if not above:
            return []
        names = [
            c.strip() for c in cells_in(above[-1].text.lstrip("#%/! \t"), self._delimiter, '"')
        ]
        fits = len(set(names)) == len(names) == self._width > 1
        if not fits or any(map(is_number, names)):
            return []
        # Between blanks, any remark of as many words would fit.
        if self._delimiter == WHITESPACE_NAME and not any(map(label_rank, names)):
            return []
        return [guess("names", names, f"the comment {excerpt(above[-1].text)} names the columns")]
