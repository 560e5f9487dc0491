"""A sidecar beside the worker, and one that has only Kafka."""

import numpy as np
import pytest

from densewatch.demo.incidents import merged, port_scan
from densewatch.demo.traffic import normal_traffic
from tests.alerts.examples import START
from tests.api.service import SCANNER, messages_of, office_with_a_scan, serving
from tests.worker.rig import Rig, until


def later_scans(number):
    """Hours later the scanner is back. Another host then scans too, whose alert shows that all is judged."""
    start, rng = START + 7200 * number, np.random.default_rng(number)
    scans = port_scan(rng, start, source=SCANNER), port_scan(rng, start + 200, source=f"10.77.0.{number}")
    return messages_of(merged(normal_traffic(start - 5400, 7200, 0.3, number), *scans))


@pytest.mark.kafka
def test_they_agree_and_a_verdict_given_while_the_worker_is_down_changes_what_it_finds(
    kafka_broker, tmp_path
):
    rig = Rig(kafka_broker, tmp_path)
    rig.send_these(office_with_a_scan())
    rig.work_off("near")
    scans = f"/v1/alerts?rule=scan&host={SCANNER}"
    with (
        rig.mirroring("near"),
        rig.mirroring("far"),
        serving(rig.state("near")) as near,
        serving(rig.state("far")) as far,
    ):

        def agreed(path, holds):
            def answer():
                one, other = (api.get(path).json() for api in (near, far))
                return one == other and holds(one) and one

            return until(answer, f"both to give the same {path}")

        def flows_after_scanning_again(number):
            rig.send_these(later_scans(number))
            with rig.working("near"):
                agreed(f"/v1/alerts?host=10.77.0.{number}", lambda answer: answer["items"])
            return sum(alert["flows"] for alert in agreed(scans, bool)["items"])

        agreed(f"/v1/topics/{rig.topic}/clusters", lambda answer: answer.get("partitions") == [0, 1])
        [alert] = agreed(scans, lambda answer: answer["items"])["items"]

        silence = far.post("/v1/silences", json={"host": SCANNER}).json()
        agreed("/v1/silences", lambda answer: answer["items"] == [silence])
        agreed(scans, lambda answer: not answer["items"])
        assert near.delete(f"/v1/silences/{silence['id']}").status_code == 204
        agreed(scans, lambda answer: [one["id"] for one in answer["items"]] == [alert["id"]])

        def give(verdict):
            far.post(f"/v1/alerts/{alert['id']}/review", json={"verdict": verdict}).raise_for_status()
            agreed("/v1/reviews", lambda answer: [one["verdict"] for one in answer["items"]] == [verdict])

        give("accepted")
        assert flows_after_scanning_again(1) <= 700
        give("confirmed")
        assert flows_after_scanning_again(2) > 700
