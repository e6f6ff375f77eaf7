"""Running cases so that one failure stops nothing, and the outcome as JSON and JUnit XML."""

from __future__ import annotations

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from gcrun.runtime import choice
from gcrun.testing.conformance.case import Case

VERSION = 1
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


class CaseResult(NamedTuple):
    """A case has "failed" when its result is wrong, and is an "error" when it has none."""

    name: str
    status: Literal["passed", "failed", "error"]
    seconds: float
    message: str = ""

    @property
    def family(self) -> str:
        return self.name.partition("/")[0]


def run_case(
    case: Case,
    device: str,
    seed: int,
    around: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> CaseResult:
    """`device` is a name, so that one which an earlier case lost is opened again."""
    start = time.perf_counter()
    try:
        opened = choice.device(device)
        with around():
            case.run(opened, seed)
    except AssertionError as error:
        return CaseResult(case.name, "failed", time.perf_counter() - start, str(error))
    except Exception as error:
        message = f"{type(error).__name__}: {error}"
        return CaseResult(case.name, "error", time.perf_counter() - start, message)
    return CaseResult(case.name, "passed", time.perf_counter() - start)


def counts(results: Sequence[CaseResult]) -> dict[str, int]:
    statuses = [result.status for result in results]
    return {status: statuses.count(status) for status in ("passed", "failed", "error")}


def as_json(results: Sequence[CaseResult], context: Mapping[str, object]) -> dict[str, object]:
    tests = [result._asdict() for result in results]
    return {"version": VERSION, "context": context, "summary": counts(results), "tests": tests}


def as_junit(results: Sequence[CaseResult], context: Mapping[str, object]) -> bytes:
    def add(parent: ElementTree.Element, tag: str, **values: object) -> ElementTree.Element:
        attributes = {name: _NOT_XML.sub("?", str(value)) for name, value in values.items()}
        return ElementTree.SubElement(parent, tag, attributes)

    root, totals = ElementTree.Element("testsuites"), counts(results)
    suite = add(
        root,
        "testsuite",
        name="gcrun validate",
        tests=len(results),
        failures=totals["failed"],
        errors=totals["error"],
        skipped=0,
        time=f"{sum(result.seconds for result in results):.3f}",
    )
    properties = add(suite, "properties")
    for name, value in itertools.chain({"version": VERSION}.items(), context.items()):
        add(properties, "property", name=name, value=value)
    for result in results:
        seconds = f"{result.seconds:.3f}"
        test = add(suite, "testcase", classname=result.family, name=result.name, time=seconds)
        if result.status != "passed":
            tag = "failure" if result.status == "failed" else "error"
            problem = add(test, tag, message=result.message.partition("\n")[0])
            problem.text = _NOT_XML.sub("?", result.message)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"
