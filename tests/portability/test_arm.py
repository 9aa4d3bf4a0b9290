import os

import pytest

from tests.portability.crossing import cross, output, rounds_differently


@pytest.mark.skipif("ARDM_ARM_PYTHON" not in os.environ, reason="run by `make test-arm`")
def test_files_cross_to_and_from_arm(tmp_path):
    python = os.environ["ARDM_ARM_PYTHON"]
    assert output([python, "-c", "import platform; print(platform.machine())"]) == "aarch64\n"
    assert rounds_differently(python)
    cross(tmp_path, python)
