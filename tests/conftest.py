import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("TRUEFIT_REFERENCE")
    if not folder:
        pytest.skip("TRUEFIT_REFERENCE is not set")
    return Path(folder).resolve()
