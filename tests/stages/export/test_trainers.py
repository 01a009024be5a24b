import pytest

from tokenonce.stages.export.trainers import shortfall


@pytest.mark.parametrize(
    ("form", "files", "sequences"),
    [
        ("dolma", [19, 19, 20], 4),
        ("megatron", [19, 21, 20], 4),
        ("datatrove", [21, 22, 10], 3),
        ("nanogpt", [15, 15, 10], 3),
        ("huggingface", [15, 15, 10], 4),
    ],
)
def test_each_trainer_counts_in_its_own_way(form, files, sequences):
    assert shortfall(form, files, 10, sequences) is None
    assert f"make {sequences} sequences" in shortfall(form, files, 10, sequences + 1)
