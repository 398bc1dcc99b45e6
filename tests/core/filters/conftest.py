from pathlib import Path

import pytest

RECORDED = Path(__file__).with_name("recorded")


def read(path):
    command, _, output = path.read_bytes().decode().partition("\n")
    return output, command


@pytest.fixture
def recorded():
    """The output and the command of a recording, by name."""
    return lambda name: read(RECORDED / f"{name}.txt")


@pytest.fixture(params=sorted(path.stem for path in RECORDED.glob("*.txt")))
def any_recording(request, recorded):
    return recorded(request.param)
