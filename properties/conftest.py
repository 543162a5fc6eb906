import json
import sys

import pytest
from rankcheck import _server


@pytest.fixture(scope="module")
def check_entry(tmp_path_factory, refuse_calls):
    """Checks a subject of the catalogues. One server does them all, and imports torch once."""
    refuse_calls("unshare mount")  # No verdict may need either.
    folder = tmp_path_factory.mktemp("catalogue")

    def check(entry, *words):
        flags = {"--python": [sys.executable]}
        for word in (*entry.flags, *words):
            name, _, value = word.partition("=")
            flags.setdefault(name, []).append(value)
        request = {"kind": entry.kind, "subject": entry.subject, "flags": flags}
        reply = _server.ask({**request, "load": {}, "fixtures": "", "can_replay": False})
        assert "error" not in reply, reply["error"]
        return json.loads(reply["json"])["checks"][0]

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield check
