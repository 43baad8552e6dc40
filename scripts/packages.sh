#!/bin/sh
# Makes sure of the system packages for the named purposes: build, unit, emulation, mpi, python,
# wheel, disassembly, fuzz, perf, lint.
# Installs the missing ones with apt; where that is not possible, lists them.
set -eu

debian='' homebrew=''

# need DEBIAN_PACKAGES HOMEBREW_FORMULA PROBE...
need() {
    package=$1 formula=$2
    shift 2
    "$@" >/dev/null 2>&1 || debian="$debian $package" homebrew="$homebrew $formula"
}

has_header() {
    echo "#include <$2>" | "$1" -E -x c -
}

has_fuzzer() {
    ls "$(clang -print-runtime-dir)"/*fuzzer*
}

for purpose in "$@"; do
    case $purpose in
    build)
        need "gcc libc6-dev" "" has_header "${CC:-cc}" stdio.h
        need make make command -v make
        need cmake cmake command -v cmake
        need pkg-config pkgconf command -v pkg-config
        need libyaml-dev libyaml pkg-config --exists yaml-0.1
        need libjansson-dev jansson pkg-config --exists jansson
        need libpcre2-dev pcre2 pkg-config --exists libpcre2-8
        need libutf8proc-dev utf8proc pkg-config --exists libutf8proc
        need libarchive-dev libarchive pkg-config --exists libarchive
        need zlib1g-dev zlib pkg-config --exists zlib
        need libcsv-dev libcsv has_header "${CC:-cc}" csv.h
        ;;
    unit)
        need libcmocka-dev cmocka pkg-config --exists cmocka
        ;;
    emulation)
        need libsimde-dev simde has_header "${CC:-cc}" simde/simde-common.h
        if [ "$(uname -sm)" = "Linux x86_64" ]; then
            need "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" "" \
                has_header aarch64-linux-gnu-gcc stdio.h
            need qemu-user "" command -v qemu-aarch64
        fi
        ;;
    disassembly)
        if [ "$(uname -s)" = Linux ]; then
            need python3 "" command -v python3
            need clang "" command -v clang
            need "gcc-x86-64-linux-gnu libc6-dev-amd64-cross" "" \
                has_header x86_64-linux-gnu-gcc stdio.h
            need "gcc-aarch64-linux-gnu libc6-dev-arm64-cross" "" \
                has_header aarch64-linux-gnu-gcc stdio.h
        fi
        ;;
    mpi)
        need libopenmpi-dev open-mpi pkg-config --exists ompi-c
        need openmpi-bin "" command -v mpirun
        ;;
    python)
        need python3-venv python python3 -c "import ensurepip"
        need python3-dev "" python3 -c \
            "import sysconfig; open(sysconfig.get_path('include') + '/Python.h')"
        ;;
    wheel)
        if command -v dpkg-query >/dev/null; then
            need libzstd-dev "" has_header "${CC:-cc}" zstd.h
            need liblzma-dev "" has_header "${CC:-cc}" lzma.h
            need libbz2-dev "" has_header "${CC:-cc}" bzlib.h
            need liblz4-dev "" has_header "${CC:-cc}" lz4.h
        fi
        ;;
    fuzz)
        need "clang libclang-rt-dev" llvm has_fuzzer
        ;;
    perf)
        need linux-perf "" command -v perf
        ;;
    lint)
        need git git command -v git
        need shellcheck shellcheck command -v shellcheck
        ;;
    *)
        echo "unknown purpose: $purpose" >&2
        exit 2
        ;;
    esac
done
[ -n "$debian" ] || exit 0

elevate=sudo
[ "$(id -u)" != 0 ] || elevate='env'
if ! command -v apt-get >/dev/null || ! command -v "$elevate" >/dev/null; then
    echo "Some packages are missing. Install them, and run this again."
    echo "  By their Debian names:$debian"
    echo "  With Homebrew: brew install$homebrew"
    exit 1
fi >&2

echo "Installing:$debian"
apt="$elevate env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120"
$apt update || true # one source that is out of reach need not stop the others
# shellcheck disable=SC2086 # the packages are separate words
$apt install -y --no-install-recommends $debian >/dev/null
