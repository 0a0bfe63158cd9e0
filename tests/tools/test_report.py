import numpy as np
import pytest

import tensorfmt
from tensorfmt.tools.report import write_report
from tests.browser import open_page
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
    with pytest.raises(tensorfmt.UsageError, match="--overwrite"):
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
