import shutil
import sys
from functools import cache

import pytest
from support import block

from rrae_gpu.kernels.dimensions import specialised
from rrae_gpu.topopt.fused.update import optimize_design


@pytest.fixture(scope="session")
def generated_kernel(tmp_path_factory):
    pytest.importorskip("cupy", reason='needs CuPy, but no GPU: pip install -e ".[offline-cuda]"')
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs g++ on Linux")
    return cache(lambda dim: block.build(specialised(optimize_design, dim), tmp_path_factory.mktemp("block")))
