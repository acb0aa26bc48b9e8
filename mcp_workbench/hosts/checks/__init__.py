"""The checks that a host's rule can name. A check finds flaws, and may rewrite its subject as the host would."""

from mcp_workbench.hosts.checks import names, results, rewrites, schemas
from mcp_workbench.hosts.checks.check import Check

CHECKS = {
    check.name: check
    for module in (names, schemas, rewrites, results)
    for check in vars(module).values()
    if isinstance(check, Check)
}
