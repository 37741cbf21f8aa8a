"""A real Gitea on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.processes import free_port, serving
from tracefix.programs import Program

GITEA = Program("gitea", "gitea>=1.24", (1, 24))
OWNER, PASSWORD = "bot", "test-pass-123"

_APP_INI = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = true
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[actions]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
"""


class GiteaServer:
    forge, owner = "gitea", OWNER

    def __init__(self, url):
        self.url, self.api_url = url, f"{url}/api/v1"
        self.token = self.issue_token("all")

    def issue_token(self, *scopes):
        wanted = {"name": os.urandom(8).hex(), "scopes": scopes}
        route = f"{self.api_url}/users/{OWNER}/tokens"
        answer = httpx.post(route, json=wanted, auth=(OWNER, PASSWORD), timeout=60)
        return answer.raise_for_status().json()["sha1"]

    def add_repository(self, name):
        wanted = {"name": name, "private": True, "default_branch": "main"}
        headers = {"Authorization": f"token {self.token}"}
        answer = httpx.post(f"{self.api_url}/user/repos", json=wanted, headers=headers, timeout=60)
        answer.raise_for_status()


@contextmanager
def running_gitea(sub_path="", more_settings=""):
    # Gitea refuses to run as root, and `nobody` can reach neither pytest's folders nor the cache.
    as_root = os.geteuid() == 0
    user = pwd.getpwnam("nobody") if as_root else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory(prefix="gitea-", dir="/tmp") as scratch:
        folder, port, program = Path(scratch), free_port(), GITEA.locate()
        url = f"http://127.0.0.1:{port}{sub_path}"
        settings = _APP_INI.format(user=user.pw_name, folder=folder, port=port, url=url)
        (folder / "app.ini").write_text(settings + more_settings)
        env = {"HOME": scratch, "USER": user.pw_name, "PATH": os.environ["PATH"]}
        options = {"cwd": folder, "env": env}
        if as_root:
            program = shutil.copy(program, folder)
            for path in (folder, *folder.iterdir()):
                os.chown(path, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        command = [program, "--config", folder / "app.ini", "--work-path", folder]
        account = f"--username {OWNER} --password {PASSWORD} --email {OWNER}@example.test"
        for step in ("migrate", f"admin user create {account} --must-change-password=false"):
            done = subprocess.run([*command, *step.split()], capture_output=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        with serving([*command, "web"], f"{url}/api/healthz", folder / "web.log", **options):
            yield GiteaServer(url)
