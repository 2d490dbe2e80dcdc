"""Makes samples with the first release: `python make.py ARCHIVE KIND...`. README.md, one folder up, has the command."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from histories import HISTORIES
from jobs import JOBS
from on_fabric import ON_FABRIC
from sites import SITES

KINDS = {"histories": HISTORIES, "sites": SITES, "jobs": JOBS, "fabric": ON_FABRIC}


def leave_no_path(top):
    """Names the models' code from the archive's top, and checks that nothing else names this machine's folders."""
    for note in top.rglob("model-code"):
        note.write_text(note.read_text().removeprefix(f"{top}/"))
    shutil.rmtree(top / "__pycache__", ignore_errors=True)
    for path in top.rglob("*"):
        for folder in (top, Path(__file__).parent, sys.prefix):
            assert not path.is_file() or os.fsencode(folder) not in path.read_bytes(), f"{path} names {folder}"


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    output = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(Path(__file__).with_name("tiny_models.py"), scratch)
        os.chdir(scratch)
        for kind in sys.argv[2:]:
            for name, make in KINDS[kind].items():
                Path(kind, name).mkdir(parents=True)
                make(Path(kind, name))
        leave_no_path(Path(scratch))
        with tarfile.open(output, "x:xz", preset=9) as archive:
            archive.add(scratch, ".", filter=anonymous)
