"""Small named rules. Each gives sentences with the measured value and the remedy, and a healthy loop gets none.

A rule is a module of this package, named after it, with a function `find(facts)` that yields findings.
"""

from importlib import import_module

from msgspec.structs import replace

from looptop.model.findings.finding import Facts, Finding

RULES = (
    "deadlock",
    "stuck",
    "failing",
    "leak",
    "blocking-site",
    "spin",
    "overloaded",
    "pool-starvation",
    "n-plus-one",
    "gc-pressure",
    "sync-io",
    "lag-creep",
    "lag-step",
    "lag-spike",
)

_MODULES = {rule: import_module(f"{__name__}.{rule.replace('-', '_')}") for rule in RULES}


def find_all(facts: Facts, is_running: bool) -> tuple[Finding, ...]:
    """Of those with the same key, the first that its rule gave."""
    found: dict[object, Finding] = {}
    for rule, module in _MODULES.items():
        for each in module.find(facts):
            finding = replace(each, rule=rule, is_open=each.is_open and is_running)
            found.setdefault(finding.key, finding)
    return tuple(found.values())
