"""Stands in for rowcast on Spark's executors. Once, while part 3 is writing, it kills its executor.

Usage: saboteur.py ROWCAST MARK_FILE SPARES_ROWCAST ARGUMENT...
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

rowcast, mark, spares_rowcast, *arguments = sys.argv[1:]
if "3/8" not in arguments or Path(mark).exists():
    os.execv(rowcast, [rowcast, *arguments])

executor = os.getppid()
while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{executor}/cmdline").read_bytes():
    executor = int(Path(f"/proc/{executor}/stat").read_text().rpartition(") ")[2].split()[1])

part = subprocess.Popen([rowcast, *arguments], stderr=subprocess.PIPE, text=True)
assert any(line.startswith("Writing") for line in part.stderr)
Path(mark).write_text(str(executor))
os.kill(executor, signal.SIGKILL)
if spares_rowcast != "True":
    part.kill()
part.communicate()
