"""Speaks the gateway's side of `fabric-up`, and nothing else. Some values of --public-name make it misbehave."""

import argparse
import json
import sys
import time
from pathlib import Path

parser = argparse.ArgumentParser()
for option in ("--dir", "--config", "--listen", "--public-name", "--ready-file"):
    parser.add_argument(option)
parser.add_argument("--keep-settings", action="store_true")
options = parser.parse_args()
if options.public_name == "refuse":
    print("starting\nerror: that address\nwill not do", file=sys.stderr)
    sys.exit(2)
if options.public_name == "crash":
    raise RuntimeError("out of luck")
if options.public_name != "hang":
    serving = {"address": f"{options.public_name or 'localhost'}:1", "name": "toy", "genesis": "00"}
    Path(options.ready_file).write_text(json.dumps(serving))
time.sleep(300)
