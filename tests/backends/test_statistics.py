import pytest

from gcrun.backends.statistics import corrected, spills


@pytest.mark.parametrize(
    ("statistics", "expected"),
    [
        ({}, False),
        ({"VGPRs": 48, "Spilled SGPRs": 3, "Spilled VGPRs": 0, "LDS size": 512}, False),
        ({"Spilled VGPRs": 12}, True),
        ({"Scratch size": 153600}, True),
        ({"Spill Count": 2100, "Scratch Memory Size": 0}, True),
        ({"Register Count": 128, "Local Memory Size": 16 << 32, "Shared Memory Size": 64}, False),
        ({"Local Memory Size": (16 << 32) + 96}, True),
        ({"Spills to reg": 4, "Spills to memory": 0, "SLM size": 0}, False),
        ({"Spills to memory": 4}, True),
        ({"STP Count": 8}, True),
    ],
)
def test_each_drivers_names_for_spills(statistics, expected):
    assert spills(statistics) is expected


def test_the_size_of_nvidias_local_memory_is_in_bytes():
    reported = {"Local Memory Size": (16 << 32) + 96, "Hash": 1 << 40}
    assert corrected(reported) == {"Local Memory Size": 96, "Hash": 1 << 40}
