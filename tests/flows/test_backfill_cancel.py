"""A backfill ends when one of its days is cancelled."""

from tensorfmt.flows import backfill
from tests.flows.test_flows import CANCEL
from tests.projects import TABLE


def test_a_cancelled_backfill_ends_as_cancelled_and_publishes_nothing(project, prefect):
    project.write("a.csv", "1,2\n")
    project.write("mine.py", CANCEL)
    project.set_spec(TABLE + '[fields.x]\ncolumns = 0\ntransform = [{function = "mine.py:cancel"}]')
    assert backfill(project.spec, "2026-03-01", "2026-03-02", return_state=True).is_cancelled()
    assert project.visible() == {}
