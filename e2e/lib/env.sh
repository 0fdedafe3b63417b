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
declare -r PROMTOOL_FOLDER=$CACHE/promtool-1
declare -rx E2E_HELM3=$HELM3_ENV/bin/helm E2E_HELM4=$COMMON_ENV/bin/helm
export PATH=$KUBERNETES_ENV/bin:$COMMON_ENV/bin:$DNS_ENV/bin:$CRANE_ENV/bin:$LINT_ENV/bin:$PROMTOOL_FOLDER:$PATH:/usr/sbin:/sbin

# Nothing here may ever reach the caller's own cluster.
export KUBECONFIG=$E2E_DIR/kubeconfig KUBECACHEDIR=$E2E_DIR/kubectl-cache
unset KUBERNETES_SERVICE_HOST KUBERNETES_SERVICE_PORT "${!HELM_KUBE@}" HELM_NAMESPACE

if [ -z "${E2E_REFERENCE:-}" ] && [ -d "$ROOT/../shared/data/spire-crds" ]; then
  export E2E_REFERENCE=$ROOT/../shared/data
fi

say() { printf '\n== %s\n' "$*" >&2; }
fail() { printf '%s: %s\n' "${0##*/}" "$*" >&2; exit 1; }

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
use_static_target() {
  command -v cargo >/dev/null || fail "needs Rust 1.95 or later, with cargo on PATH"
  [ "$(uname -s)" = Linux ] || return 0
  CARGO_BUILD_TARGET=$(rustc -vV | sed -n 's/^host: //p')
  local -r triple=${CARGO_BUILD_TARGET//-/_}
  export CARGO_BUILD_TARGET "CARGO_TARGET_${triple^^}_RUSTFLAGS=-C target-feature=+crt-static -C force-unwind-tables=no"
  declare -gx E2E_BUILD=${CARGO_TARGET_DIR:-$ROOT/target}/$CARGO_BUILD_TARGET
}

build_binaries() {
  local -r profile=${E2E_PROFILE:-release}
  say "building hookwright ($profile) and the stand-in servers"
  # As in the Dockerfile, if this C library can read packed relocations.
  local -a link=()
  if printf 'glibc 2.36\n%s\n' "$(getconf GNU_LIBC_VERSION)" | sort --check=quiet --version-sort; then
    link=(-C 'link-arg=-Wl,-z,pack-relative-relocs')
  fi
  cargo rustc --locked --profile "$profile" --bin hookwright -- "${link[@]}"
  cargo build --locked --example standin
  declare -gx E2E_BINARY=$E2E_BUILD/${profile/#dev/debug}/hookwright
}

# Prints the path of the named test program.
build_tests() {
  cargo test --locked --test "$1" --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\/'"$1"'-[^"]*\)".*/\1/p'
}

# The cluster has both images, and ends with the calling script.
start_cluster() {
  say "starting Kubernetes $E2E_KUBERNETES and building the image"
  trap '"$ROOT/e2e/cluster" down' EXIT
  "$ROOT/e2e/cluster" up
  "$ROOT/e2e/cluster" exec "$ROOT/e2e/lib/images" "$E2E_BINARY" "$E2E_BUILD/debug/examples/standin"
}
