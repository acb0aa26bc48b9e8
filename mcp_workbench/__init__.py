"""MCP Workbench. `run`, `run_async` and the reports that they return are public; every module is internal."""

__version__ = "0.1.0"
__all__ = ["Report", "StepReport", "TestReport", "WarningReport", "__version__", "run", "run_async"]

# Every command and every pytest session passes through here, so nothing is imported yet, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcp_workbench.api import Report, StepReport, TestReport, WarningReport, run, run_async
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'mcp_workbench' has no attribute '{name}'")
        from mcp_workbench import api

        return getattr(api, name)
