"""The commented settings files are true, and leave nothing out."""

import re
import tomllib

import pytest

from nsq_scheduler.settings import Settings
from nsq_scheduler.settings_sources import load_settings

from .paths import DEPLOY

SAMPLE = DEPLOY / "settings.toml"
UNCOMMENTED = re.sub(r"(?m)^#(?=[a-z\[])", "", SAMPLE.read_text())


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)

    def load(text):
        (tmp_path / "settings.toml").write_text(text)
        return load_settings(tmp_path / "settings.toml")

    return load


def test_what_is_not_marked_as_an_example_is_the_default(load):
    defaults = Settings().model_dump()
    assert load(SAMPLE.read_text()).model_dump() == defaults
    assert load(re.sub(r"(?m)^.*# example$", "", UNCOMMENTED)).model_dump() == defaults


def test_the_examples_are_valid(load, tmp_path):
    settings = load(UNCOMMENTED.replace("/etc/nsq-scheduler/scripts", str(tmp_path)))
    assert settings.watch[0].columns == ("expires_at",)


def test_every_setting_is_shown():
    secrets = re.findall(r"(?m)^#(\w+)=", (DEPLOY / "secrets.env").read_text())
    shown = {*tomllib.loads(UNCOMMENTED), *map(str.lower, secrets)}
    # TRANSPORT_CONFIG is one more way to name a single nsqd.
    assert shown == Settings.model_fields.keys() - {"transport_config"}
