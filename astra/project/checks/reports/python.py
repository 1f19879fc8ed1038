"""pytest, unittest and Django."""

import re
from xml.etree import ElementTree

from astra.project.checks.reports.report import Report, has, matching, total

MAX_REPORT = 16 << 20
_MAX_NAME = 1000
_PYTEST_FAILURE = r"(?:FAILED|ERROR) ([^\s(][^\[]*?\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - .*)?"
_PYTEST_TOTALS = r"=* ?((?:\d+ [a-z ]+, )*\d+ [a-z ]+) in [\d.]+ ?s.*"
_PYTEST_STOPPED = r"^!{3,} .* !{3,}$|^INTERNALERROR>|^\[gw\d+\] node down"
_PYTEST_FAILED = r"(\d+) (?:failed|errors?)\b"
_IMPORT_ERROR = r"(?:E +)?((?:Import|ModuleNotFound|Syntax|Indentation|Name)Error: (?!Failed to import test).*)"


def pytest_output(lines: list[str]) -> Report | None:
    failing = [match[1] for match in matching(_PYTEST_FAILURE, lines)]
    totals = [match[1] for match in matching(_PYTEST_TOTALS, lines) if re.search("passed|failed|error", match[1])]
    if not (failing or totals):
        return None
    report = Report(failing, n_passed=total(r"(\d+) passed", totals))
    if not all("::" in name for name in failing):
        report.symptoms = _import_errors(lines)
    has_run = report.n_passed > 0 or any("::" in name for name in failing)
    report.is_complete = has_run and total(_PYTEST_FAILED, totals) == len(failing) and not has(_PYTEST_STOPPED, lines)
    return report


def pytest_report(xml: str, lines: list[str]) -> Report | None:
    """Read pytest's JUnit XML. Return None if there is none, or if it is too large or malformed."""
    if len(xml) > MAX_REPORT or "<!DOCTYPE" in xml:  # Only a document type can define entities, which multiply.
        return None
    try:
        cases = list(ElementTree.fromstring(xml).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    report = Report()
    for case in cases:
        faults = [child for child in case if child.tag in ("failure", "error")]
        report.add(_node_id(case)[:_MAX_NAME], failed=bool(faults), passed=case.find("skipped") is None)
        for skip in case.iter("skipped"):
            report.unimported += re.findall(r"could not import '([\w.]{1,200})'", f"{skip.attrib} {skip.text}")
        if faults and not case.get("classname"):
            report.symptoms.append((faults[0].text or "").strip().rpartition("\n")[2][:_MAX_NAME])
    has_run = any(case.get("classname") for case in cases)
    report.is_complete = has_run and not has(_PYTEST_STOPPED, lines)
    return report


def _node_id(case: ElementTree.Element) -> str:
    """Rebuild the name that pytest prints. A case without a class is a module that could not be collected."""
    file, group, name = (case.get(key, "") for key in ("file", "classname", "name"))
    if not group:
        return file or name
    module = file.removesuffix(".py").replace("/", ".")
    if file and f"{group}.".startswith(f"{module}."):
        group = file + group.removeprefix(module).replace(".", "::")
    return f"{group}::{name}"


def unittest_output(lines: list[str]) -> Report | None:
    failing = [match[1] for match in matching(r"(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+ \([\w.]+\).*)", lines)]
    ran = [match[1] for match in matching(r"Ran (\d+) tests? in [\d.]+s", lines)]
    if not (failing or ran):
        return None
    totals = [match[1] for match in matching(r"(?:FAILED|OK) \((.*)\)", lines)]
    n_ran, unloaded = sum(map(int, ran)), sum("._FailedTest" in name for name in failing)
    n_failed = len({name.partition(")")[0] for name in failing if not re.match("setUp|tearDown", name)})
    n_skipped = total(r"(?:skipped|\bexpected failures)=(\d+)", totals)
    counted = total(r"(?:^failures|errors|unexpected successes)=(\d+)", totals)
    is_complete = counted == len(failing) and n_ran > unloaded and n_ran >= total(r"^Found (\d+) test\(s\)", lines)
    symptoms = _import_errors(lines) if unloaded else []
    return Report(failing, n_passed=max(n_ran - n_failed - n_skipped, 0), symptoms=symptoms, is_complete=is_complete)


def _import_errors(lines: list[str]) -> list[str]:
    return [match[1] for match in matching(_IMPORT_ERROR, lines)]
