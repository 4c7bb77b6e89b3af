# shellcheck shell=bash disable=SC2034 # the lists are for ./dev
# The packages that ./dev needs, and how it gets them from apt, dnf or conda.

# Each is APT:PROOF:DNF:CONDA. PROOF is a program or a header that shows that it is there, where no package
# manager can say. A name that is left out is one that the manager does not have.
build_packages=(g++:c++:gcc-c++:gxx_linux-64 cmake:cmake:cmake:cmake ninja-build:ninja:ninja-build:ninja
  pkg-config:pkg-config:pkgconf-pkg-config:pkg-config libboost-dev:boost/version.hpp:boost-devel:libboost-headers
  libcli11-dev:CLI/CLI.hpp:cli11-devel:cli11 libspdlog-dev:spdlog/spdlog.h:spdlog-devel:spdlog
  libzmq3-dev:zmq.h:zeromq-devel:zeromq nlohmann-json3-dev:nlohmann/json.hpp:json-devel:nlohmann_json
  libdeflate-dev:libdeflate.h:libdeflate-devel:libdeflate)
plugin_packages=(libnng-dev:nng/nng.h:nng-devel:nng libfabric-dev:rdma/fabric.h:libfabric-devel:libfabric)
catch=catch2:catch2:catch-devel:catch2
python=python3-venv:python3:python3:python
python_packages=("$python" python3-dev:python3:python3-devel:python)
ccache=ccache:ccache:ccache:ccache
deb_packages=(dpkg-dev:dpkg-shlibdeps file:file:file)
service_test_packages=("${deb_packages[@]}" cpio:cpio:cpio graphviz:dot:graphviz iproute2:ip:iproute
  man-db:man:man-db mandoc:mandoc:mandoc openmpi-bin:mpirun qemu-system-x86:qemu-system-x86_64
  rpm:rpmbuild:rpm-build systemd:systemd-analyze:systemd tmux:tmux:tmux valgrind:valgrind:valgrind)
llvm=16
clang_packages=("clang-$llvm:clang++-$llvm" "libclang-rt-$llvm-dev:clang++-$llvm"
  "llvm-$llvm:llvm-symbolizer-$llvm" "$catch")
lint_packages=("clang-format-$llvm:clang-format-$llvm" "clang-tidy-$llvm:clang-tidy-$llvm"
  shellcheck:shellcheck:ShellCheck:shellcheck "$python")

tools=${XDG_CACHE_HOME:-$HOME/.cache}/shmbroker-tools
conda=$(command -v micromamba || command -v conda || true)
conda_environment=$tools/conda

choose_manager() {
  if ((EUID == 0)) || command -v sudo >/dev/null; then
    command -v apt-get >/dev/null && echo apt && return
    command -v dnf >/dev/null && echo dnf && return
  fi
  # Who has the system's packages needs no others.
  if [[ -n $conda && ! -e /usr/include/zmq.h ]]; then echo conda; else echo none; fi
}
manager=${DEV_PACKAGES:-$(choose_manager)}

# conda_install FOLDER SPECS...: from conda-forge alone.
conda_install() {
  local verb=install
  [[ -n $conda ]] || { echo "dev: this needs micromamba or conda" >&2 && return 1; }
  [[ -d $1/conda-meta ]] || verb=create
  "$conda" $verb --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" </dev/null >&2
}

# conda_activate FOLDER: the compiler's package sets CXX and the flags that find the environment's libraries.
conda_activate() {
  set +u
  if [[ $conda == */conda ]]; then
    eval "$("$conda" shell.bash activate "$1")"
  else
    eval "$("$conda" shell activate --shell bash --prefix "$1")"
  fi >/dev/null
  set -u
  export PKG_CONFIG_PATH=$1/lib/pkgconfig CMAKE_PREFIX_PATH=$1
}
[[ $manager != conda || ! -d $conda_environment/conda-meta ]] || conda_activate "$conda_environment"

name_of() {
  local apt dnf conda
  IFS=: read -r apt _ dnf conda <<<"$1"
  case $manager in
    dnf) echo "$dnf" ;;
    conda) echo "$conda" ;;
    *) echo "$apt" ;;
  esac
}

is_present() {
  local name proof
  name=$(name_of "$1") proof=$(cut -d: -f2 <<<"$1")
  if [[ $manager == conda && -n $name ]]; then
    compgen -G "$conda_environment/conda-meta/$name-[0-9]*.json" >/dev/null
  elif [[ $manager == apt || $manager == none ]] && command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null) == installed* ]]
  else
    command -v "$proof" >/dev/null || [[ -e /usr/include/$proof || -e /usr/local/include/$proof ]]
  fi
}

install_named() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  [[ $manager == none ]] || echo "dev: installing $* with $manager" >&2
  case $manager in
    apt)
      "${as_root[@]}" apt-get update -qq >&2 || true
      "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" </dev/null >/dev/null
      ;;
    dnf)
      echo "dev: this way has never been tried. On Enterprise Linux it needs the repositories EPEL and CRB" >&2
      "${as_root[@]}" dnf install --assumeyes --quiet "$@" </dev/null >&2
      ;;
    conda) conda_install "$conda_environment" "$@" && conda_activate "$conda_environment" ;;
    *) return 1 ;;
  esac
}

try_install() {
  local package name names=() missing=()
  for package in "$@"; do
    is_present "$package" && continue
    name=$(name_of "$package")
    [[ -z $name ]] || names+=("$name")
  done
  ((${#names[@]} == 0)) || install_named "${names[@]}" || true
  for package in "$@"; do is_present "$package" || missing+=("${package%%:*}"); done
  ((${#missing[@]})) || return 0
  echo "dev: missing packages, by their Debian names: ${missing[*]}" >&2
  return 1
}

need() {
  try_install "$@" && return 0
  echo "dev: install them, then run this again" >&2
  exit 1
}

# need_python PACKAGES...: from PyPI, into an environment of our own that goes on the PATH.
need_python() {
  local folder=$tools/python
  [[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
  [[ -e $folder/has-$(sha256sum <<<"$*" | cut -c-16) ]] ||
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return 1
  touch "$folder/has-$(sha256sum <<<"$*" | cut -c-16)"
  PATH=$folder/bin:$PATH
}

# unpack NAME PACKAGE PATTERN: makes $tools/NAME from one file of a package that must not be installed, because
# it would start a server or change how this machine boots.
unpack() (
  [[ -e $tools/$1 ]] && return 0
  command -v apt-get >/dev/null || return 1
  mkdir -p "$tools" && download=$(mktemp -d "$tools/download.XXXXXX") && cd "$download" || return 1
  trap 'rm -rf "$download"' EXIT
  echo "dev: fetching $1 from $2" >&2
  fetch() {
    local package=$1
    # The kernel's name is that of a package that only depends on the current one.
    [[ $package != linux-image-* ]] || package=$(apt-cache depends "$package" | sed -n 's/^ *Depends: //p')
    apt-get download -qq "$package"
  } 2>/dev/null
  if [[ $2 == pool/* ]]; then # of another release, on the mirror that apt uses
    mirror=$(apt-get download --print-uris bash-completion | sed -E "s,^'(.*)/pool/.*,\1,")
    /usr/lib/apt/apt-helper -qq download-file "$mirror/$2" package.deb >&2 || return 1
  else
    fetch "$2" || { ((EUID == 0)) && apt-get update -qq >&2 && fetch "$2"; } || return 1
  fi
  dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards "$3" >file && chmod +x file && mv file "$tools/$1"
)
