"""Writes the dashboards' JSON: python deploy/grafana/build.py"""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parent / "dashboards"
SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
SIDECARS = 'job=~"$job", instance=~"$instance"'
TOPICS = f'{SIDECARS}, topic=~"$topic"'
PER_SECOND = "cps"  # counts; Grafana's "rps" is reads
UNKNOWN = ("text", None)  # "No data" takes the first step's colour, which must not look like health


def gauge(name):
    """One series for each partition, even while two sidecars report it during a handover."""
    return f"max without (instance, job, pod) (densewatch_{name}{{{TOPICS}}})"


def rate(name, where=""):
    return f"max without (instance, job, pod) (rate(densewatch_{name}{{{TOPICS}{where}}}[$__rate_interval]))"


def sidecar_rate(name):
    return f"rate(densewatch_{name}{{{SIDECARS}}}[$__rate_interval])"


def share(part, whole, by=""):
    return f"sum {by}({part}) / clamp_min(sum {by}({whole}), 1e-9)"


def asking(query):
    return prometheus.Dataquery().ref_id("A").datasource(SOURCE).expr(query)


def describe(panel, title, description, unit, target):
    return panel.title(title).description(description).unit(unit).datasource(SOURCE).with_target(target)


def number(title, description, unit, query, *, steps=(UNKNOWN,)):
    """As it is now. The last value of a range would stay for hours after the service has died."""
    thresholds = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    return (
        describe(stat.Panel(), title, description, unit, asking(query).instant())
        .span(4)
        .height(4)
        .thresholds(thresholds.steps([models.Threshold(value=value, color=color) for color, value in steps]))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def chart(title, description, unit, query, legend, *, stacked=False):
    stacking = styles.StackingMode.NORMAL if stacked else styles.StackingMode.NONE
    legend_below = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(styles.LegendDisplayMode.LIST)
        .placement(styles.LegendPlacement.BOTTOM)
    )
    return (
        describe(timeseries.Panel(), title, description, unit, asking(query).legend_format(legend))
        .span(12)
        .height(8)
        .min(0)
        .fill_opacity(30 if stacked else 5)
        .stacking(common.StackingConfig().mode(stacking))
        .legend(legend_below)
    )


def alert_table(title, description, severities):
    query = f'topk by (alert_id) (1, densewatch_alert_flows{{{TOPICS}, severity=~"{severities}"}})'
    target = asking(query).instant().format(PromQueryFormat.TABLE)
    columns = {
        "severity": "Severity",
        "summary": "What happened",
        "rule": "Rule",
        "host": "Host",
        "name": "Name",
        "zone": "Zone",
        "review": "Review",
        "Value": "Flows",
        "url": "Link",
    }
    order = {label: place for place, label in enumerate(columns)}
    link = {"title": "Open in densewatch", "url": "${__value.raw}", "targetBlank": True}
    return (
        describe(table.Panel(), title, description, "short", target)
        .span(24)
        .height(7)
        .min_width(90)
        .with_transformation(
            models.DataTransformerConfig("filterFieldsByName", options={"include": {"names": list(columns)}})
        )
        .with_transformation(
            models.DataTransformerConfig("organize", options={"indexByName": order, "renameByName": columns})
        )
        .sort_by([common.TableSortByFieldState().display_name("Severity")])
        .override_by_name("What happened", [models.DynamicConfigValue("custom.minWidth", 600)])
        .override_by_name("Link", [models.DynamicConfigValue("links", [link])])
    )


def variable(name, metric):
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({metric}, {name})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(models.VariableOption(text="All", value="$__all"))
    )


def assemble(uid, title, panels):
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["densewatch"])
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("densewatch")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["densewatch"])
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("job", "densewatch_build_info"))
        .with_variable(variable("instance", 'densewatch_build_info{job=~"$job"}'))
        .with_variable(variable("topic", 'densewatch_partitions{job=~"$job"}'))
    )
    for panel_id, panel in enumerate(panels, 1):
        board.with_panel(panel.id(panel_id))
    return board.build()


RECORDS = rate("records_total")
ACCEPTED = rate("records_total", ', outcome="accepted"')
REJECTED = rate("records_total", ', outcome="rejected"')
OUTLIERS = rate("outliers_total")
BY_TOPIC = "by (topic) "
PARTITION = "{{topic}}/{{partition}}"
LINKS = "Links need the sidecar's --public-url."


def traffic():
    def open_alerts(severity, color):
        query = f'sum(densewatch_open_alerts{{{TOPICS}, severity="{severity}"}})'
        description = f"Open {severity} alerts that are neither accepted nor silenced."
        steps = (UNKNOWN, ("green", 0), (color, 1))
        return number(f"Open: {severity}", description, "short", query, steps=steps)

    def named(title, description, unit, name, factor=""):
        query = f"max by (topic, name) (densewatch_{name}{{{TOPICS}}}){factor}"
        return chart(title, description, unit, query, "{{name}} ({{topic}})", stacked=True)

    return [
        open_alerts("critical", "red"),
        open_alerts("warning", "orange"),
        open_alerts("info", "blue"),
        number("Records", "Records learnt each second.", PER_SECOND, f"sum({ACCEPTED})"),
        number("Outliers", "Share of records judged outliers.", "percentunit", share(OUTLIERS, ACCEPTED)),
        number(
            "Warm-up",
            "Progress of the slowest partition. A partition raises no alerts before 100%.",
            "percentunit",
            f"min({gauge('warm_up_ratio')})",
            steps=(("orange", None), ("green", 1)),
        ),
        alert_table(
            "Alerts to act on", f"The newest open critical alerts, then warnings. {LINKS}", "critical|warning"
        ),
        alert_table("Alerts worth a look", f"The newest open alerts that wake no one. {LINKS}", "info"),
        named(
            "Largest clusters by records",
            "Kinds of traffic, as counted.",
            PER_SECOND,
            "cluster_records_per_second",
        ),
        named(
            "Largest clusters by volume",
            "Both directions, scaled by the sampling rate.",
            "bps",
            "cluster_bytes_per_second",
            " * 8",
        ),
        named(
            "Share of records",
            "The rest is in smaller clusters, or in none.",
            "percentunit",
            "cluster_share_ratio",
        ),
        named("Largest roles", "Hosts in each group of hosts that behave alike.", "short", "role_hosts"),
        chart(
            "Records by topic",
            "Records learnt each second.",
            PER_SECOND,
            f"sum {BY_TOPIC}({ACCEPTED})",
            "{{topic}}",
            stacked=True,
        ),
        chart(
            "Open alerts",
            "Neither accepted nor silenced.",
            "short",
            f"sum by (severity) (densewatch_open_alerts{{{TOPICS}}})",
            "{{severity}}",
            stacked=True,
        ),
        chart(
            "Outlier rate",
            "Share of records judged outliers at the configured false discovery rate.",
            "percentunit",
            share(OUTLIERS, ACCEPTED, BY_TOPIC),
            "{{topic}}",
        ),
        chart("Outliers", "Outliers each second.", PER_SECOND, f"sum {BY_TOPIC}({OUTLIERS})", "{{topic}}"),
        chart(
            "Clusters",
            "Kinds of traffic that each partition sees. A step up is new behaviour.",
            "short",
            gauge("clusters"),
            PARTITION,
        ),
        chart("Micro-clusters", "The size of each model.", "short", gauge("micro_clusters"), PARTITION),
    ]


def health():
    def trouble(level):
        return (UNKNOWN, ("green", 0), ("red", level))

    def increase(name):
        return f"sum {BY_TOPIC}(increase(densewatch_{name}{{{TOPICS}}}[$__rate_interval]))"

    lag, checkpoint_age = gauge("lag_messages"), f"time() - {gauge('checkpoint_timestamp_seconds')}"
    return [
        number(
            "Sidecars",
            "Sidecars that answer.",
            "short",
            f"count(densewatch_build_info{{{SIDECARS}}}) or vector(0)",
            steps=(("red", None), ("green", 1)),
        ),
        number(
            "Stale partitions",
            "Partitions that no worker has reported lately.",
            "short",
            f'sum(max by (topic) (densewatch_partitions{{{TOPICS}, state="stale"}}))',
            steps=trouble(1),
        ),
        number(
            "Missing partitions",
            "Partitions that some sidecar has never heard from.",
            "short",
            f'sum(max by (topic) (densewatch_partitions{{{TOPICS}, state="missing"}}))',
            steps=trouble(1),
        ),
        number("Lag", "Messages not yet read.", "short", f"sum({lag})"),
        number(
            "Rejected",
            "Share of records that could not be read. GET /v1/rejected shows the latest.",
            "percentunit",
            share(REJECTED, RECORDS),
            steps=(UNKNOWN, ("green", 0), ("orange", 0.01), ("red", 0.5)),
        ),
        number("Oldest checkpoint", "An idle partition needs no new one.", "s", f"max({checkpoint_age})"),
        chart(
            "Records by outcome",
            "Skipped records are not flows; rejected ones are malformed.",
            PER_SECOND,
            f"sum by (outcome) ({RECORDS})",
            "{{outcome}}",
            stacked=True,
        ),
        chart("Lag by partition", "Messages not yet read.", "short", lag, PARTITION),
        chart(
            "Age of the last record",
            "Now, less the time of the latest record. Replayed data and wrong exporter clocks show here.",
            "s",
            f"time() - {gauge('last_record_timestamp_seconds')}",
            PARTITION,
        ),
        chart(
            "Stage latency",
            "Time that each stage spends on one record.",
            "s",
            f"sum by (stage) ({rate('stage_seconds_total')}) / scalar(clamp_min(sum({RECORDS}), 1))",
            "{{stage}}",
            stacked=True,
        ),
        chart(
            "Hosts",
            "Home hosts that the host stage knows.",
            "short",
            f"sum {BY_TOPIC}({gauge('hosts')})",
            "{{topic}}",
        ),
        chart(
            "Lag of the host stage",
            "Messages read, and not yet judged.",
            "short",
            gauge("host_lag_messages"),
            "{{topic}} shard {{shard}}",
        ),
        chart("Checkpoint age", "Time since each model was saved.", "s", checkpoint_age, PARTITION),
        chart(
            "Checkpoint failures",
            "Usually a full disk or a broker outage. The worker's log names the cause.",
            "short",
            increase("checkpoint_failures_total"),
            "{{topic}}",
        ),
        chart(
            "Rebalances",
            "Times a partition was handed to a worker.",
            "short",
            increase("rebalances_total"),
            "{{topic}}",
        ),
        chart(
            "Alertmanager deliveries",
            "Rounds of posts to Alertmanager; zero when none is configured.",
            "reqps",
            f"sum by (outcome) ({sidecar_rate('alertmanager_deliveries_total')})",
            "{{outcome}}",
        ),
        chart(
            "API requests",
            "Requests by class of status.",
            "reqps",
            f"sum by (status) ({sidecar_rate('http_requests_total')})",
            "{{status}}",
            stacked=True,
        ),
        chart(
            "API latency",
            "99th percentile of the time to answer.",
            "s",
            f"histogram_quantile(0.99, sum by (le, work) ({sidecar_rate('http_request_seconds_bucket')}))",
            "{{work}}",
        ),
    ]


def rendered():
    """Each dashboard's JSON by file name."""
    boards = [
        assemble("densewatch-traffic", "densewatch: traffic and alerts", traffic()),
        assemble("densewatch-health", "densewatch: service health", health()),
    ]
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {f"{board.uid}.json": encoder.encode(board) + "\n" for board in boards}


if __name__ == "__main__":
    for name, text in rendered().items():
        (FOLDER / name).write_text(text)
