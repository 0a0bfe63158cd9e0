import pytest

from tests.tools.starting import Starter


@pytest.fixture
def start(project, capsys):
    project.folder.mkdir()
    return Starter(project, capsys)
