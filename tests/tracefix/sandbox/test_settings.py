import pytest
from pydantic import ValidationError

from tracefix.config.sandbox import SandboxConfig, host_and_port


@pytest.mark.parametrize(
    ("address", "meaning"),
    [
        (" Mirror.Example.com ", ("mirror.example.com", None)),
        ("mirror.example.com:8443", ("mirror.example.com", 8443)),
        ("https://mirror.example.com/simple/", ("mirror.example.com", 443)),
        ("[::1]:3141", ("::1", 3141)),
    ],
)
def test_an_index_is_a_host_with_or_without_a_port_or_a_url(address, meaning):
    assert host_and_port(SandboxConfig(indexes=[address]).indexes[0]) == meaning


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"indexes": ["*.example.com"]}, "one host"),
        ({"indexes": ["https://me:hunter2@example.com"]}, "credentials"),
        ({"forwards": {5432: "db.example.com"}}, "HOST:PORT"),
        ({"forwards": {80: "db.example.com:80"}}, "1024"),
        ({"mounts": ["data"]}, "absolute"),
        ({"mounts": ["//srv/.."]}, "narrower"),
        ({"mounts": ["/proc/1"]}, "narrower"),
        ({"env": {"A=B": "hunter2"}}, "pattern"),
        ({"env": {"A": "hunter2\0"}}, "NUL"),
    ],
)
def test_a_wrong_setting_is_refused_without_showing_its_secret(settings, words):
    with pytest.raises(ValidationError, match=words) as refusal:
        SandboxConfig(**settings)
    assert "hunter2" not in str(refusal.value)
