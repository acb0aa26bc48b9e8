"""MCP Workbench. The command line and the file formats are the public interface; the modules are internal."""

__version__ = "0.1.0"
