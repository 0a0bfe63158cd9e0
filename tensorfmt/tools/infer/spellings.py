"""How numbers, gaps, times and lists are written in cells."""

import re

GAP_WORDS = (
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "<NA>", "NULL", "Null", "null", "NaT"),
    *("None", "none", "nil", "missing", "?", "\\N", "-", "--", "."),
)
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf|infinity)"
_SEPARATORS = r"[\s,.'\u2019_]"  # between groups of digits, or before decimals
_DIGITS = rf"[.,]?\d+(?:{_SEPARATORS}\d+)*\.?(?:e[-+]?\d+)?"
_SIGNS = r"[^\w#@]"
_UNIT = r"[kmgtµn]?(?:g|m|s|b|l|w|v|hz)|k|f|x|px|pt|lbs?|ft|in|mi|min|h|hrs?|yrs?|mph|°[cf]"
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|\d\d?[- ][a-z]{3}[- ]\d{2,4}"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?:[ap]m|z|utc|[-+]\d\d:?\d\d))?"


def _whole_cell(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*(?:{pattern})\s*", re.I | re.S)


NUMBER = _whole_cell(_NUMBER)
TIME = _whole_cell(rf"(?:{_DAY})(?:[t ]{_CLOCK})?|\d{{4}}-\d\d|{_CLOCK}")
FLAG = _whole_cell("true|false")
HEX_ID = _whole_cell(r"[0-9a-f]{8,}")
# Digits that are no quantity: a class such as >50K, an IP address, a version, a phone number.
CODE = _whole_cell(
    r"[<>]=?\d+k?\.?|v?\d+(?:\.\d+){3,}|v?\d+\.\d{1,2}\.\d+|\+?(?:\(\d+\) ?|\d+-)\d+[- ][-\d ]+"
)
# 1,5 and 1 234 could each be one number or two.
GROUPED = _whole_cell(r"[-+]?(?:\d*,\d+(?:e[-+]?\d+)?|[1-9]\d{0,2}(?:[, .]\d{3})+(?:[.,]\d+)?)")
# One number that the parser does not take, or numbers in a wrapping that no option removes.
FORMATTED = _whole_cell(
    rf"(?:{_SIGNS}|usd|eur|gbp|chf|r\$|kr|rs\.?){{0,4}}{_DIGITS}"  # $1.50, (2), 1'000, '3'
    rf"(?:{_SIGNS}{{0,3}}|\s?(?:{_UNIT})|\s[^\W\d][^\s\d]{{0,6}})"  # 20 %, 3kg, 5 years
    r"|[\w.]+\([-+\[(\s]*\.?\d.*\)"  # tensor(0.5), array([1, 2])
    r"|0x[0-9a-f]{1,8}|0x[0-9a-f.]+p[-+]?\d+|\d+/\d+"
    r"|(?=.*\d\.\d)[\W\d_edij]+"  # 1.5+2j, 0.5-100, [0.1 ... 0.9]
)
BRACKETED = _whole_cell(rf"[\[({{](?:[\s,;\[\]()'\"]|{_NUMBER}(?![\d.]))*+\}}?(?<=[\])}}])")
TEXT_LIST = _whole_cell(r"""\[\s*(?:(?:'.*'|".*")\s*)?\]""")
PAIRS = _whole_cell(rf"\d+:{_NUMBER}(?:[ ,]\d+:{_NUMBER})*+")
SEPARATED = {
    mark: _whole_cell(rf"{_NUMBER}(?:{between}{_NUMBER})*+")
    for mark, between in {" ": " +", ",": ", ?", "|": r"\|", ";": "; ?"}.items()
}
_NUMERIC = (NUMBER, TIME, FLAG, HEX_ID, CODE, FORMATTED, BRACKETED, TEXT_LIST, PAIRS)


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def value_of(number: str) -> float:
    """Of a cell that ``is_number``. Fortran writes its exponents with a d."""
    return float(re.sub("[dD]", "e", number))


def is_mostly_numbers(cell: str) -> bool:
    """Whether a cell is a few words among numbers, as in ``cat 0.5 0.25`` or ``1 2 NA 4``."""
    parts = [part for part in re.split(r"[\s,;|=()\[\]{}]+", cell[:1000]) if part]
    numbers = [part for part in parts if is_number(part)]
    decimals = sum("." in number for number in numbers)
    return len(parts) > 2 and (3 * len(numbers) > 2 * len(parts) or 2 * decimals > len(parts))


def is_gap(cell: str) -> bool:
    return not cell.strip() or cell.strip() in GAP_WORDS


def is_numeric(cell: str) -> bool:
    """Whether a cell is a value in some notation, and so is hardly a column's name."""
    return len(cell) > 1000 or any(f.fullmatch(cell) for f in (*_NUMERIC, *SEPARATED.values()))
