import contextlib
import json
import re
import runpy
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from densewatch.api.options import ApiOptions
from densewatch.api.sidecar import Sidecar
from densewatch.api.traffic_metrics import MEASURING_SECONDS, TEXT_SECONDS, TrafficMetrics
from densewatch.pipeline.tally import Tally
from densewatch.state.directory import StateDirectory
from tests.alerts.examples import eventually, finding, report
from tests.api.service import serving
from tests.api.test_hosts import work
from tests.support.programs import free_port, require
from tests.support.servers import running

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARDS = {path.name: path.read_text() for path in (DEPLOY / "grafana" / "dashboards").glob("*.json")}


def totals(*scrapes):
    sums = Counter()
    for family in text_string_to_metric_families("".join(scrapes)):
        for sample in family.samples:
            sums[sample.name] += sample.value
    return sums


def panel_queries(only_instant=False):
    for text in DASHBOARDS.values():
        for panel in json.loads(text)["panels"]:
            for target in panel["targets"]:
                assert target["instant"] if panel["type"] != "timeseries" else not target.get("instant")
                if only_instant and not target.get("instant"):
                    continue
                query = target["expr"].replace("$__rate_interval", "1m")
                for variable in ("$job", "$instance", "$topic"):
                    query = query.replace(variable, ".+")
                yield panel["title"], query


def prometheus(folder, *apis):
    targets = [f"127.0.0.1:{api.base_url.port}" for api in apis]
    scrape = {"job_name": "densewatch", "scrape_interval": "200ms", "static_configs": [{"targets": targets}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [scrape]}))
    return running(
        "prometheus",
        free_port(),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/series",
    )


def mark_busy(state, seconds_ago=0):
    for status in state.statuses():
        status.last_record_at = time.time() - seconds_ago
        state.partition(status.topic, status.partition).write_status(status)


def test_metrics_follow_the_conventions_and_match_the_api(api):
    scrape = api.get("/metrics").text
    subprocess.run([require("promtool"), "check", "metrics"], input=scrape, text=True, check=True)
    sums, partitions = totals(scrape), api.get("/v1/partitions").json()["items"]
    assert all(name.startswith("densewatch_") for name in sums)
    assert sums["densewatch_records_total"] == sum(partition["offset"] for partition in partitions)
    assert sums["densewatch_open_alerts"] == len(api.get("/v1/alerts?state=open").json()["items"]) > 0
    assert sums["densewatch_micro_clusters"] > sums["densewatch_clusters"] > 0


def test_two_sidecars_count_each_record_and_alert_once(tmp_path):
    findings, scrapes = [finding(partition=0), finding(partition=1), finding(src="10.0.0.6", partition=1)], []
    for host in range(2):
        state = StateDirectory(tmp_path / str(host))
        state.journal.add_findings(findings)
        for partition in range(2):
            report(state, partition, tally=Tally(accepted=100), mirrored=partition != host)
        with serving(state) as api:
            assert len(api.get("/v1/alerts").json()["items"]) == 2
            scrapes.append(api.get("/metrics").text)
    assert (totals(*scrapes)["densewatch_records_total"], totals(*scrapes)["densewatch_open_alerts"]) == (
        200,
        2,
    )


def test_the_committed_dashboards_are_what_their_source_builds():
    assert runpy.run_path(str(DEPLOY / "grafana" / "build.py"))["rendered"]() == DASHBOARDS


def test_the_alert_rules_pass_their_cases_and_each_has_one():
    cases = DEPLOY / "prometheus" / "rules.test.yml"
    subprocess.run([require("promtool"), "test", "rules", cases], check=True)
    rules = yaml.safe_load((DEPLOY / "prometheus" / "rules.yml").read_text())["groups"][0]["rules"]
    assert [rule["alert"] for rule in rules if f"alertname: {rule['alert']}" not in cases.read_text()] == []


def test_every_panel_and_rule_gets_data_from_prometheus(worked_state, tmp_path):
    rules = (DEPLOY / "prometheus" / "rules.yml").read_text()
    queries = [*panel_queries(), *((name, name) for name in re.findall(r"densewatch_\w+", rules))]
    assert len(queries) > 30
    with_roles = work(StateDirectory(tmp_path / "roles"))
    mark_busy(with_roles)
    mark_busy(worked_state)
    worked_state.journal.add_findings([finding(1800, src="10.0.0.7"), finding(1800, evidence=99)])
    with (
        contextlib.ExitStack() as service,
        prometheus(
            tmp_path, *(service.enter_context(serving(one)) for one in (worked_state, with_roles))
        ) as server,
    ):

        def values(query):
            answer = server.get("/api/v1/query", params={"query": query}).raise_for_status().json()
            return [series["value"][1] for series in answer["data"]["result"] if series["value"][1] != "NaN"]

        eventually(lambda: values("count_over_time(densewatch_build_info[1m]) > 2"), 60)
        eventually(lambda: values("count(count by (instance) (densewatch_cluster_share_ratio)) == 2"), 60)
        assert [title for title, query in queries if not values(query)] == []

        # Rates take a minute to run out. All else must stop showing health as soon as a scrape fails.
        service.close()
        eventually(lambda: values("max(up) == 0"))
        shown = {
            title: values(query) for title, query in panel_queries(only_instant=True) if "rate(" not in query
        }
        assert {title: found for title, found in shown.items() if found} == {"Sidecars": ["0"]}


def test_the_largest_clusters_are_named_with_their_present_rates_and_only_while_records_come(worked_state):
    now, sidecar = [0.0], Sidecar(worked_state, ApiOptions(named_series=3))
    metrics = TrafficMetrics(sidecar, lambda: now[0])

    def scrape(gauge, topic):
        list(metrics.collect())
        now[0] += MEASURING_SECONDS
        metrics.measure()
        samples = [
            s for family in metrics.collect() for s in family.samples if s.name == f"densewatch_{gauge}"
        ]
        return {sample.labels["name"]: sample.value for sample in samples if sample.labels["topic"] == topic}

    with contextlib.closing(sidecar.alerts):
        mark_busy(worked_state)
        rates, shares = (scrape(f"cluster_{name}", "flows") for name in ("records_per_second", "share_ratio"))
        assert (len(rates), "HTTPS" in rates) == (3, True)
        assert rates["HTTPS"] / shares["HTTPS"] == pytest.approx(10, rel=0.3)  # the office's flows a second
        assert list(scrape("cluster_share_ratio", "points").values()) == pytest.approx([0.5, 0.5], abs=0.1)
        assert scrape("cluster_records_per_second", "points") == {}
        mark_busy(worked_state, seconds_ago=600)
        assert scrape("cluster_share_ratio", "flows") == {}


def test_the_series_of_open_alerts_are_few_and_steady(state):
    now = [0.0]
    sidecar = Sidecar(state, ApiOptions(named_series=3, public_url="https://watch.example"))
    metrics = TrafficMetrics(sidecar, lambda: now[0])

    def scrape(*findings):
        state.journal.add_findings(findings)
        sidecar.alerts.catch_up()
        return [
            s for family in metrics.collect() for s in family.samples if s.name == "densewatch_alert_flows"
        ]

    with contextlib.closing(sidecar.alerts):
        first = scrape(finding(evidence=99), *(finding(n, src=f"10.0.1.{n}") for n in range(1, 9)))
        assert [series.labels["severity"] for series in first] == ["critical", "info", "info"]
        labels = first[0].labels
        assert labels["url"] == f"https://watch.example/#alert={labels['alert_id']}"
        grown = scrape(finding(200))[0]
        assert (grown.labels, grown.value) == (labels, 60)
        now[0] = TEXT_SECONDS
        summary = json.loads(sidecar.alerts.document(labels["alert_id"]))["summary"]
        assert scrape()[0].labels["summary"] == summary != labels["summary"]
