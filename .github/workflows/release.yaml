# Tests every change. A tag such as v0.1.0 also publishes a signed release, which e2e/rehearsal rehearses.
name: release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {path: hookwright, persist-credentials: false}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {repository: spiffe/spire-controller-manager, ref: v0.6.6, path: v0.6.6, sparse-checkout: config/crd/bases}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {repository: spiffe/spire-controller-manager, ref: v0.3.0, path: v0.3.0, sparse-checkout: config/crd/bases}
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: prometheus-community/helm-charts
          ref: kube-prometheus-stack-88.5.3
          path: prometheus
          sparse-checkout: charts/kube-prometheus-stack/charts/crds
      - name: Lay out the reference CRDs
        run: |
          mkdir -p reference/spire-crds/{v0.6.6,v0.3.0}
          for version in v0.6.6 v0.3.0; do
            cp "$version"/config/crd/bases/spire.spiffe.io_cluster*.yaml "reference/spire-crds/$version"
          done
          cp -r prometheus/charts/kube-prometheus-stack/charts/crds/crds reference/prometheus-crds
      - name: Run every check
        run: |
          rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
          # Docker's containerd conflicts with the distribution's, which the test cluster installs.
          sudo apt-get remove --yes containerd.io
          sudo --preserve-env env "PATH=$PATH" RUSTUP_TOOLCHAIN=1.95.0 "E2E_REFERENCE=$PWD/reference" hookwright/.ci/run

  publish:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      # For keyless signing.
      id-token: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - name: Build
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          sudo --preserve-env env "PATH=$PATH" RUSTUP_TOOLCHAIN=1.95.0 .ci/release build "${GITHUB_REF_NAME#v}"
      - name: Publish
        env:
          REGISTRY_USER: ${{ github.actor }}
          REGISTRY_PASSWORD: ${{ github.token }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sudo --preserve-env env "PATH=$PATH" .ci/release publish "${GITHUB_REF_NAME#v}" "ghcr.io/$GITHUB_REPOSITORY_OWNER"
          sudo --preserve-env env "PATH=$PATH" .ci/release announce "${GITHUB_REF_NAME#v}"
