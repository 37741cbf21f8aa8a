import re
from pathlib import Path

import pytest

from tracefix.config.service import load
from tracefix.errors import InputError
from tracefix.redact import Redactor

SMALLEST = """\
[repos.shop]
forge = "local"
url = "../shop"

[sources.app]
kind = "generic"
repo = "shop"
secret = "${APP_SECRET}"
"""
ROOT = Path(__file__).parents[3]
EXAMPLES = [
    pytest.param(example, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, example in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL))
    if not re.search(r"^(# \.tracefix\.toml|setup =|test =|junit =)", example, re.MULTILINE)
]


@pytest.fixture
def loading(tmp_path, monkeypatch):
    monkeypatch.setenv("APP_SECRET", 'with "quotes" in it')

    def read(text, *tables):
        (tmp_path / "tracefix.toml").write_bytes(text.encode())
        return load(tmp_path / "tracefix.toml", *tables)

    return read


def test_folders_are_relative_to_the_file_and_secrets_come_from_the_environment(loading, tmp_path):
    config = loading(SMALLEST)
    assert config.repos["shop"].url == str(tmp_path.parent / "shop")
    assert config.secrets() == ['with "quotes" in it']


@pytest.mark.parametrize(
    "name", ["TEMPORAL_API_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "PGPASSWORD"]
)
def test_a_credential_that_a_library_reads_by_itself_is_redacted(loading, monkeypatch, name):
    monkeypatch.setenv(name, "horse-battery\n")
    assert "battery" not in Redactor(loading(SMALLEST).secrets()).text("saw horse-battery today")


@pytest.mark.parametrize("secret", ["horse@battery", "staple-one", "staple-two"])
def test_the_ledger_s_password_and_the_bucket_s_keys_are_redacted(loading, secret):
    config = loading(
        '[storage]\nledger = "postgresql://me:horse%40battery@db/ledger"\n'
        'bucket = "blobs"\naccess_key = "staple-one"\nsecret_key = "staple-two"\n'
    )
    assert secret in Redactor([]).text(f"saw {secret} today")
    assert secret not in Redactor(config.secrets()).text(f"saw {secret} today")


def test_a_file_saved_on_windows_reads_the_same(loading):
    assert loading("\ufeff" + SMALLEST.replace("\n", "\r\n")) == loading(SMALLEST)


def test_reading_one_table_needs_no_other_table_s_secrets(loading):
    assert loading(SMALLEST.replace("APP_SECRET", "UNSET"), "storage").sources == {}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("APP_SECRET", "UNSET", "export UNSET"),
        ("${APP_SECRET}", "", "sources.app.secret is empty"),
        ('"local"', '"gitlab"', "repos.shop.forge should be one of"),
        ('"local"', "local", "line 2"),
        ("url =", "path =", "repos.shop.url is missing.*repos.shop.path is not a setting"),
        ('repo = "shop"', 'repo = "shoq"', "name one of: shop"),
        ("[repos.shop]", '[server]\nlisten = "8700"\n[repos.shop]', "should be HOST:PORT"),
        ("[repos.shop]", '[model]\nagent = "mystery"\n[repos.shop]', "price is unknown"),
    ],
)
def test_a_mistake_is_named(loading, old, new, complaint):
    with pytest.raises(InputError, match=complaint):
        loading(SMALLEST.replace(old, new))


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_manual_s_examples_load(loading, monkeypatch, example):
    for name in re.findall(r"\$\{(\w+)\}", example):
        monkeypatch.setenv(name, "from-the-environment")
    shop = "" if "[repos.shop]" in example else SMALLEST.partition("[sources")[0]
    assert loading(f"{example}\n{shop}").repos


def test_an_app_s_key_file_lies_beside_the_configuration_and_is_a_secret(loading, tmp_path):
    config = loading(
        '[repos.shop]\nforge = "github"\nurl = "https://git.example/acme/shop"\n'
        'app = { id = 7, private_key_file = "app.pem" }'
    )
    assert config.secrets() == []
    (tmp_path / "app.pem").write_text("the key")
    assert config.secrets() == ["the key"]
