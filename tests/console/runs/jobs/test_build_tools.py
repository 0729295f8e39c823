"""Projects of real Maven, Gradle and sbt. Each start of one takes long, so they are few."""

import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from console.lab.candidates.candidate import load_candidate
from console.lab.context import Lab
from console.system.programs import find_program
from tests.support.labs import run_labdeck
from tests.support.projects import laptop, project
from tests.support.waiting import finish

RUN = ("run", "command", "--json")
GRADLE = {
    "settings.gradle": "include 'lib', 'app'",
    "build.gradle": """
subprojects {
    apply plugin: 'java'
    repositories { mavenCentral() }
    dependencies {
        testImplementation 'org.junit.jupiter:junit-jupiter:5.10.2'
        testRuntimeOnly 'org.junit.platform:junit-platform-launcher:1.10.2'
    }
    test { useJUnitPlatform(); ignoreFailures = true }
}
project(':app') { dependencies { implementation project(':lib') } }
""",
    "lib/src/main/java/Lib.java": "public class Lib { public static int n = 42; }",
    "app/src/test/java/AppTest.java": """
import org.junit.jupiter.api.*;
class AppTest {
    @Test void right() { Assertions.assertEquals(42, Lib.n); }
    @Test void wrong() { Assertions.assertEquals(41, Lib.n, "the answer"); }
    @Test @Disabled void later() {}
    public static void main(String[] words) { System.out.print(Lib.n); }
}""",
}
SBT = {
    "project/build.properties": "sbt.version=1.10.7",
    "build.sbt": """
lazy val common = project
lazy val apart = project
lazy val it = project.dependsOn(common)
  .settings(libraryDependencies += "org.scalatest" %% "scalatest-funsuite" % "3.2.19" % Test)
lazy val root = project.in(file(".")).aggregate(common, it)
""",
    "common/src/main/java/Common.java": "public class Common { public static int n = 42; }",
    "apart/src/main/java/Apart.java": "public class Apart {}",
    "it/src/test/scala/Checks.scala": """
class Checks extends org.scalatest.funsuite.AnyFunSuite {
  test("needs a switch") { assume(sys.env.contains("SWITCH")); assert(Common.n == 42) }
  test("needs a cluster") { cancel("no cluster") }
}""",
}


def outcomes(done):
    cases = run_labdeck("verify", done.json["bundle"], "--json").json["cases"]
    return {test["name"]: test["outcome"] for case in cases for test in case.get("tests", ())}


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("checkout") / "a project"


def test_maven_that_finds_no_test_is_incomplete_and_names_a_command_that_does(
    mariadb_lab, shared, folder, tmp_path_factory
):
    shutil.copytree(shared / "cases/found/shop", folder, copy_function=shutil.copyfile)
    old = "<artifactId>maven-surefire-plugin</artifactId><version>2.12.4</version>"  # Maven 3.8's.
    pom = (folder / "pom.xml").read_text()
    project(folder, {"pom.xml": pom.replace("</plugins>", f"<plugin>{old}</plugin></plugins>")})
    none = mariadb_lab.cli(*RUN, "--", "mvn", "test", cwd=folder)
    assert (none.returncode, none.json["verdict"]) == (3, "evidence_incomplete"), none.stdout
    advised = shlex.split(none.json["findings"][0].partition("labdeck run command ")[2])
    with laptop(mariadb_lab, tmp_path_factory.mktemp("ssh")) as rig:
        done = rig(*RUN, *advised, cwd=folder)
    tests = outcomes(done)
    race = tests.pop("shop.RaceTest.noLostUpdates")
    assert tests == {"shop.SerialTest.takesOne": "passed", "shop.SerialTest.startsFull": "passed"}
    assert done.json["verdict"] == {"failed": "fail", "passed": "pass"}[race]
    assert not list(folder.rglob("target"))


def test_gradle_gives_its_failures_and_every_modules_classes(mariadb_lab, folder):
    project(folder, GRADLE)
    done = mariadb_lab.cli(*RUN, "--", "gradle", "test", cwd=folder)
    assert done.json["verdict"] == "fail" and "the answer" in done.json["findings"][0]
    expected = {"right": "passed", "wrong": "failed", "later": "skipped"}
    assert outcomes(done) == {f"AppTest.{name}()": it for name, it in expected.items()}

    frozen = load_candidate(Path(mariadb_lab.cli("freeze", "--json", cwd=folder).json["path"]))
    assert frozen.recorded.source_manifest.keys() == GRADLE.keys()
    shutil.rmtree(folder)
    java = [finish(find_program(Lab(), "java")), "-cp", ":".join(map(str, frozen.classpath))]
    assert subprocess.check_output([*java, "AppTest"]) == b"42"


def test_sbt_gives_every_modules_classes_and_tests_that_all_cancel_are_incomplete(
    mariadb_lab, folder, tmp_path_factory
):
    runner = ["java", "-cp", "{classpath}", "org.scalatest.tools.Runner", "-o", "-s", "Checks"]
    jobs = [{"case_id": "switched", "argv": runner, "env": {"SWITCH": "on"}}]
    project(folder, SBT | {"jobs.json": jobs})
    with laptop(mariadb_lab, tmp_path_factory.mktemp("ssh")) as rig:
        canceled = rig(*RUN, "--", "sbt", "test", cwd=folder)
    assert canceled.json["verdict"] == "evidence_incomplete", canceled.stdout
    assert "all 2 were skipped" in canceled.json["findings"][0]

    done = mariadb_lab.cli(*RUN, "--jobs", "jobs.json", cwd=folder)
    assert done.json["verdict"] == "pass", done.stdout
    assert outcomes(done) == {
        "Checks.needs a switch": "passed",
        "Checks.needs a cluster": "skipped",
    }
    newest = max(mariadb_lab.folder.glob("output/candidates/*/classpath-0.jar")).parent
    classes = {name for it in newest.glob("*.jar") for name in zipfile.ZipFile(it).namelist()}
    assert {"Common.class", "Apart.class", "Checks.class"} <= classes
