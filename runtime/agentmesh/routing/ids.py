"""Run ids. They go into subjects, so an id from outside is checked first."""

import re
from hashlib import blake2b

RUN_ID_BYTES = 12
RUN_ID_PATTERN = f"[0-9a-f]{{{2 * RUN_ID_BYTES}}}"
_is_run_id = re.compile(RUN_ID_PATTERN).fullmatch


def is_run_id(text: str) -> bool:
    return _is_run_id(text) is not None


def derived_run_id(*parts: str) -> str:
    """The same for every repeat of a request, so that the log itself is the record of idempotency keys."""
    return blake2b(repr(parts).encode(), digest_size=RUN_ID_BYTES).hexdigest()


def span_id(run: str, step: int) -> str:
    """A step's span in the run's trace. Anyone can work it out, so it need not be carried."""
    return blake2b(f"{run}-{step}".encode(), digest_size=8).hexdigest()


def traceparent_of(run_traceparent: str, run: str, step: int) -> str:
    _, trace, _, flags = run_traceparent.split("-")
    return f"00-{trace}-{span_id(run, step)}-{flags}"
