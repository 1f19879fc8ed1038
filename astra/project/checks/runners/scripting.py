"""The checks of Ruby, PHP and Elixir projects."""

import re
from collections.abc import Iterator

from astra.project.checks.check import Check
from astra.project.checks.runners.base import find_file, new_check
from astra.project.manifests import Folder

_LOAD_RUBY_TESTS = """ruby -Ilib -Itest -e 'Dir["./test/**/{test_*,*_test}.rb"].sort.each { |file| require file }'"""


def ruby(folder: Folder) -> Iterator[Check]:
    if not (manifests := folder.matching("Gemfile", "*.gemspec", "Rakefile", ".rspec")):
        return
    bundle = "bundle exec " if "Gemfile" in folder.names else ""
    gems = re.findall(r"""(?:gem|dependency)[ (]+["']([\w.-]+)""", "\n".join(map(folder.text, manifests)))
    locked = re.findall(r"(?m)^    ([\w.-]+) \(", folder.text("Gemfile.lock"))
    rakefile, needs = folder.text("Rakefile"), {"ruby", *gems, *locked}
    spec, test = (
        name in folder.names and find_file(folder.child(name), pattern)
        for name, pattern in (("spec", r".*_spec\.rb"), ("test", r"(?:test|spec)_.*\.rb|.*_(?:test|spec)\.rb"))
    )
    has_task = re.search(r"TestTask|task[ (]+[:'\"]?test\b", rakefile)
    if spec and (".rspec" in folder.names or "rspec" in " ".join(gems) or not has_task):
        yield new_check(folder, "ruby", f"{bundle}rspec", f"spec/{spec}", needs)
    elif test and "rails" in folder.child("bin").names:
        yield new_check(folder, "ruby", "ruby bin/rails test", "bin/rails", needs)
    elif (test or spec) and has_task:
        named = re.search(r"TestTask\.(?:new|create)[ (]+[:'\"](\w+)", rakefile)
        task = named[1] if named and not re.search(r"task[ (]+[:'\"]?test\b", rakefile) else "test"
        yield new_check(folder, "ruby", f"{bundle}rake {task}", f"Rakefile: {task}", needs)
    elif test:
        yield new_check(folder, "ruby", bundle + _LOAD_RUBY_TESTS, f"test/{test}", needs)


def php(folder: Folder) -> Iterator[Check]:
    """Yield PHPUnit or Pest itself where it is configured, since Composer's `test` script often runs linters too."""
    settings = folder.first("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
    needs = {"php", *folder.table("composer.json", "require"), *folder.table("composer.json", "require-dev")}
    runner = "pest" if "pestphp/pest" in needs else "phpunit"
    is_required = "composer.json" in folder.names and re.search(runner, str(needs))
    program = f"vendor/bin/{runner}" if is_required else runner
    if settings:
        yield new_check(folder, "php", program, settings, needs)
    elif folder.value("composer.json", "scripts", "test"):
        yield new_check(folder, "php", "composer test", "composer.json: scripts.test", needs)
    elif is_required and "tests" in folder.names and find_file(folder.child("tests"), r".*Test\.php"):
        yield new_check(folder, "php", f"{program} tests", f"composer.json: depends on {runner}", needs)


def elixir(folder: Folder) -> Iterator[Check]:
    if "mix.exs" in folder.names and find_file(folder, r".*_test\.exs"):
        yield new_check(folder, "elixir", "mix test", "mix.exs", set(re.findall(r"\{:(\w+),", folder.text("mix.exs"))))
