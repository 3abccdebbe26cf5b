#!/bin/sh
# tools/wine.sh [ARGS]: sets up Windows' Python in .venv-wine on first use, then runs this checkout's `fairfhe ARGS` under Wine.
# tools/wine.sh --python [ARGS] runs that Python itself.
# Send the output to a terminal or a pipe. Under Wine 8, Python cannot start if it goes straight to a file.
set -eu
unset PYTHONDONTWRITEBYTECODE  # or every run compiles the libraries again
root=$(cd "$(dirname "$0")/.." && pwd)
home=$root/.venv-wine
python=$home/python
version=3.11

export WINEPREFIX="$home/prefix" WINEDEBUG="${WINEDEBUG:--all}" WINEPATH="Z:$python;Z:$python/Library/bin"
# No offer to fetch Mono or Gecko, no desktop menus, no debugger that waits after a crash, and Microsoft's own C library.
export WINEDLLOVERRIDES='mscoree,mshtml=;winemenubuilder.exe,winedbg.exe=d;ucrtbase=n,b'

need() {
  command -v "$1" >/dev/null && return
  echo "tools/wine.sh needs $1, which is not on the PATH. Install $2." >&2
  exit 1
}

make_python() {
  need micromamba "micromamba, which fetches Windows' Python from conda-forge"
  need x86_64-w64-mingw32-ld "Debian's binutils-mingw-w64-x86-64"
  rm -rf "$python" "$home/packages.stamp"
  micromamba create --quiet --yes --prefix "$python" --override-channels --channel conda-forge --platform win-64 "python=$version"
  # Wine 8 lacks this library, from which pydantic draws random bytes. The call is passed on to Windows' older generator.
  printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$home/bcryptprimitives.def"
  x86_64-w64-mingw32-ld --shared -e 0 -o "$python/bcryptprimitives.dll" "$home/bcryptprimitives.def"
}

make_uv() {
  python3 -m venv --clear "$home/uv"
  "$home/uv/bin/pip" install --quiet uv
}

# Unlike pip, uv reads the dependencies' markers as Windows would. An editable install sees edits to the checkout.
make_packages() {
  "$home/uv/bin/uv" pip install --quiet --python "$home/uv/bin/python" --python-platform windows --python-version "$version" \
    --exact --only-binary :all: --target "$python/Lib/site-packages" --editable "$root"
  # A Windows path without a drive is looked for on that of the working folder. Wine's Z: is the whole file system.
  sed -i "/^\(MAPPING\|NAMESPACES\)/s|'/|'Z:/|g" "$python"/Lib/site-packages/__editable___fairfhe_*_finder.py
}

make_prefix() {
  wine winecfg -v win10
  wineserver --wait
}

# once PART STAMP: makes the part, unless it was made with the same stamp.
once() {
  [ -f "$home/$1.stamp" ] && [ "$(cat "$home/$1.stamp")" = "$2" ] && return
  echo "Setting up $home: $1 ..."
  rm -f "$home/$1.stamp"
  "make_$1"
  echo "$2" >"$home/$1.stamp"
}

need wine "Debian's wine and wine64"
mkdir -p "$home"
(
  flock 9
  {
    once python "$version"
    once uv made
    once packages "$root $(cksum <"$root/pyproject.toml")"
    once prefix win10
  } >&2 9>&-
) 9>"$home/lock"

if [ "${1:-}" = --python ]; then
  shift
  exec wine "$python/python.exe" "$@"
fi
exec wine "$python/python.exe" -m fairfhe.actors "$@"
