"""A sidecar beside the worker, and one that has only Kafka."""

import pytest

from tests.api.service import SCANNER, office_with_a_scan, serving
from tests.worker.rig import Rig


@pytest.mark.kafka
def test_they_agree_on_clusters_alerts_silences_and_acceptances(kafka_broker, tmp_path):
    rig = Rig(kafka_broker, tmp_path)
    rig.send_these(office_with_a_scan())
    rig.work_off("near")
    topic, scans = f"/v1/topics/{rig.topic}", f"/v1/alerts?cidr={SCANNER}"
    with (
        rig.working("near") as worker,
        rig.mirroring("far"),
        serving(rig.state("near")) as near,
        serving(rig.state("far")) as far,
    ):

        def agreed(path, holds):
            def answer():
                one, other = (api.get(path).json() for api in (near, far))
                return one == other and holds(one) and one

            return worker.until(answer, f"both to give the same {path}")

        agreed(f"{topic}/clusters", lambda answer: answer.get("partitions") == [0, 1])
        [alert] = agreed(scans, lambda answer: answer["items"])["items"]

        silence = far.post("/v1/silences", json={"src_cidr": SCANNER}).json()
        agreed("/v1/silences", lambda answer: answer["items"] == [silence])
        agreed(scans, lambda answer: not answer["items"])
        assert near.delete(f"/v1/silences/{silence['id']}").status_code == 204
        agreed(scans, lambda answer: [one["id"] for one in answer["items"]] == [alert["id"]])

        def is_outlier(partition):
            probe = alert["samples"][0]["record"]
            return far.post(f"{topic}/score?partition={partition}", json=probe).json()["items"][0]["outlier"]

        assert all(map(is_outlier, (0, 1)))
        far.post(f"/v1/alerts/{alert['id']}/accept").raise_for_status()
        agreed(f"/v1/alerts/{alert['id']}", lambda answer: answer["state"] == "accepted")
        worker.until(lambda: not any(map(is_outlier, (0, 1))), "every partition to learn the acceptance")

        [acceptance] = agreed("/v1/acceptances", lambda answer: answer["items"])["items"]
        far.delete(f"/v1/acceptances/{acceptance['id']}").raise_for_status()
        agreed(f"/v1/alerts/{alert['id']}", lambda answer: answer["state"] != "accepted")
        worker.until(lambda: all(map(is_outlier, (0, 1))), "every partition to forget the acceptance")
