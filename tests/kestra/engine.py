"""Kestra's published jars as a process. Run as a module, it fetches them."""

import base64
import json
import os
import socket
import subprocess
from pathlib import Path

import yaml

from console.system.cache import cache_folder

VERSION = "2.0.0"
HOME = cache_folder() / "kestra" / VERSION
PARTS = ("core", "runner-memory", "repository-memory", "storage-local", "tests")
# Kestra's own build takes the highest version of a library, where Maven takes the nearest.
HIGHEST = (
    "io.grpc:grpc-bom:1.83.1:pom:import",
    "com.google.protobuf:protobuf-java:4.36.0",
    "com.google.protobuf:protobuf-java-util:4.36.0",
    "io.micronaut:micronaut-aop:4.10.26",
    "io.micronaut:micronaut-core-reactive:4.10.26",
)
ONLY_CENTRAL = "<id>none</id><mirrorOf>*,!central</mirrorOf><url>file:///dev/null</url>"
NOWHERE, CONTROLLER_PORT = "http://127.0.0.1:9", 24081
LOGGING = """<configuration><root level="WARN"><appender-ref ref="all"/></root>
<appender name="all" class="ch.qos.logback.core.ConsoleAppender">
<encoder><pattern>%date %level %message%n%exception{3}</pattern></encoder></appender>
</configuration>"""


def jdk(program):
    return Path(os.environ["JAVA_HOME"], "bin", program) if "JAVA_HOME" in os.environ else program


def dependencies(coordinates):
    tags = ("groupId", "artifactId", "version", "type", "scope")
    each = (
        "".join(f"<{tag}>{it}</{tag}>" for tag, it in zip(tags, one.split(":"), strict=False))
        for one in coordinates
    )
    return (
        f"<dependencies>{''.join(f'<dependency>{it}</dependency>' for it in each)}</dependencies>"
    )


def fetch():
    if not (HOME / "fetched").exists():
        HOME.mkdir(parents=True, exist_ok=True)
        (HOME / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>labdeck</groupId>"
            "<artifactId>trial</artifactId><version>0</version>"
            f"<dependencyManagement>{dependencies(HIGHEST)}</dependencyManagement>"
            f"{dependencies(f'io.kestra:{it}:{VERSION}' for it in PARTS)}</project>"
        )
        mirror = f"<settings><mirrors><mirror>{ONLY_CENTRAL}</mirror></mirrors></settings>"
        (HOME / "settings.xml").write_text(mirror)
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        subprocess.run(["mvn", "-q", "-gs", "settings.xml", *goal], cwd=HOME, check=True)
        (HOME / "fetched").touch()
    source = Path(__file__).with_name("Launcher.java")
    compiling = [jdk("javac"), "-proc:none", "-cp", "jars/*", "-d", "classes", source]
    subprocess.run(compiling, cwd=HOME, check=True)


def settings():
    """In memory, with every report and download off."""
    never = {"initial-delay": "10h", "fixed-delay": "10h"}
    here = {"host": "127.0.0.1", "port": CONTROLLER_PORT}
    kestra = {
        "server-type": "STANDALONE",
        "url": NOWHERE,
        "encryption.secret-key": base64.b64encode(os.urandom(32)).decode(),
        "repository.type": "memory",
        "queue.type": "memory",
        "storage": {"type": "local", "local": {"base-path": "storage"}},
        "tasks.tmp-dir.path": "tmp",
        "anonymous-usage-report": {"enabled": False, "uri": NOWHERE, **never},
        "ui-anonymous-usage-report.enabled": False,
        "tutorial-flows.enabled": False,
        "plugins": {"auto-install.enabled": False, "schema-bundle-url-template": ""},
        "metrics.prefix": "kestra",
        "variables.env-vars-prefix": "ENV_",
        "jdbc.queues": {
            "min-poll-interval": "100ms",
            "max-poll-interval": "1s",
            "poll-switch-interval": "5s",
        },
        "jdbc.queue.cleaner": {"retention": "1d", **never},
        "controller.port": CONTROLLER_PORT,
        "worker.controllers": {"type": "STATIC", "static": {"endpoints": [here]}},
        "server": {
            "liveness": {"enabled": False, "interval": "10s", "heartbeat-interval": "10s"}
            | {"timeout": "10h", "initial-delay": "10h"},
            "service.purge": {"retention": "1d", **never},
            "termination-grace-period": "5s",
            "standalone.running.timeout": "10m",
        },
    }
    quiet = {f"{it}.exporter": "none" for it in ("traces", "metrics", "logs")}
    micronaut = {"otel.enabled": False, "http.services.api.url": NOWHERE}
    return {"kestra": kestra, "micronaut": micronaut, "otel": quiet}


class Kestra:
    def __init__(self, folder, secrets):
        links = [name for _, name in socket.if_nameindex() if not name.endswith("0")]
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        assert links == ["lo"] and not routes, "Kestra listens everywhere: use scripts/kestra"
        folder.mkdir()
        (folder / "application.yml").write_text(yaml.safe_dump(settings()))
        (folder / "logback.xml").write_text(LOGGING)
        stored = {f"SECRET_{k}": base64.b64encode(v.encode()).decode() for k, v in secrets.items()}
        classes = f".:{HOME}/classes:{HOME}/jars/*"
        with (folder / "kestra.log").open("w") as log:
            self.process = subprocess.Popen(
                [jdk("java"), "-XX:TieredStopAtLevel=1", "-Xmx1g", "-cp", classes, "Launcher"],
                cwd=folder,
                env=os.environ | stored,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def ask(self, verb, subject):
        print(json.dumps({"verb": verb, "subject": subject}), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


if __name__ == "__main__":
    fetch()
