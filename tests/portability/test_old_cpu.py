import os
import sys

import pytest

import ardm
from tests.portability.crossing import ORIGINALS, cross, rounds_differently
from tests.support.archives import methods
from tests.support.processes import OLD_CPU


def test_the_crossing_files_are_coded_by_the_model():
    assert all(methods(ardm.compress(content)) == {"MODEL"} for content in ORIGINALS.values())


def test_files_cross_to_and_from_a_cpu_without_avx_or_fma(tmp_path):
    cross(tmp_path, sys.executable, os.environ | OLD_CPU)
    if not rounds_differently(sys.executable, os.environ | OLD_CPU):
        pytest.skip("the imitation changes no float32 product here, so passing proves little")
