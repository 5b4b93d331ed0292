# Shared by the set-up scripts, which source it. It leaves them in the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { echo "pave: $*" >&2; }
fail() { say "$@"; exit 1; }

python_version() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'; }

# make_venv PYTHON FOLDER [OPTION...]
make_venv() {
  local python=$1 folder=$2
  shift 2
  "$python" -c 'import ensurepip' 2>/dev/null || scripts/system-packages "python$(python_version "$python")-venv"
  say "making $folder on Python $(python_version "$python")"
  "$python" -m venv "$@" "$folder"
  # The pip that comes with Python 3.10 can search for many minutes on these requirements.
  "$folder/bin/python" -m pip install --quiet --requirement requirements/pip.txt
}

# install_once VENV NAME LOCK PIP_ARGUMENT...
# Skipped while the lock and the files that list requirements are as they were at the last success under NAME.
install_once() {
  local venv=$1 stamp=$1/installed-$2 lock=$3 digest
  shift 3
  digest=$({ echo "$PWD" "$@"; cat "$lock" pyproject.toml requirements/*.in; } | sha256sum)
  [[ -f $stamp && $(<"$stamp") == "$digest" ]] && return
  say "installing into $venv: $*"
  # The lock constrains and does not list, so that torch brings the CUDA libraries only where its build needs them.
  "$venv/bin/python" -m pip install --quiet --prefer-binary --constraint "$lock" "$@"
  echo "$digest" >"$stamp"
}
