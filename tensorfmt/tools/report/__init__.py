"""``tensorfmt report``: one self-contained HTML page about a version."""

import itertools
import json
from pathlib import Path

import jinja2
from rich.filesize import decimal

from tensorfmt import storage
from tensorfmt.tools.report import charts
from tensorfmt.tools.report.changes import changes_since_previous
from tensorfmt.tools.report.figures import describe_fields, draw_sample
from tensorfmt.versions.manifest import Version, open_version, read_entry

SHOWN_ROWS = 50


def _rejected(version: Version) -> list[dict[str, object]]:
    files = (read_entry(version.url, entry) for entry in version.manifest.rejected)
    lines = (line for content in files for line in content.splitlines())
    return [json.loads(line) for line in itertools.islice(lines, SHOWN_ROWS)]


def write_report(
    dataset: storage.Location, output: storage.Location, overwrite: bool = False
) -> str:
    """Write the page and return its URL. An earlier report is replaced without ``overwrite``."""
    url, version = storage.normalize(output), open_version(dataset)
    template = (Path(__file__).parent / "page.html").read_text(encoding="utf-8")
    signature = template.partition("<title>")[0].encode()
    if storage.exists(url) and storage.open_input(url).read(0, len(signature)) != signature:
        storage.refuse_existing(url, overwrite)
    manifest, sample = version.manifest, draw_sample(version)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"size": decimal, "number": "{:,}".format, "share": "{:.1%}".format}
    page = environment.from_string(template).render(
        name=storage.parent(version.url).rpartition("/")[2],
        manifest=manifest,
        sampled=sum(map(len, sample.values())),
        fields=describe_fields(version, sample),
        since=changes_since_previous(version),
        shards=charts.shard_sizes(manifest),
        rejected=_rejected(version),
        shown=SHOWN_ROWS,
        spec=json.dumps(manifest.spec, indent=2, ensure_ascii=False),
    )
    storage.write_bytes(url, page.encode(errors="backslashreplace"))
    return url
