import pytest
from tuning_kit import Tuning


@pytest.fixture
def lab(tmp_path):
    return Tuning(tmp_path / "lab")
