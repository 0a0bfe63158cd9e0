"""A log of days, and a spec with a window over it."""

import datetime

import tensorfmt

FIRST_DAY = datetime.date(2026, 12, 1)
SOURCE = """
[[source]]
paths = "logs/dt={day}/part-*.csv"
format = "csv"
header = true
ready = "_SUCCESS"
"""
FIELDS = """
[fields.row]
dtype = "int64"

[fields.item]
transform = [{ vocab = { min_count = 2, max_size = 12 } }]
slot = "index"

[fields.price]
dtype = "float32"
transform = ["standardize"]
slot = "dense"

[batches]
size = 4
"""
WINDOW = """
[window]
days = 4

[split]
days = { train = "0:-1", test = "-1:" }
"""
CARRY = "[fit]\ncarry = true\n"
WITHIN_DAYS = '[shuffle]\nseed = 1\nwithin = "day"\n'
NIGHTLY = SOURCE + FIELDS + WINDOW + CARRY + WITHIN_DAYS


def day(number):
    return (FIRST_DAY + datetime.timedelta(number)).isoformat()


def write_day(project, number, items, part=0):
    """A row's number tells its day, part and line."""
    first = number * 10_000 + part * 100
    rows = "".join(f"{first + i},{item},{i % 7}\n" for i, item in enumerate(items))
    project.write(f"logs/dt={day(number)}/_SUCCESS", "")
    return project.write(f"logs/dt={day(number)}/part-{part}.csv", "row,item,price\n" + rows)


def night(project, number, spec=None, **options):
    """The build that runs on that day, and so ends with the day before."""
    return project.build(spec, variables={"date": day(number)}, **options)


def ids_by_row(location):
    ids = {}
    for split in ("train", "test"):
        samples = tensorfmt.open_dataset(location, split)[:]
        ids |= dict(zip(samples["row"].tolist(), samples["item"].tolist(), strict=True))
    return ids


def vocabulary(location):
    from tensorfmt.versions import fitted, manifest

    version = manifest.open_version(location)
    state = fitted.from_bytes(
        manifest.read_entry(version.url, version.manifest.fitted["vocab:item:0"])
    )
    return {row["token"].decode(): row["count"] for row in state.to_pylist()}
