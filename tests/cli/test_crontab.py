"""import crontab. What cron does is from the sources of Debian's cron 3.0pl1-162 and cronie."""

import getpass
import json
import os
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
import yaml

USER = getpass.getuser()
PROBE = f"""#!{sys.executable} -IS
import json, os, sys
with open("/proc/self/environ") as given:  # Python adds to os.environ.
    env = dict(pair.split("=", 1) for pair in given.read().split("\\0") if pair)
seen = dict(args=sys.argv[1:], stdin=sys.stdin.read(), env=env, cwd=os.getcwd())
with open(os.path.join(os.path.dirname(sys.argv[0]), "seen.json"), "w") as file:
    json.dump(seen, file)
"""


@pytest.fixture
def convert(offline, tmp_path, monkeypatch):
    """Imports the text, and returns the timers and what was printed on stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe").write_text(PROBE)
    (tmp_path / "probe").chmod(0o755)

    def convert(text, flags="--timezone UTC", **options):
        text = text.replace("PROBE", str(tmp_path / "probe"))
        Path("jobs").write_bytes(text.encode(errors="surrogateescape"))
        result = offline(f"import crontab jobs {flags}", **options)
        written = Path("jobs.yaml")
        return written.exists() and yaml.safe_load(written.read_text()), result.stderr

    return convert


def run(timer, **environment):
    script = Path("scripts", timer["action"]["name"])
    status = subprocess.run([script], env=environment, stdin=subprocess.DEVNULL).returncode
    return json.loads(Path("seen.json").read_text()) if status == 0 else status


@pytest.mark.parametrize(
    ("command", "args", "stdin"),
    [
        ("PROBE a  'b c' \"it's\" # no argument", ["a", "b c", "it's"], ""),
        (r"PROBE $(echo 100\%) '\%s'", ["100%", "%s"], ""),
        (r"PROBE '\\' '\n' '\\\%'", ["\\", r"\n", r"\%"], ""),
        (r"PROBE '\\'%in", ["\\"], "in\n"),
        ("PROBE joe%Joe,%%$HOME `x` 'q'%", ["joe"], "Joe,\n\n$HOME `x` 'q'\n"),
        (r"PROBE %50\% \n \\ %-n", [], "50% \\n \\\\ \n-n\n"),
        ("PROBE %", [], ""),
        ("-n PROBE -n", ["-n"], ""),
        ("PROBE é \udce9", ["é", "\udce9"], ""),
        ("(sleep 0.2; PROBE late) >/dev/null 2>&1 &", ["late"], ""),
        ("PROBE quiet &> /dev/null", ["quiet"], ""),
    ],
)
def test_a_job_gets_the_arguments_and_input_that_cron_gives(convert, command, args, stdin):
    [timer], _ = convert(f"* * * * * {command}\n")
    seen = run(timer)
    assert (seen["args"], seen["stdin"]) == (args, stdin)


def test_a_job_gets_the_environment_that_cron_gives(convert, tmp_path):
    timers, _ = convert(f"""\
@daily PROBE
  A = two words  # and no comment
"B"=' padded '
C=$A:~/bin
EMPTY=""
LOGNAME=someone
HOME={tmp_path}
PATH=/bin
TZ=Asia/Tokyo
SHELL=/bin/bash
@daily PROBE ${{BASH_VERSION:+bash}} ~
@daily exit 3
@daily true & exit 4
""")
    seen = [run(t, HOME="/", USER="daemon", TZ="UTC", PATH="/x", TIMER_ID="t") for t in timers]
    for each in seen[:2]:
        for added_by_the_shell in ("PWD", "OLDPWD", "SHLVL", "_"):
            each["env"].pop(added_by_the_shell, None)
    home = os.path.expanduser(f"~{USER}")
    usual = {"HOME": home, "LOGNAME": USER, "PATH": "/usr/bin:/bin", "SHELL": "/bin/sh"}
    assert (seen[0]["env"], seen[0]["cwd"]) == (usual | {"TIMER_ID": "t"}, os.path.realpath(home))
    assert seen[1]["env"] == seen[0]["env"] | {
        "A": "two words  # and no comment",
        "B": " padded",
        "C": "$A:~/bin",
        "EMPTY": "",
        "HOME": str(tmp_path),
        "PATH": "/bin",
        "TZ": "Asia/Tokyo",
        "SHELL": "/bin/bash",
    }
    assert (seen[1]["args"], seen[1]["cwd"]) == (["bash", str(tmp_path)], str(tmp_path))
    assert timers[1]["schedule"]["timezone"] == "UTC"
    assert seen[2:] == [3, 4]


CRONTAB = """\
# Edit this file to introduce tasks to be run by cron.
#
# m h  dom mon dow   command
# Nightly backup:
# ask ops first
30 2 * * *\tcd /srv && nice -n 5 ./backup.sh --full
# 0 3 * * * /old/job
*/90 * * * 1-5 flock /tmp/b.lock /srv/backup.sh
MAILTO=ops@example.com
@reboot /srv/warm
CRON_TZ=America/New_York

@weekly /usr/bin/python3 /srv/report.py
0 22-2 * * * /srv/night
61 * * * * /srv/never
0 0 9 * * * /srv/seconds
oops
"""


@pytest.mark.parametrize("saved", [str, lambda t: "\ufeff" + t.replace("\n", "\r\n").rstrip()])
def test_timers_notes_and_what_is_left_behind(convert, saved):
    timers, errors = convert(saved(CRONTAB), "", stdin="Berlin\neurope/berlin\n")
    assert [(t["id"][:-7], t["schedule"]["cron"], t["schedule"]["timezone"]) for t in timers] == [
        ("jobs-backup", "30 2 * * *", "Europe/Berlin"),
        ("jobs-backup", "*/60 * * * 1-5", "Europe/Berlin"),
        ("jobs-report", "@weekly", "America/New_York"),
    ]
    assert [t.get("note") for t in timers] == ["Nightly backup: ask ops first", None, None]
    left = [line.split(": ", 2) for line in errors.splitlines() if "not carried" in line]
    causes = {9: "MAILTO", 10: "@reboot", 14: "backwards", 15: "0 to 59", 16: "five", 17: "neither"}
    assert [place.rpartition("jobs:")[2] for place, _, _ in left] == list(map(str, causes))
    assert all(cause in why for cause, (_, _, why) in zip(causes.values(), left, strict=True))
    assert "jobs:11: the timers below follow CRON_TZ" in errors
    script = Path("scripts", timers[0]["id"])
    assert "\r" not in script.read_bytes().decode()
    assert script.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0 9 * * MON-FRI echo hello", "MON-FRI would be the command"),
        ("0 0 9 * * 1,3 echo hello", "1,3 would be the command"),
        ("0 9 * * * 2027 echo hello", "2027 would be the command"),
        ("0 4 * * * -q echo hello", "-q is no command"),
        ("0 4 * * * -n", "-n is no command"),
        ("0 4 * * * tar -cf $(date +%F).tar x", "ends a command at %"),
        ("0 4 * * sat-sun echo hello", "cronie reads sat-sun as 6-7"),
        ("0 4 * * fri-mon echo hello", "goes backwards"),
        ("0 4 * * 5#2 echo hello", "not '5#2'"),
        ("0 4 L * * echo hello", "not 'L'"),
        ("5/15 4 * * * echo hello", "not '5/15'"),
        ("0~30 4 * * * echo hello", "jitter"),
    ],
)
def test_a_line_that_cannot_run_is_left_behind(convert, line, cause):
    [timer], errors = convert(f"{line}\n-0 4 * * 6-7 /usr/bin/7z a b # 50% (or so)\n")
    assert errors.startswith("jobs:1: not carried") and cause in errors
    assert timer["schedule"]["cron"] == "0 4 * * 6-7"


def test_an_id_depends_on_its_own_line_alone(convert):
    def jobs(*lines):
        timers, _ = convert("\n".join(lines), "--timezone UTC --force")
        return [(timer["id"], Path("scripts", timer["id"]).read_text()) for timer in timers]

    backup, purge = "0 1 * * * echo backup", "0 2 * * * echo purge"
    before = jobs(backup, purge)
    after = jobs("0 3 * * * echo backup", "# A note", purge.replace(" ", "\t", 5), backup)
    assert after[1:] == before[::-1]
    assert len(dict(after)) == 3
    assert before[0][0] == "jobs-echo-" + sha256(backup.encode()).hexdigest()[:6]


def test_a_job_is_named_for_its_program(convert):
    timers, _ = convert("""\
@daily test -x /usr/sbin/anacron || { cd / && run-parts /etc/cron.daily; }
@daily [ -x /x ] && if [ ! -d /run/y ]; then /usr/lib/php/sessionclean; fi
@daily perl -e 'sleep 60' && A=b certbot -q renew
@daily $REPORT || echo failed
@daily "$APP/bin/backup" || echo stalled
@daily "${PYTHON}" '/srv/my app/manage.py' purge
@daily ./42
""")
    names = [timer["id"].removeprefix("jobs-")[:-7] for timer in timers]
    assert names == ["run-parts", "sessionclean", "certbot", "report", "backup", "manage", "job"]


def test_a_system_crontab_gives_one_user_s_jobs(convert):
    text = "HOME=/\n17 * * * * root PROBE a\n@daily\twww-data\t-n PROBE b\n"
    [timer], errors = convert(text, "--timezone UTC --user www-data")
    assert "jobs:2: not carried: it runs as root" in errors
    seen = run(timer)
    assert (seen["args"], seen["env"]["LOGNAME"]) == (["b"], "www-data")


@pytest.mark.parametrize(
    ("text", "flags", "code", "words"),
    [
        ("@daily /srv/job\n", "", 2, "--timezone"),
        ("@daily deploy-bot /srv/job\n", "", 2, "a user or a command"),
        ("# nothing\n@reboot /srv/job\n", "", 1, "no job"),
        ("CRON_TZ=Mars\n@daily /srv/job\n", "", 1, "unknown time zone"),
        ("A=1\n@daily /srv/job\nA=2\n@daily /srv/job\n", "--timezone UTC", 1, "lines 2 and 4"),
        ("@\0d\0a\0", "", 1, "UTF-16"),
        ("@daily /srv/job\n", "--user '$(x)'", 2, "not the name of an account"),
    ],
)
def test_nothing_is_guessed(convert, text, flags, code, words):
    timers, errors = convert(text, flags, code=code)
    assert words in errors
    assert not timers and not Path("scripts").exists()


def test_edits_are_not_overwritten(convert):
    convert("@daily /srv/job\n")
    [timer], _ = convert("@daily /srv/job\n")
    script = Path("scripts", timer["id"])
    assert "--force" in convert("A=1\n@daily /srv/job\n", code=1)[1]
    assert "A=1" not in script.read_text()
    convert("A=1\n@daily /srv/job\n", "--timezone UTC --force")
    assert "A=1" in script.read_text()


def test_the_drop_in_names_the_owner_and_each_home_directory(convert):
    text = '@daily a\nHOME=/srv/50% "off"\n@daily b\nHOME=/\n@daily c\n'
    convert(text, "--timezone UTC --user shop-owner")
    lines = Path("jobs.conf").read_text().splitlines()
    assert {"User=shop-owner", "UMask=0022", "ProtectHome=tmpfs"} <= set(lines)
    assert [line for line in lines if line.startswith("BindPaths")] == [
        'BindPaths="-/home/shop-owner"',
        r'BindPaths="-/srv/50%% \"off\""',
    ]


def test_a_login_that_is_no_plain_account_name_asks_for_the_user(convert):
    assert "with --user" in convert("@daily true", code=2, LOGNAME="ada@example.com")[1]
