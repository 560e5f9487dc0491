import csv
import json
import subprocess
import sys

import pytest
from sklearn.metrics import adjusted_rand_score

from densewatch.analysis import run
from densewatch.analysis.run import analyze_files
from densewatch.cli.files import decode
from densewatch.config import Settings
from densewatch.errors import InputError
from densewatch.pipeline.options import StreamOptions
from tests.feeds.examples import message
from tests.support.streams import SCANNER, START, blobs, office, scan

UNUSED_BY_FLOWS = {"sklearn", "pandas", "fastapi", "scipy.linalg", "scipy.sparse", "scipy.special"}


def densewatch(*arguments, **options):
    command = [sys.executable, "-m", "densewatch", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, **options)


def written(path, messages):
    path.write_bytes(b"\n".join(messages) + b"\n")
    return path


def records_in(folder):
    with (folder / "records.csv").open() as file:
        return list(csv.DictReader(file))


def test_analyze_writes_every_result(tmp_path):
    normal = office()
    source = written(tmp_path / "flows.json", [*normal, b"{broken", *scan(START + 1800)])
    done = densewatch("analyze", source, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    out = tmp_path / "out"
    assert sorted(path.name for path in out.iterdir()) == [
        "alerts.jsonl", "clusters.json", "hosts.csv", "records.csv", "report.html", "summary.json"
    ]  # fmt: skip
    summary, records = json.loads((out / "summary.json").read_text()), records_in(out)
    assert (summary["accepted"], summary["skipped"], summary["rejected"]) == (len(normal) + 700, 0, 1)
    assert len(records) == summary["accepted"]
    assert {record["score"] for record in records[:1000]} == {"0.0"}
    assert sum(record["outlier"] == "1" for record in records[-700:]) > 600
    (alert,) = map(json.loads, (out / "alerts.jsonl").read_text().splitlines())
    assert alert["src_addr"] == SCANNER
    assert SCANNER in done.stdout
    listed = {cluster["id"] for cluster in json.loads((out / "clusters.json").read_text())["clusters"]}
    assert sum(int(record["cluster"]) in listed for record in records) > 0.9 * len(records)


def test_records_get_their_final_cluster_from_the_first_on_however_the_input_is_split(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "BLOCK_RECORDS", 2500)
    messages, truth = blobs([[0, 0], [30, 0], [0, 30]], 6000)
    parts = [written(tmp_path / "a.json", messages[:1234]), written(tmp_path / "b.json", messages[1234:])]
    analyze_files([written(tmp_path / "whole.json", messages)], StreamOptions(), tmp_path / "whole")
    analyze_files(parts, StreamOptions(), tmp_path / "parts")
    records = records_in(tmp_path / "whole")
    assert adjusted_rand_score(truth, [record["cluster"] for record in records]) > 0.95
    assert records_in(tmp_path / "parts") == records


def test_a_folder_is_analysed_in_order_of_time_and_its_records_are_written_in_that_of_the_input(tmp_path):
    flows = sorted(office(), key=lambda flow: json.loads(flow)["time"] + json.loads(flow)["duration"])
    (tmp_path / "logs").mkdir()
    written(tmp_path / "logs/a.json", flows[3000:])
    written(tmp_path / "logs/b.json", flows[:3000])
    analyze_files([written(tmp_path / "whole.json", flows)], StreamOptions(), tmp_path / "whole")
    analyze_files([tmp_path / "logs"], StreamOptions(), tmp_path / "parts")
    records = records_in(tmp_path / "whole")
    assert records_in(tmp_path / "parts") == records[3000:] + records[:3000] != records


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [("auto", [(90, 64), (90, None)]), ("reported", [(5760, 1), (90, 1)]), ("10", [(5760, 1), (900, 1)])],
)
def test_decode_multiplies_counters_only_on_request_and_only_once(
    sampling, expected, tmp_path, capsysbinary, monkeypatch
):
    monkeypatch.setattr("densewatch.cli.files.start_logging", lambda: None)
    path = written(tmp_path / "flows", [message(bytes=90, sampling_rate=64), message(bytes=90)])
    for _ in range(2):
        decode(Settings(sampling=sampling), [path])
        path.write_bytes(capsysbinary.readouterr().out)
        flows = map(json.loads, path.read_bytes().splitlines())
        assert [(flow["bytes"], flow.get("sampling_rate")) for flow in flows] == expected


def test_a_mixture_finds_clusters_in_less_than_a_window(tmp_path):
    messages, truth = blobs([[0, 0], [30, 0], [0, 30]], 300)
    analyze_files([written(tmp_path / "few.json", messages)], StreamOptions(model="hybrid-gmm"), tmp_path)
    assert adjusted_rand_score(truth, [record["cluster"] for record in records_in(tmp_path)]) > 0.95


def test_analyze_does_not_overwrite_its_input(tmp_path):
    source = written(tmp_path / "records.csv", [b"x,y", b"1,2"])
    with pytest.raises(InputError, match="would replace the input"):
        analyze_files([source], StreamOptions(), tmp_path)
    assert source.read_text() == "x,y\n1,2\n"


def test_decode_prints_native_flows_from_standard_input():
    table = "time,duration,src_addr,dst_addr,src_port,dst_port,proto,bytes,packets\n"
    done = densewatch("decode", "-", input=table + "1970-01-02T00:00:00Z,1.5,10.0.0.1,::1,,53,udp,70,1\n")
    assert json.loads(done.stdout) == {
        "time": 86400, "duration": 1.5, "src_addr": "10.0.0.1", "dst_addr": "::1", "src_port": None,
        "dst_port": 53, "proto": 17, "bytes": 70, "packets": 1,
        "rev_bytes": None, "rev_packets": None, "tcp_flags": None,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("decode absent.csv", "cannot read absent.csv"),
        ("analyze absent.csv --out out --fdr many", "fdr: "),
        ("worker --topic flows", "--brokers"),
        ("replay absent.csv --brokers 127.0.0.1:1", "--topic"),
        ("state list --state-dir nowhere", "holds no state"),
    ],
)
def test_a_mistake_gets_one_clear_line(tmp_path, arguments, message):
    done = densewatch(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from densewatch import DenStream, HybridGMM", {"confluent_kafka", "fastapi"}),
        ("import densewatch.cli.main", {"numba", "sklearn", "numpy", "fastapi", "confluent_kafka"}),
        ("import densewatch.kafka.worker.consumer", UNUSED_BY_FLOWS),
        ("import densewatch.analysis.run", UNUSED_BY_FLOWS | {"confluent_kafka"}),
    ],
)
def test_imports_load_no_more_than_they_need(code, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())
