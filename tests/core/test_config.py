import pytest

from densewatch.config import load_settings
from densewatch.errors import SettingsError


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "settings.toml").write_text(text)
        return tmp_path / "settings.toml"

    return write


def test_flags_beat_variables_which_beat_the_file(toml, monkeypatch):
    monkeypatch.setenv("DENSEWATCH_GROUP", "variable")
    monkeypatch.setenv("DENSEWATCH_BROKERS", "variable:9092")
    settings = load_settings({"brokers": "flag:9092"}, toml('brokers = "file:1"\ngroup = "file"\nport = 81'))
    assert (settings.brokers, settings.group, settings.port) == ("flag:9092", "variable", 81)


def test_lists_and_tables_can_be_spelt_as_text(monkeypatch):
    monkeypatch.setenv("DENSEWATCH_TOPIC", "a, b")
    monkeypatch.setenv("DENSEWATCH_TOPICS", '{"b": {"fdr": 0.01}}')
    settings = load_settings(
        {"model_params": ["epsilon=0.1", "standardize=false"], "columns": ["x,y", "z"]}, None
    )
    assert settings.topic == ("a", "b")
    assert settings.columns == ("x", "y", "z")
    assert settings.model_params == {"epsilon": 0.1, "standardize": False}
    assert settings.stream_options("b").fdr == 0.01


def test_a_topic_can_have_its_own_model(toml):
    settings = load_settings({"fdr": "0.02"}, toml('[topics."sensors.raw"]\nmodel = "hsdstream"'))
    own, other = settings.stream_options("sensors.raw"), settings.stream_options("flows")
    assert (own.model, own.fdr, other.model) == ("hsdstream", 0.02, "denstream")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fdr = 7", "fdr: .*less than"),
        ("fdrr = 0.1", "fdrr: there is no such setting"),
        ('[topics.a]\nmodel = "kmeans"', "topics.a.model: .*denstream"),
        ("fdr 0.1", "not valid TOML.*line 1"),
    ],
)
def test_a_wrong_setting_is_named(toml, text, message):
    with pytest.raises(SettingsError, match=message):
        load_settings({}, toml(text))


def test_a_secret_is_not_repeated_in_an_error(toml):
    with pytest.raises(SettingsError) as error:
        load_settings({}, toml('sasl_passwrod = "hunter2"'))
    assert "hunter2" not in str(error.value)


def test_a_misspelt_variable_is_refused_but_a_stranger_is_not(monkeypatch):
    monkeypatch.setenv("DENSEWATCH_SERVICE_HOST", "192.0.2.1")
    assert load_settings({}, None).host == "127.0.0.1"
    monkeypatch.setenv("DENSEWATCH_WRITE_TOKN", "secret")
    with pytest.raises(SettingsError, match=r"did you mean DENSEWATCH_WRITE_TOKEN\?"):
        load_settings({}, None)
