"""Install Python, R, their packages and Polliscape into `.conda/`.

This runs on whatever python3 the machine has, so it imports the standard library alone.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIX = ROOT / ".conda"
BOOTSTRAP = ROOT / ".bootstrap"
CHANNEL = "conda-forge"


def listed_packages() -> tuple[list[str], list[str]]:
    """The conda and the pip entries of environment.yml."""
    dependencies = (ROOT / "environment.yml").read_text().split("dependencies:")[1]
    conda, pip = dependencies.split("- pip:")
    entry = re.compile(r"^\s*- (\S+)", re.MULTILINE)
    return entry.findall(conda), entry.findall(pip)


def locked_r_packages() -> list[str]:
    """renv.lock as conda pins, so that the lock decides what is installed."""
    lock = json.loads((ROOT / "renv.lock").read_text())
    versions = {"base": lock["R"]["Version"]}
    versions.update({name: record["Version"] for name, record in lock["Packages"].items()})
    return [f"r-{name.lower()}=={version.replace('-', '_')}" for name, version in versions.items()]


def install_with_client(client: str, specs: list[str]) -> None:
    verb = "install" if (PREFIX / "conda-meta" / "history").exists() else "create"
    if verb == "create" and PREFIX.exists():  # left half-made by an interrupted set-up
        shutil.rmtree(PREFIX)
    options = ["--yes", "--prefix", str(PREFIX), "--override-channels", "--channel", CHANNEL]
    subprocess.run([client, verb, *options, *specs], check=True)


def install_with_rattler(specs: list[str]) -> None:
    pip_install = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
    subprocess.run([*pip_install, "--target", str(BOOTSTRAP), "py-rattler>=0.22,<0.31"], check=True)
    sys.path.insert(0, str(BOOTSTRAP))
    import rattler

    async def solve_and_install() -> None:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], specs, virtual_packages=machine)
        await rattler.install(records, target_prefix=PREFIX, show_progress=sys.stderr.isatty())

    asyncio.run(solve_and_install())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unlocked", action="store_true", help="start afresh, without renv.lock")
    conda_specs, pip_specs = listed_packages()
    if parser.parse_args().unlocked:
        shutil.rmtree(PREFIX, ignore_errors=True)
    else:
        pins = locked_r_packages()
        pinned = {pin.split("=")[0] for pin in pins}
        conda_specs = [spec for spec in conda_specs if spec.split("=")[0] not in pinned] + pins

    print(f"Installing Python, R and their packages into {PREFIX}", flush=True)
    client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
    if client:
        install_with_client(client, conda_specs)
    else:
        install_with_rattler(conda_specs)

    pip = [str(PREFIX / "bin" / "python"), "-I", "-m", "pip", "install", "--quiet"]
    subprocess.run(
        [*pip, "--no-build-isolation", *pip_specs, "--editable", str(ROOT)],
        env={**os.environ, "PIP_ROOT_USER_ACTION": "ignore"},
        check=True,
    )


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(f"Set-up stopped: {Path(failure.cmd[0]).name} failed, for the reason above.")
