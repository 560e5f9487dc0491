"""Outside programs that some tests need."""

import os
import shutil
import socket

import pytest


def require(name):
    """The program's path. Without it the test skips, except in CI, where it fails."""
    if path := shutil.which(name, path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin"):
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} must be installed in CI")
    pytest.skip(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
