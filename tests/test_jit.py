import os
import pickle
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import numba
import pytest

import onoma

# Prints the key of one word as the compiled tokenizer computes it, and as the uncompiled hash function does.
PRINT_KEYS = """
import numpy as np
from onoma.text.hashing import hash_word
from onoma.text.tokenizer import tokenize
with np.errstate(over="ignore"):
    print(tokenize(["word"]).key[0], hash_word(b"word"))
"""
FNV_PRIME = "0x100000001B3"


def build_wheel(directory, version, fnv_prime):
    """Package the source of onoma, with `fnv_prime` as the constant of its hash function."""
    path, package = directory / f"onoma-{version}-py3-none-any.whl", Path(onoma.__file__).parent
    with zipfile.ZipFile(path, "w") as wheel:
        for source in package.rglob("*.py"):
            code = source.read_text("utf-8").replace(FNV_PRIME, fnv_prime)
            wheel.writestr(source.relative_to(package.parent).as_posix(), code)
        metadata = f"onoma-{version}.dist-info"
        wheel.writestr(f"{metadata}/METADATA", f"Metadata-Version: 2.1\nName: onoma\nVersion: {version}\n")
        wheel.writestr(f"{metadata}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{metadata}/RECORD", "")
    return path


def test_an_upgrade_recompiles_kernels_whose_constants_changed_in_another_file(tmp_path):
    pytest.importorskip("pip")
    venv.create(tmp_path / "venv")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "venv", "platbase": tmp_path / "venv"})
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = Path(paths["scripts"], Path(sys.executable).name)
    environment = {**os.environ, "PYTHONPATH": "", "ONOMA_QUIET": "0", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run_python(*arguments):
        return subprocess.run([python, *arguments], env=environment, capture_output=True, text=True, check=True)

    keys = []
    for version, fnv_prime in (("1", FNV_PRIME), ("2", "0x100000001B5")):
        run_python("-m", "pip", "install", "--no-index", "--upgrade", build_wheel(tmp_path, version, fnv_prime))
        compiled_key, expected_key = run_python("-c", PRINT_KEYS).stdout.split()
        assert compiled_key == expected_key
        keys.append(compiled_key)
    assert keys[0] != keys[1]
    assert "Compiling" not in run_python("-c", PRINT_KEYS).stderr


def test_an_index_that_refers_to_a_removed_type_is_ignored(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("from onoma.jit import kernel\n@kernel\ndef increment(n): return n + 1\nprint(increment(1))\n")
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, script], env=environment).strip() == b"2"
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(pickle.dumps(numba.__version__) + b"conoma.jit\nRemovedType\n.")
    assert subprocess.check_output([sys.executable, script], env=environment).strip() == b"2"
