"""What a fuzzer that works from the document does not think of."""

import pytest

BODIES = [
    b'{"input": "\\ud800"}',
    b'{"input": 1, "session_id": "\\udfff"}',
    b'{"input": "\xff"}',
    b'{"input": NaN}',
    b'{"input": 1e999}',
    b'{"input": 1, "agent": ' + b"9" * 5000 + b"}",
    b'{"input": 1, "context": {"a": ' + b"[" * 100_000 + b"}}",
    b'{"input": 1, "' + b"k" * 100_000 + b'": 1}',
    b'{"input": 1} {}',
    b"null",
    b"[]",
]
PARTS = ["%ff", "%00", "%0D%0APUB", "a%20b", "*", "%3E", "a.b", "%ED%A0%80", "x" * 5000]
PATHS = [
    "/v1/runs/{}",
    "/v1/runs/{}?wait=end",
    "/v1/runs/{}/explain",
    "/v1/runs/{}/events",
    "/v1/runs?agent=1{}",
    "/v1/runs?cursor={}",
    "/v1/runs?{}=1",
    "/v1/sessions/{}",
    "/v1/mesh?revision={}",
    "/console/{}",
]


def is_short_refusal(answer):
    return answer.is_client_error and 0 < len(answer.json()["error"]) < 1000


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/send", "/v1/publish"])
def test_an_awkward_body_is_refused(mesh, path):
    assert [body[:50] for body in BODIES if not is_short_refusal(mesh.http.post(path, content=body))] == []


@pytest.mark.parametrize("path", PATHS)
def test_an_awkward_name_is_refused(mesh, path):
    assert [part[:50] for part in PARTS if not is_short_refusal(mesh.http.get(path.format(part)))] == []


@pytest.mark.parametrize("part", ["open", "ended"])
def test_a_cursor_that_no_page_gave_does_no_harm(mesh, part):
    for number in ("0", "9" * 30):
        for path in ("/v1/runs", "/v1/sessions"):
            assert mesh.get(path, cursor="-".join([part, number, number, number])).keys() == {"items", "next"}


@pytest.mark.parametrize("number", [2**64, -(10**100), 1e308])
def test_a_large_number_comes_back_as_it_went(mesh, number):
    run = mesh.run({"ask": False, "number": number})
    assert mesh.read(run)["steps"][0]["output"]["number"] == number
