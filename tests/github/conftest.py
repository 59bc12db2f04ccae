from contextlib import closing

import pytest

from examples.github.service import GitHub


@pytest.fixture
def github(tmp_path):
    with closing(GitHub(tmp_path)) as stand_in:
        yield stand_in
