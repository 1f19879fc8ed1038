# shellcheck shell=sh
# installed_tools PROGRAM...
# Prints which of these programs an image has, their versions, and its Python packages.
for tool in "$@"; do
    command -v "$tool" >/dev/null && echo "tool $tool"
done
getconf GNU_LIBC_VERSION >/dev/null 2>&1 && echo "tool glibc"
echo "version node $(node --version 2>/dev/null)"
echo "version rust $(rustc --version 2>/dev/null)"
echo "version go $(go version 2>/dev/null)"
echo "version dotnet $(dotnet --list-sdks 2>/dev/null | tail -n 1)"
echo "version java $(javac -version 2>&1 | sed -n 's/^javac \(1\.\)\{0,1\}//p')"
python3 -c '
import importlib.metadata, importlib.util, platform
print("version python", platform.python_version())
if importlib.util.find_spec("pip") or importlib.util.find_spec("ensurepip"):
    print("tool pip")
for found in importlib.metadata.distributions():
    print("distribution", found.metadata["Name"], found.version)
' 2>/dev/null
:
