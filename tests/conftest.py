import os

import pytest

# Tests run side by side, where idle threads that spin would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# They start the command hundreds of times, and each would compile all of tagmine again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

pytest_plugins = ["clusters"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _never_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _never_skipped_in_ci((yield))


def _never_skipped_in_ci(report):
    """A test whose program, library or photos are missing skips, but in CI it fails."""
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"no test may skip in CI. {report.longrepr[2]}"
    return report
