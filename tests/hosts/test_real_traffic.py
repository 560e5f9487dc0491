import numpy as np
import pytest

from densewatch.flows.addresses import address_text
from densewatch.flows.records import clock_times
from tests.support.detection import alerts_on, naming, waking
from tests.support.public_flows import CAPTURES, DATA, ISP_HOME, isp_with_captures, real

pytestmark = pytest.mark.skipif(not DATA, reason="DENSEWATCH_TEST_DATA does not name the public data")


def test_real_captures_are_found_in_an_isps_day():
    flows, truth = isp_with_captures(seed=1)
    alerts, true = alerts_on(flows, home_networks=[ISP_HOME]), set()
    for name, (host, start, end) in truth.items():
        found = naming(alerts, [address_text(0, host)], start, end)
        assert any(CAPTURES[name] in alert.rules for alert in found), name
        true |= {alert.id for alert in found}
    assert len(waking(alerts)) - len(true) <= 5
    assert len(alerts) - len(waking(alerts)) <= 20


@pytest.mark.parametrize("name", ["ctu-008", "ctu-011", "rita-server"])
def test_a_real_host_that_faces_the_internet_wakes_someone_at_most_once_a_day(name):
    days = np.ptp(clock_times(real(name))) / 86_400
    assert len(waking(alerts_on(real(name)))) <= round(days)
