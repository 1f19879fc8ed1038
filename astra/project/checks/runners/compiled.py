"""The checks of the languages whose one tool both builds and tests: Go, Rust, the JVM's and .NET's."""

import re
import shlex
from collections.abc import Iterator
from itertools import islice

from astra.project import manifests
from astra.project.checks.check import Check
from astra.project.checks.runners.base import files_named, new_check
from astra.project.declared import workflows
from astra.project.manifests import GRADLE_FILES, Folder

_DOTNET_TEST_PROJECT = r"(?i)Microsoft\.NET\.Test\.Sdk|xunit|nunit|mstest|tunit|<IsTestProject>true"


def go(folder: Folder) -> Iterator[Check]:
    if "go.mod" in folder.names:
        yield new_check(folder, "go", "go test ./...", "go.mod", manifests.go_dependencies(folder))


def cargo(folder: Folder) -> Iterator[Check]:
    if "Cargo.toml" in folder.names:
        label = "cargo test" if folder.value("Cargo.toml", "workspace") is None else "cargo test --workspace"
        features, evidence = _features_in_ci(folder)
        label = shlex.join([*label.split(), *features])
        # All failures are needed, to tell those that the agent caused from those that were there before.
        run = f"{label} --no-fail-fast"
        yield new_check(folder, "cargo", label, evidence or "Cargo.toml", manifests.cargo_dependencies(folder), run)


def _features_in_ci(folder: Folder) -> tuple[list[str], str]:
    """Return the options with which CI's ordinary job turns on features, and that job's name.

    Features that may need nightly Rust or CI's own system packages stay off, since they could fail a healthy build.
    """
    if not (known := folder.table("Cargo.toml", "features")):
        return [], ""
    jobs = (job for job in workflows.read(folder) if job.commands and job.commands[0][:2] == ["cargo", "test"])
    job = next((job for job in jobs if not job.is_nightly), None)
    if not job or job.system_packages:
        return [], ""
    line = " ".join(word.replace(" ", ",") for word in job.commands[0]).partition(" -- ")[0]
    named = re.findall(r"[^\s,]+", " ".join(re.findall(r" (?:--features[= ]|-F ?)(\S+)", line)))
    stable = [name for name in known if not re.search("nightly|unstable|rustc", name)]
    if "--all-features" in line.split() and len(stable) == len(known):
        return ["--all-features"], job.source
    wanted = [name for name in named if name in stable and re.fullmatch(r"[\w+-]+", name)]
    return ([f"--features={','.join(wanted)}"], job.source) if wanted else ([], "")


def jvm(folder: Folder) -> Iterator[Check]:
    # Through `sh`, since archives and Windows checkouts drop a wrapper's execute bit.
    if "pom.xml" in folder.names:
        label = "sh ./mvnw -B test" if "mvnw" in folder.names else "mvn -B test"
        yield new_check(folder, "maven", label, "pom.xml", {"java", *manifests.jvm_dependencies(folder)})
    elif script := folder.first(*GRADLE_FILES):
        label = "sh ./gradlew test" if "gradlew" in folder.names else "gradle test"
        needs = {"java", *manifests.jvm_dependencies(folder)}
        yield new_check(
            folder, "gradle", label, script, needs, label.replace(" test", " --console=plain --continue test")
        )


def dotnet(folder: Folder) -> Iterator[Check]:
    """Yield a check of the folder's solution, or else of each test project. With none, it would always pass."""
    solutions = folder.matching("*.sln", "*.slnx")
    if not (solutions or folder.matching("*.[cfv][sb]proj", "*.Tests", "global.json", "Directory.Build.props")):
        return
    projects = dict.fromkeys(islice(files_named(folder, r".*\.(?:cs|fs|vb)proj"), 100))
    tests = [path for path in projects if re.search(_DOTNET_TEST_PROJECT, folder.text(path)) or "Tests." in path]
    for target in tests and (sorted(solutions, key=len)[:1] or tests[:5]):
        yield new_check(folder, "dotnet", shlex.join(["dotnet", "test", f"./{target}"]), target, set())
