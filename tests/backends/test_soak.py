"""Short runs of the checks in `tests/soak.py`."""

import pytest
from tests import soak
from tests.workloads import small_decoder

from vdcores.analysis.check import TOLERANCE

pytestmark = pytest.mark.gpu


def test_launches_repeat_bit_for_bit():
    assert soak.launches(2000, small_decoder()) == 0


@pytest.mark.parametrize("seed", range(4))
def test_delays_in_the_virtual_cores_change_no_value(seed):
    assert soak.graph_error(seed) <= TOLERANCE
