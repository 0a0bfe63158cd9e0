from pathlib import Path

import numpy as np
import pytest

import tensorfmt
from tensorfmt.tools.report import write_report
from tests.browser import open_page
from tests.nights import build, write_day
from tests.projects import NAMED_TABLE

HOSTILE = "<img src=x onerror=document.title='run'>"


@pytest.fixture
def report(project):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 36))
    lines = [
        f"{HOSTILE},{['a', HOSTILE][n % 2]},{' '.join(['w', f'w{n}'][: n % 3])},"
        f"{n if n % 4 else ''},{','.join(map(str, row))}"
        for n, row in enumerate(pixels)
    ]
    header = "note,label,words,n," + ",".join(f"p{i}" for i in range(36))
    project.write("a.csv", "\n".join([header, *lines, lines[1].replace(",1,", f",{HOSTILE},", 1)]))
    project.build(f"""{NAMED_TABLE}
        [fields]
        "{HOSTILE}" = {{ columns = "note" }}
        label = {{ transform = ["vocab"], slot = "index" }}
        words = {{ separator = " ", missing = "", transform = [{{ vocab = {{ min_count = 2 }} }}] }}
        n = {{ dtype = "float32", missing = nan }}
        maybe = {{ columns = "n", dtype = "int8", nullable = true }}
        image = {{ columns = "4:", dtype = "uint8" }}
        [errors]
        max_rows = 1
    """)
    return write_report(project.out, project.folder / "report.html")


def test_the_page_holds_the_figures_and_spares_other_files(report, project):
    page = (project.folder / "report.html").read_text()
    for fact, value in [
        ("unknown", "33.33%"),
        ("missing", "24.39%"),
        ("null", "25.00%"),
        ("NaN or infinite", "25.00%"),
        ("length", "0 to 2, mean 1.0"),
    ]:
        assert f"<dt>{fact}</dt><dd>{value}</dd>" in page
    assert HOSTILE not in page
    assert write_report(project.out, report) == report
    with pytest.raises(tensorfmt.UsageError, match="overwrite=True"):
        write_report(project.out, project.spec)


@pytest.mark.slow
def test_in_a_browser_it_stands_alone_and_text_stays_text(report):
    with open_page(f"file://{report}") as (page, requests):
        assert page.title() == "out: dataset report"
        assert HOSTILE in page.inner_text("#rejected")
        assert HOSTILE in page.inner_text(".balance")
        assert page.locator(".thumbnails img").count() == 24
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert requests == [f"file://{report}"]


def test_the_page_draws_the_changes_since_the_version_before(tmp_path):
    write_day(tmp_path, 0)
    first = build(tmp_path)
    assert (
        "<h2>Changes" not in Path(write_report(tmp_path / "out", tmp_path / "a.html")).read_text()
    )
    write_day(tmp_path, 1, scale=100, users=range(2, 9))
    build(tmp_path)
    page = Path(write_report(tmp_path / "out", tmp_path / "a.html")).read_text()
    for text in (first.version, "day-1.csv", "5 -&gt; 9 tokens", "<th>price<th>", "&lt;b&gt;8<td>"):
        assert text in page.partition("<h2>Splits")[0]
    next((tmp_path / "out" / first.version / "summaries").iterdir()).unlink()
    page = Path(write_report(tmp_path / "out", tmp_path / "a.html")).read_text()
    assert "cannot be compared" in page and "<h2>Fields" in page
