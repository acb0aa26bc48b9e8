"""A program and all that it starts, on Windows: a Job Object, which the system ends when our handle closes."""

import contextlib
import signal
import subprocess
import sys
from typing import Any, cast

import psutil
import pywintypes
import win32api
import win32con
import win32job

assert sys.platform == "win32"


class ProcessTree:
    """The job of one program. The program has a process group of its own, so the user's Ctrl-C reaches only us."""

    def __init__(self) -> None:
        self._process: psutil.Process | None = None
        self._job = cast(Any, win32job.CreateJobObject)(None, "")  # Its stub says that it returns nothing.
        limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)

    @property
    def start_options(self) -> dict[str, Any]:
        """Suspended, or a launcher could start the real program before it is in the job."""
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | win32con.CREATE_SUSPENDED}

    def adopt(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        try:
            handle = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, pid)
            win32job.AssignProcessToJobObject(self._job, handle)
        finally:
            self._process.resume()

    def note_descendants(self) -> None:
        """The job knows them."""

    def ask_to_end(self) -> None:
        # Sent to a group whose leader has gone, Ctrl-Break may reach everything on the console.
        if self._process and self._process.is_running():
            with contextlib.suppress(pywintypes.error):
                win32api.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, self._process.pid)

    def is_alive(self) -> bool:
        return bool(win32job.QueryInformationJobObject(self._job, win32job.JobObjectBasicProcessIdList))

    def kill(self) -> None:
        win32job.TerminateJobObject(self._job, 1)

    def release(self) -> None:
        self._job.Close()
