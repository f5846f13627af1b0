import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
def test_without_a_home_the_cache_is_private(tmp_path):
    def find_directory():
        code = "from onoma.cache_directory import get_cache_directory; print(get_cache_directory(), end='')"
        environment = {**os.environ, "ONOMA_CACHE": "", "XDG_CACHE_HOME": "/dev/null/cache", "TMPDIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)

    default = tmp_path / f"onoma-{os.getuid()}"
    assert find_directory() == find_directory() == str(default)
    default.chmod(0o777)
    assert find_directory() != str(default)
