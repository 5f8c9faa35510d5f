"""What root does in the guest: the manual's own commands, and the edits that its prose asks for."""

import json
import re
import subprocess
import time
from pathlib import Path

SOURCE = Path("/root/nsq-scheduler")
RESULTS = Path("/mnt")
#: A shell would expand this, and systemd does not.
TOKEN = "pa$w0rd"


def block(page, words, source=SOURCE):
    """The one block of the page that has these words."""
    blocks = re.findall(r"^```.*?\n(.*?)^```", (source / "docs" / page).read_text(), re.M | re.S)
    (found,) = [each for each in blocks if words in each]
    return found


def run(script, status=0):
    print(f"[{time.monotonic():.0f} s] {script}")
    command = ["bash", "-ec", f"exec 2>&1\n{script}"]
    done = subprocess.run(command, cwd=SOURCE, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    assert done.returncode == status, done.returncode
    return done.stdout


def run_console(page, words):
    run("\n".join(re.findall(r"(?m)^\$ (.*)", block(page, words))))


def append(path, line):
    with open(path, "a") as file:
        print(line, file=file)


def until(condition):
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(1)


def install():
    run(block("operations.md", "systemd-sysusers"))
    append(
        "/etc/nsq-scheduler/settings.toml", 'sql_url="sqlite:////var/lib/nsq-scheduler/timers.db"'
    )
    append("/etc/nsq-scheduler/secrets.env", f"API_TOKEN={TOKEN}")


def service():
    run(block("operations.md", "enable --now nsq-scheduler"))
    assert run("stat -c %U /var/lib/nsq-scheduler/timers.db") == "nsq-scheduler\n"
    run(f"curl -sf -H 'Authorization: Bearer {TOKEN}' 127.0.0.1:9937/api/timers")

    run("curl -sf -d junk '127.0.0.1:4151/pub?topic=scheduler'")
    warnings = "journalctl -u nsq-scheduler -p warning -o cat"
    until(lambda: '{"event": "command rejected"' in run(warnings))
    assert '"started"' not in run(warnings)

    run("systemctl stop nsq-scheduler")
    assert "/var/lib/nsq-scheduler/timers.db" in run("nsq-scheduler migrate")


def crontab():
    page, home = "how-to/move-a-crontab.md", Path("/home/shop")
    run(f"useradd -m shop; chmod 700 {home}; runuser -u shop mkdir {home}/uploads")
    (SOURCE / "shop").write_text(block(page, "MAILTO=ops"))
    run_console(page, "import crontab")
    append("/etc/nsq-scheduler/settings.toml", 'scripts_dir = "/etc/nsq-scheduler/scripts"')
    run(block(page, "install -D"))
    run("systemctl start nsq-scheduler")
    run_console(page, "nsq-scheduler apply")
    until(lambda: list(home.glob("uploads-*.tgz")))
    assert run(f"stat -c '%U %G %a' {home}/uploads-*.tgz; rm {home}/*.tgz") == "shop shop 644\n"

    # The same job from the other service. The command waits on the bus.
    run("systemctl stop nsq-scheduler")
    trigger = json.dumps({"type": "trigger", "id": "shop-tar-5c8a3f"})
    run(f"curl -sf -d '{trigger}' '127.0.0.1:4151/pub?topic=scheduler'")
    run("systemctl start nsq-scheduler-run-due")
    assert run(f"stat -c %U {home}/uploads-*.tgz") == "shop\n"
    run("nsq-scheduler check")  # It takes on the drop-in, or it could not open the store.


def teams():
    page, settings = "how-to/keep-teams-apart.md", "/etc/nsq-scheduler-billing/settings.toml"
    run(block(page, "useradd"))
    append(settings, 'port = 9938\nsql_url = "sqlite:////var/lib/nsq-scheduler-billing/timers.db"')
    assert "topic scheduler-billing" in run(block(page, "enable --now"))
    assert run("curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:9938/api/timers") == "401"
    run(f"runuser -u nsq-scheduler cat {settings}", status=1)

    # The plain service, put on the team's topic by mistake.
    append("/etc/nsq-scheduler/secrets.env", "SCHEDULER_TOPIC=scheduler-billing")
    run("systemctl restart nsq-scheduler || true")
    until(lambda: run("systemctl show -P ExecMainStatus nsq-scheduler") == "2\n")
    until(lambda: "another scheduler" in run("journalctl -u nsq-scheduler -p warning -o cat"))
    run("curl -sf 127.0.0.1:9938/ready")


PARTS = {part.__name__: part for part in (service, crontab, teams)}

if __name__ == "__main__":
    install()
    for name in (RESULTS / "parts").read_text().split():
        PARTS[name]()
        print(f"{name}: passed")
    (RESULTS / "passed").touch()
