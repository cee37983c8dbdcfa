"""Installed outside the checkout, the daemon serves the example models that came with it."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from harness import BINARY, Daemon
from programs import ROOT, SETOSA, call, find

BUILD = Path(BINARY).parent


def check_installed(prefix):
    models = prefix / "share/tflserve/models"
    with closing(Daemon("serve", models, binary=prefix / "bin/tflserve")) as daemon:
        loaded = Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert str(prefix / "lib/tflserve/libstdc++.so.6") in loaded
        assert daemon.predict("iris", SETOSA)["species"].tolist() == [b"setosa"]
        series = {"series": np.array([0, 8, 8, 0], np.float32)}
        assert daemon.infer("smooth", series)["smoothed"].tolist() == [0, 4, 6, 3]


def test_the_debian_package(tmp_path):
    find("dpkg-shlibdeps")
    find("file")
    call("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("tflserve_*.deb")
    assert "libgrpc++" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, tmp_path / "root")
    check_installed(tmp_path / "root/usr")


def test_a_clone_builds_and_installs(tmp_path):
    cache = (BUILD / "CMakeCache.txt").read_text()
    settings = re.findall(r"^(?:CMAKE_CXX_COMPILER_LAUNCHER|TFLSERVE_WERROR):.*", cache, re.M)
    if not any("ccache" in setting for setting in settings) or not (ROOT / ".git").exists():
        pytest.skip("it needs a git checkout that was built through ccache")
    clone = tmp_path / "clone"
    call("git", "clone", ROOT.as_uri(), clone)
    call("cmake", "-S", clone, "-B", clone / "build", "-GNinja", *(f"-D{s}" for s in settings))
    assert call(clone / "scripts/run", "--version").startswith("tflserve ")
    call("cmake", "--install", clone / "build", "--prefix", tmp_path / "prefix")
    shutil.rmtree(clone)
    check_installed(tmp_path / "prefix")
