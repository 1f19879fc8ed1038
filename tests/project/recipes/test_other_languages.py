"""The recipes of Ruby, PHP, Elixir, the JVM and .NET."""

import pytest

from astra.project.recipes.discovery import derive, read_files
from astra.project.recipes.installed_tools import InstalledTools
from astra.project.recipes.needed import NeededParts
from tests.project.recipes.test_recipes import write

GEMSPEC = """
require_relative "lib/shop"
Gem::Specification.new do |s|
  s.name = "shop"
  s.files = `git ls-files`.split
  s.add_dependency "money", "~> 6.1", ">= 6.1.2" # not "7"
  # s.add_dependency "old"
  s.add_development_dependency('rspec')
end
"""
PROJECTS = {
    "ruby": (
        {"Gemfile": "gemspec", "shop.gemspec": GEMSPEC, "lib/shop/version.rb": "VERSION = '2.0' # hush"},
        {"spec/a_spec.rb": "hush"},
        "Gemfile shop.gemspec",
    ),
    "php": (
        {"composer.json": '{"require": {"a/b": "1"}, "scripts": {"x": "hush"}}', "composer.lock": "{}"},
        {"phpunit.xml": "", "auth.json": "hush"},
        "composer.json composer.lock",
    ),
    "elixir": (
        {"mix.exs": 'apps_path: "apps"', "apps/a/mix.exs": '[{:jason, "~> 1.4"}]'},
        {"apps/a/test/a_test.exs": "hush", "config/config.exs": "hush"},
        "apps/a/mix.exs mix.exs",
    ),
    "maven": (
        {"pom.xml": "<module>a</module>", "a/pom.xml": ""},
        {"a/src/main/java/A.java": "hush"},
        "a/pom.xml a/src/test/java/EmptyTest.java pom.xml src/test/java/EmptyTest.java",
    ),
    "gradle": (
        {"settings.gradle": "", "a/build.gradle": "", "gradlew": "", "gradle.properties": "v=1\nrepoPassword=hush"},
        {"a/src/main/java/A.java": "hush"},
        "a/build.gradle gradle.properties gradlew settings.gradle",
    ),
    "dotnet": (
        {"A.sln": "", "A/A.csproj": "", "T/T.csproj": "xunit"},
        {"A/A.cs": "hush", "NuGet.Config": "<packageSourceCredentials>hush"},
        "A.sln A/A.csproj T/T.csproj",
    ),
}


@pytest.mark.parametrize("name", PROJECTS)
def test_one_fetch_sees_the_manifests_and_no_source_or_login(tmp_path, name):
    manifests, others, expected = PROJECTS[name]
    recipe = derive(write(tmp_path, manifests | others))
    files, (fetch,) = read_files(tmp_path, recipe), recipe.fetch
    assert sorted(files) == expected.split()
    assert not any(b"hush" in data for data in files.values())
    assert NeededParts(tmp_path, recipe).has(fetch)


def test_a_gemspec_is_fetched_for_as_plain_data(tmp_path):
    lines = derive(write(tmp_path, PROJECTS["ruby"][0])).files["shop.gemspec"].decode().splitlines()
    assert lines[0] == "Gem::Specification.new('shop', '2.0') do |spec|"
    assert lines[3:-1] == [
        "spec.add_runtime_dependency('money', *['~> 6.1', '>= 6.1.2'])",
        "spec.add_development_dependency('rspec', *[])",
    ]


@pytest.mark.parametrize(
    ("files", "major"),
    [({"A.csproj": "<a>net6.0;net8.0</a>"}, 8), ({"A.csproj": "", "global.json": '{"sdk": {"version": "9.0.1"}}'}, 9)],
)
def test_the_dotnet_sdk_is_the_projects_own(tmp_path, files, major):
    recipe = derive(write(tmp_path, files))
    (choice,) = InstalledTools.parse("").choices(recipe, recipe.needs)
    assert (choice.language, choice.versions.low[0], choice.versions.high[0]) == ("dotnet", major, major + 1)
