import io
import itertools
import random
import re
from decimal import Context, Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorfmt
from tensorfmt.columns import DTYPE_NAMES, dtype_named
from tensorfmt.formats.text import numbers, scan, write

HAS_X87 = np.finfo(np.longdouble).nmant == 63
REALS = [n for n in DTYPE_NAMES if "complex" not in n and (HAS_X87 or n != "longdouble")]
FLOATS = [name for name in REALS if "float" in name or name == "longdouble"]
INTEGERS = [name for name in REALS if "int" in name]
GRAMMAR = re.compile(r"[ \t\r]*[+-]?(\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?[ \t\r]*")
EXACT = Context(prec=30_000)


def parse(tokens, name, **options):
    """Each token's value, or "empty" or "bad". The lead-in gives them the fast loops too."""
    lead = ["0"] * 256
    text = np.frombuffer(",".join([*lead, *tokens, ""]).encode(), np.uint8)
    bounds, _ = scan.find_bounds(text, ord(","))
    parsed = numbers.parse_cells(text, bounds[len(lead) :], dtype_named(name), **options)
    results = list(parsed.values[:, 0])
    for verdict, indices in (("empty", parsed.empty), ("bad", parsed.bad)):
        for index in indices:
            assert results[index] == 0
            results[index] = verdict
    return results


def fraction(value):
    return Fraction(*np.longdouble(value).as_integer_ratio())


def meaning(token, name):
    """The same by rational arithmetic."""
    if not GRAMMAR.fullmatch(token):
        return "bad" if token.strip(" \t\r") else "empty"
    value = Fraction(Decimal(token.lower().replace("d", "e")))
    if "int" in name:
        span = np.iinfo(name)
        return value if value.denominator == 1 and span.min <= value <= span.max else "bad"
    info = ml_dtypes.finfo(dtype_named(name))
    if value == 0:
        return value
    twos = max(value.numerator.bit_length() - value.denominator.bit_length() + 1, info.minexp)
    while twos > info.minexp and Fraction(2) ** twos > abs(value):
        twos -= 1
    step = Fraction(2) ** int(twos - info.nmant)
    nearest = round(value / step) * step
    return nearest if abs(nearest) <= fraction(info.max) else "bad"


def check(tokens, name):
    for token, result in zip(tokens, parse(tokens, name), strict=True):
        if not isinstance(result, str):
            assert "int" in name or np.signbit(result) == token.strip().startswith("-"), token
            result = int(result) if "int" in name else fraction(result)
        assert result == meaning(token, name), token


def random_values(name, count):
    dtype = dtype_named(name)
    if dtype.itemsize <= 2 and name != "bool":
        return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    rng = np.random.default_rng(0)
    if name == "longdouble":
        digits = rng.integers(-(2**63), 2**63, count // 100).astype(dtype)
        return np.ldexp(digits, rng.integers(-16500, 16300, len(digits)))
    if name == "bool":
        return rng.random(count) < 0.5
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def finite(values):
    with np.errstate(invalid="ignore"):
        return values[np.isfinite(values)]


@pytest.mark.parametrize("name", FLOATS + INTEGERS)
@pytest.mark.parametrize("most_digits", [3, 7, 24])
def test_random_spellings_mean_what_fractions_say(name, most_digits):
    rng = random.Random(most_digits)

    def digits():
        return "".join(
            rng.choices(rng.choice(["0123456789", "09", "0"]), k=rng.randint(0, most_digits))
        )

    def token():
        exponents = ["", f"e{rng.randint(-45, 40)}", f"E{rng.randint(-345, 310):+04}"]
        ending = rng.choice(exponents) if most_digits > 7 else ""
        return rng.choice(["", "-", "+"]) + digits() + rng.choice(["", f".{digits()}"]) + ending

    check([token() for _ in range(600)], name)


@pytest.mark.parametrize("name", ["float32", "int16"])
def test_every_short_token(name):
    short = ["".join(t) for size in range(5) for t in itertools.product("07.-+e :", repeat=size)]
    check(short, name)
    check([f"{token}000001" for token in short if "e" not in token], name)


@pytest.mark.parametrize("name", FLOATS)
def test_halfway_points_and_their_neighbours(name):
    info = ml_dtypes.finfo(dtype_named(name))
    rng, tokens = random.Random(1), []
    least, most = max(info.minexp, -1100), min(info.maxexp, 1100)
    for twos in (
        [least, most - 1] * 3 + [rng.randint(least, most) for _ in range(20)] + [*range(-8, 70)]
    ):
        odd = rng.choice(
            [1, 2 ** (info.nmant + 2) - 1, *[2 * rng.getrandbits(info.nmant + 1) + 1] * 4]
        )
        halfway = odd * Fraction(2) ** int(twos - info.nmant - 1)
        exact = EXACT.divide(halfway.numerator, halfway.denominator)
        tokens.append(str(exact))
        for digits in (9, 15, 17, 19, 20, 40):
            near = Context(prec=digits)
            tokens += map(str, (near.next_minus(exact), near.plus(exact), near.next_plus(exact)))
    check(tokens, name)


def test_float32_is_not_rounded_twice():
    # Each is a float32 halfway point once it is a float64, but lies to one side of it.
    rng = np.random.default_rng(2)
    halfway = rng.uniform(8, 10, 40_000).astype(np.float32).astype(float) + 2.0**-21
    tokens = [text for value in halfway.tolist() if float(text := f"{value:.14f}") == value]
    assert any(fraction(np.float32(float(t))) != meaning(t, "float32") for t in tokens[:300])
    check(tokens[:300], "float32")


@pytest.mark.parametrize("name", INTEGERS)
def test_the_ends_of_each_integer_range(name):
    span = np.iinfo(name)
    ends = [span.min - 1, span.min, span.max, span.max + 1, 10 * span.max]
    spellings = ["{}", "{}.0", "{}0e-1", "{}.5", " {} ", "{}.000000000000000000000001", "{:030}"]
    check([spelling.format(end) for end in ends for spelling in spellings] + ["1e2", "-0"], name)


@given(st.lists(st.text("0123456789.eE+- \t\r_x/:\x00é", max_size=6), min_size=1))
def test_arbitrary_text(tokens):
    check(tokens, "float32")
    check(tokens, "uint8")


@pytest.mark.parametrize("name", FLOATS)
def test_names(name):
    nan, minus_nan, *rest = parse(
        ["NaN", "-nan", "inf", "-Infinity", "+INF", "infinit", "true"], name
    )
    assert np.isnan(nan) and not np.signbit(nan) and np.isnan(minus_nan) and np.signbit(minus_nan)
    infinities = ["bad"] * 3 if name == "float8_e4m3fn" else [np.inf, -np.inf, np.inf]
    assert [v if isinstance(v, str) else float(v) for v in rest] == [*infinities, "bad", "bad"]


def test_bools():
    tokens = ["0", "1", "True", "FALSE", "1.0", "2", "-1", "-true", "nan", ""]
    assert parse(tokens, "bool") == [False, True, True, False, True, *["bad"] * 4, "empty"]


def test_hex_floats_are_an_option():
    tokens = ["0x10", "-0X1.8p-1", "0x1.000001000000000001p0", "0x1p128", "0x", "1x1", "0x1p-99999"]
    assert parse(tokens, "float32") == parse(tokens, "int32", hex_floats=True) == ["bad"] * 7
    expected = [16, -0.75, 1 + 2**-23, "bad", "bad", "bad", 0]
    assert parse(tokens, "float32", hex_floats=True) == expected


def test_extreme_exponents_and_lengths():
    tokens = [
        "1e" + "9" * 30,
        "1e-" + "9" * 30,
        "0e" + "9" * 30,
        f"0.{'0' * 5000}1e5001",
        "0" * 9000,
    ]
    assert parse(tokens, "float64") == ["bad", 0, 0, 1, "bad"]


@pytest.mark.parametrize(
    ("token", "name", "cause"),
    [
        ("1_000", "int32", "'1_000' is not a number"),
        ("1 2", "float32", "'1 2' is not one number"),
        ("1.5", "int32", "'1.5' is not an integer"),
        ("nan", "int32", "'nan' is not an integer"),
        ("1e-999", "int32", "is not an integer"),
        ("70000", "int16", "'70000' does not fit int16 (-32768 to 32767)"),
        ("1e999", "int16", "does not fit int16"),
        ("1e39", "float32", "'1e39' does not fit float32 (up to 3.403e+38)"),
        ("2", "bool", "'2' is not a bool"),
    ],
)
def test_explanations(token, name, cause):
    assert parse([token], name) == ["bad"]
    assert cause in numbers.explain(token, dtype_named(name))[0]


def test_a_run_of_columns():
    table = np.arange(7000).reshape(-1, 7)
    text = write.spell(table, b",,,,,,\n").data
    bounds, newlines = scan.find_bounds(text, ord(","))
    assert (newlines, scan.count(text, ord(","), ord("\n"))) == (1000, (6000, 1000))
    for run in (range(7), range(2, 5), range(6, 7), range(3, 3)):
        parsed = numbers.parse_cells(text, bounds, np.dtype("int16"), 7, run)
        assert np.array_equal(parsed.values, table[:, run])


def test_arrow_strings():
    strings = pa.array(["9", "1.5", None, " ", "x", "-2"]).slice(1)
    values, empty, bad = numbers.parse_strings(strings, np.dtype("float32"))
    assert (values.tolist(), empty.tolist(), bad.tolist()) == ([1.5, 0, 0, 0, -2], [1, 2], [3])


@pytest.mark.parametrize("size", [1, 3, 4, 7, 100])
def test_pieces_end_with_a_separator(size):
    data = b"\xef\xbb\xbf1,22\n4444444444,5"
    pieces = [
        (piece.offset, piece.text.tobytes())
        for piece in scan.read_pieces(io.BytesIO(data), b",\n", 50, "f", size)
    ]
    assert b"".join(text for _, text in pieces) == data[3:] + b"\n"
    assert all(text[-1] in b",\n" and (data + b"\n").startswith(text, at) for at, text in pieces)


def test_an_endless_line_is_refused():
    with pytest.raises(tensorfmt.DataError, match="f, byte 2: a line is longer than 50 bytes"):
        list(scan.read_pieces(io.BytesIO(b"1\n" + b"2" * 500), b"\n", 50, "f", 16))


@pytest.mark.parametrize("name", REALS)
def test_written_text_reads_back(name):
    values = finite(random_values(name, 50_000))
    parsed = numbers.parse_strings(write.to_strings(values), values.dtype)
    assert np.array_equal(parsed.values, values) and not len(parsed.bad)


def test_float64_is_written_as_repr():
    corners = [0.0, -0.0, 5e-324, 1e-4, 1e-5, 1e15, 1e16, 1e22, 1e23, 123456.789, np.inf, -np.inf]
    everyday = (
        np.random.default_rng(3).standard_normal((24, 200)) * np.logspace(-6, 17, 24)[:, None]
    )
    powers = np.ldexp(1.0, np.arange(-1074, 1024))
    values = np.concatenate(
        [corners, powers, everyday.ravel(), finite(random_values("float64", 20_000))]
    )
    assert write.to_strings(values).to_pylist() == list(map(repr, values.tolist()))


@pytest.mark.parametrize("name", ["float16", "float32"])
def test_narrow_floats_get_their_own_shortest_digits(name):
    values = finite(random_values(name, 20_000))
    expected = [Decimal(np.format_float_scientific(value)) for value in values]
    assert list(map(Decimal, write.to_strings(values).to_pylist())) == expected


@pytest.mark.parametrize("decimals", [0, 1, 6, 18, 30])
@pytest.mark.parametrize("largest", [1.8e19, np.inf])
def test_fixed_decimals_are_printf(decimals, largest):
    rng = np.random.default_rng(4)
    spread = np.ldexp(rng.standard_normal(1500), rng.integers(-140, 70, 1500))
    values = np.concatenate([spread, np.arange(-300, 300) / 128, [0.9999999, -0.0, 5e-324]])
    values = values[abs(values) < largest]
    expected = [f"{value:.{decimals}f}" for value in values.tolist()]
    assert write.to_strings(values, decimals).to_pylist() == expected


@pytest.mark.parametrize("name", FLOATS)
def test_the_sign_of_nan_is_written(name):
    values = np.array([np.nan, -np.nan, 1]).astype(dtype_named(name))
    assert write.spell(values, b" ;").data.tobytes() == b"nan -nan;1.0 "


def test_complex_numbers_are_refused():
    with pytest.raises(tensorfmt.UsageError, match="cannot hold complex64"):
        write.spell(np.zeros(1, np.complex64))


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "int64", "uint8"])
@pytest.mark.parametrize("gaps", [0.1, 0.5, 0.7, 0.9, 0.95, 0.99])
def test_a_value_among_gaps_is_its_own(name, gaps):
    """Which loops a run of cells takes depends on its share of gaps and on its cells' lengths."""
    rng = random.Random(0)
    spellings = ["{}", "{}.0", "{}e0", "{:012}", "{}.00000000000000000", "{}.5", "x{}"]
    tokens = []
    for _ in range(30):
        share, kinds = rng.choice([0, gaps, gaps]), rng.sample(spellings, rng.randint(1, 2))
        cells = (rng.choice(kinds).format(rng.randrange(1, 250)) for _ in range(256))
        tokens += ["" if rng.random() < share else cell for cell in cells]
    check(tokens, name)


@pytest.mark.parametrize("name", ["float32", "float64", "int32", *["longdouble"] * HAS_X87])
def test_fortran_exponents(name):
    rng = random.Random(0)
    many = [f"{rng.gauss(0, 1e3):.15E}".replace("E", rng.choice("dD")) for _ in range(300)]
    near_tie = "1.00000000000000011102230246251565404236316680908203126D0"
    check([*many, "1d3", "-2.5D+01", near_tie, "1d", "d1", "1d+", "1de1", "1f1"], name)
