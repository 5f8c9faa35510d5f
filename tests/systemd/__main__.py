"""Follows the manual in a virtual machine whose PID 1 is systemd: `make test-systemd`.

It needs root on Debian, debootstrap, QEMU for the host's architecture, and nsqd. Arguments name
the parts of guest.py to run; the default is all.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .guest import PARTS, SOURCE, block
from .image import architecture, base_system, write

ROOT = Path(__file__).parents[2]
CACHE = Path("/var/cache/nsq-scheduler-guest")
GUEST_LIMIT_SECONDS = 3600
#: On an emulated processor a daemon can need longer to start than systemd's usual 90 s.
START_LIMIT = "systemd.default_timeout_start_sec=600"
#: The program, its flags and the console.
MACHINES = {
    "amd64": ("qemu-system-x86_64", [], "ttyS0"),
    "arm64": ("qemu-system-aarch64", ["-machine", "virt", "-cpu", "cortex-a72"], "ttyAMA0"),
}
UNITS = {
    "nsqd": "DynamicUser=yes\nStateDirectory=nsqd\nExecStart=/usr/local/bin/nsqd --log-level=warn"
    " --data-path=/var/lib/nsqd --tcp-address=127.0.0.1:4150 --http-address=127.0.0.1:4151",
    "guest": "ExecStartPre=mount -t 9p -o trans=virtio results /mnt\n"
    f"ExecStart=sh -c 'python3 -u {SOURCE}/tests/systemd/guest.py >/mnt/log 2>&1'\n"
    "ExecStopPost=sh -c 'journalctl >/mnt/journal; systemctl poweroff -ff'",
}


def install(system):
    """The manual's first step runs out here, as the guest has no network to fetch packages on."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            copy = system / SOURCE.relative_to("/") / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
    for name in ("etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"):
        shutil.copy(f"/{name}", system / name)
    script = f"cd {SOURCE}\n{block('operations.md', '-m venv', ROOT)}"
    environment = os.environ | {"PATH": "/usr/sbin:/usr/bin", "PIP_QUIET": "1"}
    subprocess.run(["chroot", system, "sh", "-ec", script], env=environment, check=True)

    shutil.copy(shutil.which("nsqd") or sys.exit("nsqd is not on PATH"), system / "usr/local/bin")
    units = system / "etc/systemd/system"
    for name, service in UNITS.items():
        write(units / f"{name}.service", f"[Service]\n{service}\n")
        (units / f"multi-user.target.wants/{name}.service").symlink_to(f"../{name}.service")


def make_disk(base, disk):
    with tempfile.TemporaryDirectory(dir=CACHE) as directory:
        system = Path(directory, "system")
        subprocess.run(["cp", "-a", base, system], check=True)
        install(system)
        disk.unlink(missing_ok=True)
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", system, disk, "3G"], check=True)


def boot(base, disk, results):
    program, flags, console = MACHINES[architecture()]
    command = [
        *(program, *flags, "-smp", "2", "-m", "2G", "-no-reboot"),
        *("-nic", "none", "-display", "none", "-serial", f"file:{results}/console"),
        *("-kernel", base / "vmlinuz", "-initrd", base / "initrd.img"),
        *("-append", f"root=/dev/vda rw quiet panic=-1 console={console} {START_LIMIT}"),
        *("-drive", f"file={disk},format=raw,if=virtio,snapshot=on"),
        *("-virtfs", f"local,path={results},mount_tag=results,security_model=none"),
    ]
    subprocess.run(command, check=True, timeout=GUEST_LIMIT_SECONDS)


def main(parts):
    if unknown := set(parts) - PARTS.keys():
        sys.exit(f"There is no part {min(unknown)}; there are {', '.join(PARTS)}.")
    base, disk, results = base_system(CACHE), CACHE / "disk", CACHE / "results"
    make_disk(base, disk)
    shutil.rmtree(results, ignore_errors=True)
    write(results / "parts", " ".join(parts or PARTS))
    write(results / "log", "")
    print(f"Booting. The log, the console and the journal go to {results}.", flush=True)
    boot(base, disk, results)
    print((results / "log").read_text())
    sys.exit(0 if (results / "passed").exists() else "The guest did not pass.")


if __name__ == "__main__":
    main(sys.argv[1:])
