import pytest

from tests.scenarios.driver import TRANSCRIPTS, play


@pytest.mark.parametrize("path", TRANSCRIPTS, ids=lambda path: path.stem)
def test_transcript(path):
    expected = path.read_text()
    assert play(expected) == expected, "if the change is meant: python -m tests.scenarios.driver --rewrite"
