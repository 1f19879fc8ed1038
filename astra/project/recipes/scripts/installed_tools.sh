# shellcheck shell=sh
# installed_tools PROGRAM...
# Prints which of these programs an image has, and its Python packages.
for tool in "$@"; do
    command -v "$tool" >/dev/null && echo "tool $tool"
done
python3 -c '
import importlib.metadata, importlib.util, platform
print("python", platform.python_version())
if importlib.util.find_spec("pip") or importlib.util.find_spec("ensurepip"):
    print("tool pip")
for found in importlib.metadata.distributions():
    print("distribution", found.metadata["Name"], found.version)
' 2>/dev/null
:
