"""Maven and Gradle: dependencies go into their caches in the sandbox's home.

A build is a program, which may not load without its source. So a fetch that fails leaves the setup to go on.
"""

import re

from astra.project.checks.runners.base import files_named
from astra.project.manifests import GRADLE_FILES, Folder, jvm_dependencies
from astra.project.recipes.recipe import Recipe, optional, step, with_members

_EMPTY_TEST = "src/test/java/EmptyTest.java"
_GRADLE_FILE = r".*\.gradle(?:\.kts)?|.*\.versions\.toml|gradle\.lockfile|gradle-wrapper\.(?:jar|properties)"
_SECRET_PROPERTY = r"(?i)pass|secret|token|key|user|credential|auth|://\S*@"


def add(recipe: Recipe, folders: list[Folder]) -> None:
    covered: set[str] = set()
    for root in (folder for folder in folders if folder.path not in covered):
        if "pom.xml" in root.names:
            covered |= _add_maven(recipe, root)
        elif root.first(*GRADLE_FILES):
            covered |= _add_gradle(recipe, root)


def _add_maven(recipe: Recipe, root: Folder) -> set[str]:
    """Return the folders of the modules. Maven fetches a test runner only when it has a test, so each gets one."""
    modules = with_members(root, "pom.xml", lambda each: re.findall(r"<module>\s*([^<\s]+)", each.text("pom.xml")))
    for module in modules:
        recipe.include(module, "pom.xml")
        recipe.files[module.inside(_EMPTY_TEST)] = b"public class EmptyTest {}\n"
    recipe.include(root, "mvnw")
    recipe.include(root.child(".mvn"), "extensions.xml")
    recipe.include(root.child(".mvn/wrapper"), "maven-wrapper.properties", "maven-wrapper.jar")
    recipe.packages += sorted(jvm_dependencies(root))
    maven = ["sh", "./mvnw"] if "mvnw" in root.names else ["mvn"]
    recipe.fetch.append(optional(step("Fetching Maven's dependencies", root, "java", ["with_maven", *maven])))
    return {module.path for module in modules}


def _add_gradle(recipe: Recipe, root: Folder) -> set[str]:
    """Return the folders of the build's scripts."""
    paths = [root.inside(path) for path in files_named(root, _GRADLE_FILE)]
    recipe.files |= dict.fromkeys(paths)
    recipe.include(root, "gradlew")
    # Versions are kept in this file, and so are logins.
    lines = (line for line in root.text("gradle.properties").split("\n") if not re.search(_SECRET_PROPERTY, line))
    recipe.files[root.inside("gradle.properties")] = "\n".join(lines).encode()
    recipe.packages += sorted(jvm_dependencies(root))
    gradle = ["sh", "./gradlew"] if "gradlew" in root.names else ["gradle"]
    recipe.fetch.append(optional(step("Fetching Gradle's dependencies", root, "java", ["with_gradle", *gradle])))
    return {path.rpartition("/")[0] for path in paths}
