# Tests every change. A tag such as v0.1.0 also publishes the image and the chart.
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
      - uses: actions/checkout@v4
        with: {path: hookwright, persist-credentials: false}
      - uses: actions/checkout@v4
        with: {repository: spiffe/spire-controller-manager, ref: v0.6.6, path: v0.6.6, sparse-checkout: config/crd/bases}
      - uses: actions/checkout@v4
        with: {repository: spiffe/spire-controller-manager, ref: v0.3.0, path: v0.3.0, sparse-checkout: config/crd/bases}
      - uses: actions/checkout@v4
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
    # The arm64 half is compiled under emulation.
    timeout-minutes: 180
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Check that the tag is the version of the crate and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qx "version = \"$version\"" Cargo.toml
          grep -qx "version: $version" chart-snippets/hookwright/Chart.yaml
          grep -qx "appVersion: $version" chart-snippets/hookwright/Chart.yaml
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - id: metadata
        uses: docker/metadata-action@v5
        with:
          images: ghcr.io/${{ github.repository }}
          tags: type=semver,pattern={{version}}
      - id: image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          sbom: true
          provenance: mode=max
          tags: ${{ steps.metadata.outputs.tags }}
          # Not the action's own labels, whose licence is that of the repository alone.
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ steps.metadata.outputs.version }}
      - name: Publish the chart, pinned to that image
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: |
          export REPOSITORY=${GITHUB_REPOSITORY,,}
          export IMAGE=ghcr.io/$REPOSITORY:${GITHUB_REF_NAME#v}@$DIGEST
          yq -i '.image.registry = "ghcr.io" | .image.repository = strenv(REPOSITORY)' chart-snippets/hookwright/values.yaml
          yq -i '.annotations["hookwright/image"] = strenv(IMAGE)' chart-snippets/hookwright/Chart.yaml
          helm package chart-snippets/hookwright
          helm push hookwright-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
