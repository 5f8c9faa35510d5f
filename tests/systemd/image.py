"""A Debian system with systemd and a kernel, in a directory that is kept between runs."""

import shutil
import subprocess
from pathlib import Path

SUITE = "bookworm"
PACKAGES = "systemd-sysv,udev,dbus,kmod,python3-venv,ca-certificates,curl"
#: All that the kernel needs to find its disk. The usual set is slow to unpack without KVM.
BOOT_MODULES = "virtio_pci\nvirtio_blk\next4\ncrc32c\n"


def architecture():
    return subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def base_system(cache: Path) -> Path:
    base, unfinished = cache / SUITE, cache / "unfinished"
    if not base.exists():
        shutil.rmtree(unfinished, ignore_errors=True)
        write(unfinished / "etc/initramfs-tools/conf.d/guest", "MODULES=list\n")
        write(unfinished / "usr/share/initramfs-tools/modules.d/guest", BOOT_MODULES)
        include = f"--include={PACKAGES},linux-image-{architecture()}"
        subprocess.run(["debootstrap", "--variant=minbase", include, SUITE, unfinished], check=True)
        unfinished.rename(base)
    return base
