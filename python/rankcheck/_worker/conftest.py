"""The worker changes torch and Python for good, so a test that lets it do so runs in a fork."""

import os
import tempfile
import traceback

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "forked: the test runs in a process of its own")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("forked"):
        return None
    names = pyfuncitem._fixtureinfo.argnames
    with tempfile.TemporaryFile("w+") as report:
        if (pid := os.fork()) == 0:
            try:
                pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
                os._exit(0)
            finally:
                traceback.print_exc(file=report)
                report.flush()
                os._exit(1)
        status = os.waitpid(pid, 0)[1]
        report.seek(0)
        if status:
            pytest.fail(report.read() or f"the fork ended with status {status}", pytrace=False)
    return True
