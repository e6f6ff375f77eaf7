import os

import numpy as np
import pytest

from gcrun.bench.timing.calibration import Calibration, Calibrator, fixed_work
from gcrun.bench.timing.sampling import Rounds, Sampler, interleave


def test_code_that_a_shared_core_does_not_slow_is_not_corrected_for_it():
    old = Calibration(unit=1.0, fixed=1.0, variance=1, covariance=0, cores=1, free_cores=1)
    slowdown, uncertainty = old._replace(unit=1.25, fixed=1.25).slowdown_since(old)
    assert slowdown == pytest.approx(1, abs=0.001)
    assert uncertainty > old.slowdown_since(old)[1] == 0


def test_calibration_gives_the_threads_their_cores_back(gc_device):
    before, work = os.sched_getaffinity(0), fixed_work(gc_device)
    timed = Sampler(work, 0)
    calibrator = Calibrator(timed, work)
    interleave(Rounds([timed, calibrator], 0))
    assert os.sched_getaffinity(0) == before
    found, uncertainty = calibrator.result()
    assert Calibration.read(found._asdict()) == found
    assert np.isfinite(uncertainty)
