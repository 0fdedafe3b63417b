# shellcheck shell=bash
# Settings that every script under e2e/ shares. Sourced, not run.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
declare -r ROOT
declare -r CACHE=${E2E_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hookwright}
declare -rx E2E_KUBERNETES=${E2E_KUBERNETES:-1.34.3}
declare -rx E2E_DIR=${E2E_DIR:-${TMPDIR:-/tmp}/hookwright-cluster}

# Each conda environment has its own folder, so that two versions of one program can coexist.
declare -r KUBERNETES_ENV=$CACHE/kubernetes-$E2E_KUBERNETES
declare -r COMMON_ENV=$CACHE/common-1
declare -r HELM3_ENV=$CACHE/helm-3.19.0
declare -r DNS_ENV=$CACHE/coredns-1.8.4
declare -r CRANE_ENV=$CACHE/crane-1
declare -r LINT_ENV=$CACHE/lint-1
declare -r SIGNING_ENV=$CACHE/signing-1
declare -r AUDITABLE_ROOT=$CACHE/cargo-auditable-0.7.7
# Single programs that were taken out of Debian's packages.
declare -r EXTRACTED_FOLDER=$CACHE/extracted-1
export PATH=$KUBERNETES_ENV/bin:$COMMON_ENV/bin:$DNS_ENV/bin:$CRANE_ENV/bin:$LINT_ENV/bin:$SIGNING_ENV/bin:$AUDITABLE_ROOT/bin:$EXTRACTED_FOLDER:$PATH:/usr/sbin:/sbin

# Any program in the folder E2E_PROGRAMS takes the place of the installed one. The two Helms are named helm3 and helm there.
PATH=${E2E_PROGRAMS:+$E2E_PROGRAMS:}$PATH
E2E_HELM3=$(PATH=${E2E_PROGRAMS:-/nonexistent} command -v helm3 || echo "$HELM3_ENV/bin/helm")
E2E_HELM4=$(PATH=${E2E_PROGRAMS:-/nonexistent} command -v helm || echo "$COMMON_ENV/bin/helm")
declare -rx E2E_HELM3 E2E_HELM4

# Nothing here may ever reach the caller's own cluster.
export KUBECONFIG=$E2E_DIR/kubeconfig KUBECACHEDIR=$E2E_DIR/kubectl-cache
unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT "${!HELM_KUBE@}" HELM_NAMESPACE

if [ -z "${E2E_REFERENCE:-}" ] && [ -d "$ROOT/../shared/data/spire-crds" ]; then
  export E2E_REFERENCE=$ROOT/../shared/data
fi

say() { printf '\n== %(%T)T %s\n' -1 "$*" >&2; }
fail() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }

# Runs two functions at once, and fails if either fails. Each line of the second function starts with its name.
side_by_side() { "$2" 2>&1 | sed "s/^/$2: /" >&2 | "$1"; }

# Prints the conda client's name, or fails.
conda_client() {
  local client
  for client in micromamba mamba conda; do
    if command -v "$client" >/dev/null; then echo "$client"; return; fi
  done
  return 1
}

# Prints, a line each, what this machine lacks for a test cluster.
unmet_needs() {
  [ "$(uname -s)" = Linux ] || echo "Linux, for the cluster's private namespaces"
  [ "$(id -u)" = 0 ] || echo "root, for namespaces and containerd (try: sudo -E env \"PATH=\$PATH\" $0)"
  [ -x "$KUBERNETES_ENV/bin/kubelet" ] || conda_client >/dev/null ||
    echo "a conda client on PATH (micromamba, mamba or conda), to install Kubernetes and Helm from conda-forge"
  command -v containerd >/dev/null || command -v apt-get >/dev/null ||
    echo "apt-get, to install containerd, runc and the CNI plugins"
}

# Everything is linked statically, so that any binary can go into an empty image. The flags are the Dockerfile's.
# Takes a Rust target, which by default is this machine's.
# shellcheck disable=SC2120
use_static_target() {
  command -v cargo >/dev/null || fail "needs Rust 1.95 or later, with cargo on PATH"
  [ "$(uname -s)" = Linux ] || return 0
  local -r host=$(rustc -vV | sed -n 's/^host: //p')
  CARGO_BUILD_TARGET=${1:-$host}
  local -r triple=${CARGO_BUILD_TARGET//-/_}
  export CARGO_BUILD_TARGET "CARGO_TARGET_${triple^^}_RUSTFLAGS=-C target-feature=+crt-static -C force-unwind-tables=no"
  [ "$CARGO_BUILD_TARGET" = "$host" ] || export "CARGO_TARGET_${triple^^}_LINKER=${CARGO_BUILD_TARGET/-unknown/}-gcc"
  declare -gx E2E_BUILD=${CARGO_TARGET_DIR:-$ROOT/target}/$CARGO_BUILD_TARGET
}

# The tests and a release build the binary in this one way. cargo-auditable stores the list of its crates in it, for the SBOM.
# Takes a profile, `image` or `workstation`, and a path to copy the binary to, because Cargo gives both builds one path.
build_hookwright() {
  local -r profile=$1 edition=$2 destination=$3
  local -a features=()
  [ "$edition" != image ] || features=(--no-default-features)
  "$ROOT/e2e/install" auditable
  # As in the Dockerfile, if this C library can read packed relocations.
  local -a link=()
  if printf 'glibc 2.36\n%s\n' "$(getconf GNU_LIBC_VERSION)" | sort --check=quiet --version-sort; then
    link=(-C 'link-arg=-Wl,-z,pack-relative-relocs')
  fi
  [ "$profile" != release ] || link+=(-C link-arg=-T.cargo/no-unwind-tables.ld)
  # Only LLD folds identical functions, and Rust links with it only on this target.
  if [ "$profile/$CARGO_BUILD_TARGET" = release/x86_64-unknown-linux-gnu ] &&
    [ -d "$(rustc --print sysroot)/lib/rustlib/$CARGO_BUILD_TARGET/bin/gcc-ld" ]; then
    link+=(-C 'link-arg=-Wl,--icf=all,-O2')
  fi
  cargo auditable rustc --locked --profile "$profile" "${features[@]}" --bin hookwright -- "${link[@]}"
  install -D -m 755 "$E2E_BUILD/${profile/#dev/debug}/hookwright" "$destination"
}

# Takes an architecture such as arm64. Prints the path of the qemu that runs its programs, or nothing for this machine's own.
emulator_for() {
  local -r processor=$(sed 's/amd64/x86_64/; s/arm64/aarch64/' <<<"$1")
  [ "$processor" != "$(uname -m)" ] || return 0
  "$ROOT/e2e/install" qemu >&2
  command -v "qemu-$processor-static"
}

# E2E_BINARY is the image's build. E2E_FULL_BINARY is a debug build with everything, for the commands that only read.
build_binaries() {
  say "building hookwright (${E2E_PROFILE:-release}) and the stand-in servers"
  declare -gx E2E_BINARY=$E2E_BUILD/image/hookwright E2E_FULL_BINARY=$E2E_BUILD/workstation/hookwright
  build_hookwright "${E2E_PROFILE:-release}" image "$E2E_BINARY"
  cargo build --locked --bin hookwright --example standin
  install -D -m 755 "$E2E_BUILD/debug/hookwright" "$E2E_FULL_BINARY"
}

# Prints the path of the named test program.
build_tests() {
  cargo test --locked --test "$1" --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\/'"$1"'-[^"]*\)".*/\1/p'
}

# The cluster has both images, and ends with the calling script.
start_cluster() {
  say "starting Kubernetes and building the image"
  trap '"$ROOT/e2e/cluster" down' EXIT
  "$ROOT/e2e/cluster" up
  "$ROOT/e2e/cluster" exec "$ROOT/e2e/lib/images" "$E2E_BINARY" "$E2E_BUILD/debug/examples/standin"
}
