"""The commands and their flags. Each imports its work when it runs, which keeps --help quick."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from densewatch import __version__
from densewatch.api.options import ApiOptions
from densewatch.cli.flags import with_settings
from densewatch.cli.runtime import tune_interpreter
from densewatch.errors import DensewatchError
from densewatch.feeds.options import FeedOptions
from densewatch.hosts.options import InventoryOptions
from densewatch.kafka.options import KafkaOptions
from densewatch.pipeline.options import StreamOptions
from densewatch.state.options import StateOptions

if TYPE_CHECKING:
    from densewatch.config import Settings

app = typer.Typer(
    help="Clusters network flows from Kafka, and raises alerts on the unusual ones.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
state_app = typer.Typer(
    help="Inspect and repair what workers have learnt.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(state_app, name="state")

Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Files or folders of flows or vectors; - is standard input."),
]
_READING_ONLY = ("group", "checkpoint_interval", "dead_letter_topic")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"densewatch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@with_settings(ApiOptions)
def demo(settings: "Settings") -> None:
    """Run everything on generated traffic and a built-in broker."""
    from densewatch.cli import demo

    demo.run(settings)


@app.command()
@with_settings(KafkaOptions, StateOptions, StreamOptions)
def worker(settings: "Settings") -> None:
    """Learn from Kafka topics and checkpoint to a directory."""
    from densewatch.cli import services, supervisor

    services.run_worker(settings, supervisor.stop_on_signal())


@app.command()
@with_settings(StateOptions, ApiOptions, KafkaOptions, without=("checkpoint_interval", "dead_letter_topic"))
def api(settings: "Settings") -> None:
    """Serve clusters, alerts, metrics and the web page.

    With --brokers it also covers the partitions of the group's workers on other hosts.
    """
    from densewatch.cli import services, supervisor

    services.run_api(settings, supervisor.stop_on_signal())


@app.command()
@with_settings(KafkaOptions, StateOptions, StreamOptions, ApiOptions)
def run(
    settings: "Settings",
    workers: Annotated[
        int, typer.Option(min=1, max=256, envvar="DENSEWATCH_WORKERS", help="Worker processes, one a core.")
    ] = 1,
) -> None:
    """Run workers and the API, restarting any that dies."""
    from densewatch.cli import services

    raise typer.Exit(services.run_all(settings, workers))


@app.command()
@with_settings(KafkaOptions, FeedOptions, without=_READING_ONLY)
def replay(
    settings: "Settings",
    files: Files,
    speed: Annotated[
        float | None, typer.Option(help="Pace by the records' times: 60 is a minute a second.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="Pace at this many messages a second.")] = None,
    partitions: Annotated[
        int | None, typer.Option(min=1, help="For a topic that does not exist yet.")
    ] = None,
    history: Annotated[
        bool,
        typer.Option("--history", help="Learn from these flows and list their alerts, but notify nobody."),
    ] = False,
) -> None:
    """Send files to a topic, at full speed or paced."""
    from densewatch.cli import files as commands

    commands.replay(settings, files, speed, rate, partitions, history)


@app.command()
@with_settings(StreamOptions, InventoryOptions)
def analyze(
    settings: "Settings",
    files: Files,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the results and report.html go.")],
) -> None:
    """Cluster files and find their alerts, with no broker."""
    from densewatch.cli import files as commands

    commands.analyze(settings, files, out)


@app.command()
@with_settings(FeedOptions)
def decode(settings: "Settings", files: Files) -> None:
    """Print records as the service understands them."""
    from densewatch.cli import files as commands

    commands.decode(settings, files)


@app.command()
@with_settings(KafkaOptions, without=_READING_ONLY)
def traffic(settings: "Settings") -> None:
    """Send the demo's generated traffic to a topic, without end."""
    from densewatch.cli import demo, supervisor

    demo.send_story(settings, supervisor.stop_on_signal())


@app.command("compile")
def compile_kernels() -> None:
    """Compile and cache the kernels, for a quick first start."""
    from densewatch.cli.first_start import helper_compilers
    from densewatch.demo.precompile import precompile_everything

    with helper_compilers():
        precompile_everything()


@state_app.command("list")
@with_settings(StateOptions)
def list_state(settings: "Settings") -> None:
    """Show each partition's checkpoint."""
    from densewatch.cli import state

    state.show(settings)


@state_app.command()
@with_settings(StateOptions)
def relearn(settings: "Settings", topic: Annotated[str, typer.Option(envvar="DENSEWATCH_TOPIC")]) -> None:
    """Have a topic learn its baseline afresh."""
    from densewatch.cli import state

    state.relearn(settings, topic)


def main() -> None:
    tune_interpreter()
    try:
        app()
    except DensewatchError as error:
        sys.exit(f"densewatch: {error}")
