import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data (`data/`) and reference results (`cases/`)."""
    folder = os.environ.get("APEXFLOW_SHARED")
    if not folder:
        pytest.skip("set APEXFLOW_SHARED to the folder that holds the public data and reference cases")
    return Path(folder).resolve()
