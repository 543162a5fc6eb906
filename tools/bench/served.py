"""Runs commands in one lasting rankcheck, so that a row of them imports torch only once."""

import os
import subprocess
import tempfile
from pathlib import Path

from rankcheck import _server

# That of rankcheck.check has another environment, and the two would keep replacing each other.
_client = _server.Client()


def run(*words: object, cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """As `subprocess.run` of `rankcheck` would, with its output captured as text."""
    texts = [str(word) for word in words]
    with (
        tempfile.NamedTemporaryFile("r") as output,
        tempfile.NamedTemporaryFile("r") as errors,
    ):
        request = {"type": "command", "words": texts, "streams": [output.name, errors.name]}
        reply = _client.ask({**request, "folder": os.path.abspath(cwd or ".")}, dict(os.environ))
        return subprocess.CompletedProcess(texts, reply["code"], output.read(), errors.read())
