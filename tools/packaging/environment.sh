# Sourced by ./run and ci/test, with $root set to the checkout. Makes the environment if it is
# missing, puts it on the path, and defines `build`. Every message goes to standard error.

say() { printf 'rankcheck: %s\n' "$*" >&2; }
die() { say "$*"; exit 2; }

cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankcheck
conda_tool=$(type -P micromamba mamba conda | head -n 1 || true)
conda_tool=${conda_tool:-${MAMBA_EXE:-${CONDA_EXE:-}}}

make_conda_environment() {
  say "making the environment in $prefix with ${conda_tool##*/} (about 3 GB, once)"
  local recipe=$root/environment.yml
  if [[ $(uname -m) == aarch64 ]]; then
    recipe=$cache/environment-aarch64.yml
    sed s/_linux-64/_linux-aarch64/ "$root/environment.yml" >"$recipe"
  fi
  case ${conda_tool##*/} in
    micromamba) "$conda_tool" create --quiet --yes --prefix "$prefix" --file "$recipe" ;;
    *) CONDA_ALWAYS_YES=true "$conda_tool" env create --quiet --prefix "$prefix" --file "$recipe" ;;
  esac
}

require_system_packages() {
  local missing=() header package compiler=${CXX:-c++}
  if type -P python3 >/dev/null && python3 -c 'import sys; sys.exit(sys.version_info >= (3, 10))'; then
    die "$(type -P python3) is older than 3.10. Put a newer python3 on the path, or install micromamba."
  fi
  type -P "$compiler" >/dev/null || missing+=(g++)
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  python3 -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null ||
    missing+=(python3-dev)
  while read -r header package; do
    printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$header" |
      "$compiler" -E -x c++ - &>/dev/null || missing+=("$package")
  done <<'HEADERS'
CLI/CLI.hpp libcli11-dev
fmt/format.h libfmt-dev
gmock/gmock.h libgmock-dev
gtest/gtest.h libgtest-dev
hwy/highway.h libhwy-dev
nlohmann/json.hpp nlohmann-json3-dev
pugixml.hpp libpugixml-dev
rapidcheck.h librapidcheck-dev
toml++/toml.h libtomlplusplus-dev
HEADERS
  ((${#missing[@]} == 0)) || die "system packages are missing. Install micromamba, or on Debian and Ubuntu run:
  sudo apt-get install ${missing[*]}"
}

make_venv() {
  require_system_packages
  say "found no micromamba, mamba or conda: making a venv in $prefix with PyPI's torch (several GB, once)"
  python3 -m venv "$prefix" &&
    "$prefix/bin/pip" install --quiet --requirement "$root/tools/packaging/requirements.txt"
}

# An environment is named after its recipe, so clones share it and a new recipe gets a new one.
if [[ -n $conda_tool ]]; then
  prefix=$cache/conda-$(cksum <"$root/environment.yml" | cut -d' ' -f1)
  make_environment=make_conda_environment
else
  prefix=$cache/venv-$(cksum <"$root/tools/packaging/requirements.txt" | cut -d' ' -f1)
  make_environment=make_venv
fi
if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.complete ]] && exit
    rm -rf "$prefix"
    "$make_environment" >&2 </dev/null || die "could not make the environment; the cause is above"
    touch "$prefix/.complete"
  ) 9>"$cache/lock" || exit 2
fi

build_dir=$root/build
export PATH=$build_dir/bin:$prefix/bin:$PATH
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$build_dir/python
export CMAKE_PREFIX_PATH=$prefix${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
if [[ -n $conda_tool ]]; then
  export CC=$prefix/bin/$(uname -m)-conda-linux-gnu-gcc CXX=$prefix/bin/$(uname -m)-conda-linux-gnu-g++
fi
export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# Makes ours the active environment, in place of the caller's.
activate() {
  unset VIRTUAL_ENV CONDA_PREFIX
  if [[ -n $conda_tool ]]; then export CONDA_PREFIX=$prefix; else export VIRTUAL_ENV=$prefix; fi
}

# build TARGET: silent when there is nothing to do.
build() {
  mkdir -p "$build_dir"
  (
    flock 9
    cd "$root"
    if [[ $(cat "$build_dir/.environment" 2>/dev/null) != "$prefix $root" ]]; then
      say "configuring and building in $build_dir (a few minutes, the first time)"
      cmake --preset default --fresh -DPython_EXECUTABLE="$prefix/bin/python" \
        >"$build_dir/configure.log" 2>&1 || { cat "$build_dir/configure.log" >&2; exit 2; }
      echo "$prefix $root" >"$build_dir/.environment"
    fi
    ninja -C "$build_dir" -j "$(getconf _NPROCESSORS_ONLN)" "$1" 9>&- |
      sed -uE '/^ninja: (no work|Entering)|Re-checking globbed/d' >&2
    exit "${PIPESTATUS[0]}"
  ) 9>"$build_dir/.lock" </dev/null || die "the build failed; the cause is above"
}
