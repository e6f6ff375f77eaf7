"""A fetched driver must get its own libraries, whatever the process has loaded already."""

import subprocess
import sys

import pytest

pytest.importorskip("elftools")

from gcrun.toolchain.isolation import copy_isolated

# A versioned function, and a static in an inline function, which g++ makes GNU_UNIQUE.
LIBRARY = """
inline int& state() { static int value = %d; return value; }
extern "C" int release() { return %d + state(); }
"""
DRIVER = 'extern "C" int release(); extern "C" int ask() { return release(); }'
HOST = """
import ctypes, sys
system, driver, mode, first = sys.argv[1:]
if first == "driver":
    ctypes.CDLL(driver)
library = ctypes.CDLL(system, mode=getattr(ctypes, mode))
print(library.release(), ctypes.CDLL(driver).ask())
"""


@pytest.fixture(scope="module", params=["DEP_1.0", "libdep.so.1"])  # Mesa names versions so
def root(request, tmp_path_factory, compile_cxx):
    root = tmp_path_factory.mktemp("libraries")
    (root / "versions").write_text(request.param + " { global: *; };")
    shared = ("-shared", "-fPIC", "-g")
    flags = (*shared, "-Wl,-soname,libdep.so.1", f"-Wl,--version-script={root}/versions")
    compile_cxx(LIBRARY % (1, 10), root / "system/libdep.so.1", *flags)
    new = compile_cxx(LIBRARY % (2, 20), root / "prefix/lib/libdep.so.1", *flags)
    compile_cxx(DRIVER, root / "prefix/lib/libdriver.so", *shared, new, "-Wl,-rpath,$ORIGIN")
    copy_isolated(root / "prefix", ["lib/libdriver.so"], root / "copy", "gcx")
    return root


def load(root, folder, mode, first):
    paths = (root / "system/libdep.so.1", root / folder / "lib/libdriver.so")
    return subprocess.check_output([sys.executable, "-S", "-c", HOST, *paths, mode, first]).split()


def test_the_originals_clash(root):
    assert load(root, "prefix", "RTLD_LOCAL", "system") == [b"11", b"11"]


@pytest.mark.parametrize("first", ["system", "driver"])
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_copy_and_the_system_each_keep_their_own(root, mode, first):
    assert load(root, "copy", mode, first) == [b"11", b"22"]


def test_debug_information_is_left_behind(root):
    original, copy = (root / "prefix/lib/libdep.so.1", root / "copy/lib/gcxdep.so.1")
    assert b".debug_info" in original.read_bytes()
    assert b".debug_info" not in copy.read_bytes()
