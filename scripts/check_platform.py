"""Exits with the reason if some dependency has no wheel for this Python or this machine.

`make install` runs it first, perhaps on a Python far older than tagmine needs. docs/install.md has the same table.
"""

import platform
import sys
import sysconfig

PYTHON = (3, 14)  # the newest for which Apache Beam has wheels


def why_unsupported(system: str, machine: str, release: tuple, python: tuple) -> str:
    """Returns the cause, or nothing. `release` is the version of macOS or of glibc, and is empty without either."""
    if system not in ("Linux", "Darwin"):
        return f"it runs on Linux and macOS, and this is {system}"
    if system == "Darwin" and machine != "arm64":
        return "Apache Beam has no wheels for Intel Macs. On Apple silicon, use a Python that was built for arm64"
    if system == "Darwin" and release < (14,):
        return f"FAISS needs macOS 14 or later, and this is {_dotted(release)}"
    if system == "Linux":
        if machine not in ("x86_64", "aarch64"):
            return f"it needs an x86-64 or a 64-bit Arm processor, and this is {machine}"
        if not release:
            return "Apache Beam and OpenVINO need glibc, which Alpine and other musl systems lack"
        least = (2, 28) if machine == "x86_64" else (2, 35)
        if release < least:
            return f"on {machine} it needs glibc {_dotted(least)} or later, and this system has {_dotted(release)}"
    if python != PYTHON:
        wanted = _dotted(PYTHON)
        reason = ", for which Apache Beam has no wheels" if python > PYTHON else ""
        advice = f"Install {wanted}, or name it, as in `make install PYTHON=/path/to/python{wanted}`"
        return f"it needs Python {wanted}, and this is {_dotted(python)}{reason}. {advice}"
    return ""


def _dotted(version: tuple) -> str:
    return ".".join(map(str, version))


def main() -> None:
    library, version = platform.libc_ver()
    version = version if library == "glibc" else platform.mac_ver()[0]
    release = tuple(int(number) for number in version.split(".")[:2] if number)
    cause = why_unsupported(platform.system(), platform.machine(), release, sys.version_info[:2])
    if platform.python_implementation() != "CPython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        cause = cause or "Apache Beam has wheels for the usual CPython only, not for PyPy or a free-threaded build"
    if cause:
        sys.exit(f"Cannot install tagmine: {cause}. See docs/install.md.")


if __name__ == "__main__":
    main()
