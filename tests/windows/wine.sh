#!/usr/bin/env bash
# Runs Windows' Python under Wine, with this checkout installed: wine.sh FOLDER PYTHON-ARGUMENT...
# FOLDER keeps that Python and Wine's prefix between runs.
set -euo pipefail
mkdir -p "$1"
home="$(cd "$1" && pwd)"
shift
cd "$(dirname "$0")/../.."

for program in wine x86_64-w64-mingw32-gcc micromamba; do
  command -v "$program" >/dev/null && continue
  echo "$program is missing. This needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32." >&2
  exit 2
done

python="$home/python"
export WINEPREFIX="$home/prefix" WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml='
export WINEPATH="$python;$python/Library/bin;$python/Scripts"
unset PYTHONDONTWRITEBYTECODE
trap 'wineserver -k || true' EXIT # It stops this prefix alone.

# Python under Wine cannot start with a file or a terminal for its standard streams.
windows_python() { true | wine "$python/python.exe" "$@" 2>&1 | cat; }

if [ ! -f "$home/ready" ]; then
  [ -d "$python" ] || CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --prefix "$python" \
    --platform win-64 --channel conda-forge python=3.12
  rm -f "$python/DLLs/_wmi.pyd" # Its queries crash Wine 8, and `platform` does without it.
  wine winecfg -v win10 2>/dev/null
  x86_64-w64-mingw32-gcc -shared -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" \
    tests/windows/bcryptprimitives.c -ladvapi32
  touch "$home/ready"
fi

site="$python/Lib/site-packages"
if [ pyproject.toml -nt "$home/installed" ]; then
  "${UV:-uv}" pip install --quiet --target "$site" --python-platform x86_64-pc-windows-msvc --python-version 3.12 \
    --requirement pyproject.toml --extra locust --extra probe pip pytest pytest-timeout pytest-xdist
  # Windows' own pip installs the wheel, since only that makes workbench.exe.
  "${UV:-uv}" build --quiet --wheel --clear --out-dir "$home/wheel"
  windows_python -m pip install --quiet --no-index --no-deps --force-reinstall "$home"/wheel/*.whl
  touch "$home/installed"
fi
echo 'import _winapi; del _winapi.CopyFile2' >"$site/wine.pth" # Wine 8 lacks it, and `shutil` does without it.
rm -rf "$site/mcp_workbench"
cp -rp mcp_workbench "$site"

# The tests run on drive C, where a path without a drive names nothing.
[ -z "${WORKBENCH_CONTRACTS:-}" ] || WORKBENCH_CONTRACTS="Z:$(realpath "$WORKBENCH_CONTRACTS")"
windows_python "$@"
