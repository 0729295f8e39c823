"""Fetch what the demo or the tests need from conda-forge; print Debian's names for the rest."""

import asyncio
import os
import shutil
import sys

from console.base.errors import LabError
from console.lab.context import Lab, Progress
from console.system.programs import PACKAGES, Program, find_program, find_server, installed_server

FOR_DEMO: list[Program] = ["mysqld", "mysql", "java", "mvn", "postgres"]
# Programs that only tests and benchmarks run, with the Debian package of each.
TEST_TOOLS = {"sshd": "openssh-server", "ssh": "openssh-client", "git": "git", "zip": "zip"}
TEST_TOOLS |= {"fish": "fish", "tcsh": "tcsh", "pgbouncer": "pgbouncer"}


def show(progress: Progress) -> None:
    if progress.total is None:
        print(progress.text, file=sys.stderr)
    elif sys.stderr.isatty():
        print(f"  {progress.done} of {progress.total} MiB", end="\r", file=sys.stderr)


async def missing_packages(for_tests: bool) -> list[str]:
    lab, packages = Lab(on_progress=show), []
    lab.config_path = None  # Like the demo and the tests, take no lab's settings.
    for name in [*FOR_DEMO, "minio", "gradle", "sbt"] if for_tests else FOR_DEMO:
        try:
            await find_program(lab, name)
        except LabError as error:
            print(error, file=sys.stderr)
            packages += PACKAGES[name].debian
    if for_tests:
        try:
            await find_server(lab, "mysql")
        except LabError as error:
            print(error, file=sys.stderr)
        if not await installed_server(lab, "mariadb"):
            packages.append("mariadb-server")
        path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
        packages += [it for tool, it in TEST_TOOLS.items() if not shutil.which(tool, path=path)]
    return packages


if __name__ == "__main__":
    print(*asyncio.run(missing_packages(sys.argv[1] == "test")))
