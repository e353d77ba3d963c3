import shutil

import pytest
from support.browsing import serving, settle

NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def trained(run, tmp_path_factory):
    """A server on a run whose name is markup."""
    with serving(shutil.copytree(run.path, tmp_path_factory.mktemp("served") / NAME)) as server:
        yield server


@pytest.fixture
def visit(new_page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def opened(server, width=1280, height=720):
        page = new_page(f"{server.address}/", width, height)
        settle(page)
        return page

    return opened
