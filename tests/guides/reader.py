"""Follows a page of the manual as its reader would, in an empty folder.

- A `console` block: each `$ command` is run by bash, and must succeed and print the lines below
  it. There `...` stands for any text, or alone for any lines. `<!-- fails -->` before the block
  says that its commands exit with an error.
- A block whose opening line has `file=NAME` is saved under that name.
- `<!-- advance 15m -->` moves the scheduler's clock.
- `<!-- step NAME -->` calls the test's function of that name, to do what the prose asks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"

_PIECE = re.compile(r"^```([^\n]*)\n(.*?)^```|<!-- (fails|advance|step) ?([^>]*?) -->", re.M | re.S)
#: A command goes on after a backslash, and inside single quotes.
_COMMAND = re.compile(r"^\$ ((?:\"[^\"]*\"|'[^']*'|\\\n|.)*)\n((?:(?!\$ ).*\n)*)", re.M)


class Reader:
    def __init__(self, scheduler, directory, **environment):
        self._scheduler, self._directory = scheduler, directory
        #: What a page says, and what is run in its place.
        self.swaps = {
            "http://127.0.0.1:9937": scheduler.url,
            "127.0.0.1:4151": scheduler.nsqd_http_address,
            "127.0.0.1:4150": scheduler.nsqd_address,
        }
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(directory),
            "SCHEDULER_URL": scheduler.url,
            **environment,
        }

    def follow(self, page, **steps):
        fails, commands = False, 0
        for info, block, directive, argument in _PIECE.findall((DOCS / page).read_text()):
            if directive == "advance":
                self._scheduler.advance(argument)
            elif directive == "step":
                steps.pop(argument)()
            elif named := re.search(r"\bfile=(\S+)", info):
                file = self._directory / named[1]
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(self._swapped(block))
            elif info == "console":
                for command, output in _COMMAND.findall(self._swapped(block)):
                    self._run(command, output, fails)
                    commands += 1
            fails = directive == "fails"
        assert commands and not steps

    def _swapped(self, text):
        pattern = "|".join(map(re.escape, self.swaps))
        return re.sub(pattern, lambda found: self.swaps[found[0]], text)

    def _run(self, command, expected, fails):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self._directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        said = f"$ {command}\n{done.stdout}"
        assert bool(done.returncode) == fails, said
        assert re.fullmatch(_pattern(expected), done.stdout.rstrip() + "\n"), said
        self._scheduler.advance("0s")  # A command that was put on the bus takes effect.


def _pattern(expected):
    return "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in expected.rstrip().split("\n")
    )
