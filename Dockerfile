# A static binary on distroless. It runs as any UID, on a read-only root, and has only what runs in a cluster.
#
#   docker build .                                     with SPIRE's CRDs compiled in
#   docker build --build-arg CRDS=my-crds .            with those in another folder of the build context
#   docker build --build-arg BINARY=prebuilt .         with dist/hookwright, built elsewhere
#
# Without BuildKit, the last of these compiles the source as well, and then does not use that.
# BUILDER and BASE take a mirror, a digest, or `scratch`.
ARG BUILDER=docker.io/library/rust:1.95-bookworm
ARG BASE=gcr.io/distroless/static-debian13:nonroot
ARG BINARY=compiled

FROM ${BUILDER} AS compiled
# A stripped binary names none of its crates, so cargo-auditable stores their list in it, where an SBOM scanner reads it.
RUN cargo install --locked cargo-auditable@0.7.7
ARG CRDS=manifests/crds
WORKDIR /src
COPY . .
# With --target named, the flags do not reach procedural macros, which cannot be static.
# A panic aborts, so unwind tables would only add to the image. Packed relocations need glibc 2.36.
# Only LLD folds identical functions, and Rust links with it only on x86-64.
RUN target="$(rustc -vV | sed -n 's/^host: //p')" \
 && case "$target" in x86_64-*) fold=,--icf=all,-O2 ;; *) fold= ;; esac \
 && HOOKWRIGHT_CRDS="$CRDS" RUSTFLAGS="-C target-feature=+crt-static -C force-unwind-tables=no" \
    cargo auditable rustc --release --locked --no-default-features --bin hookwright --target "$target" -- \
      -C "link-arg=-Wl,-z,pack-relative-relocs$fold" -C link-arg=-T.cargo/no-unwind-tables.ld \
 && install -m 755 "target/$target/release/hookwright" /hookwright \
 && /hookwright version

FROM scratch AS prebuilt
# Without BuildKit every stage is built, whether it is used or not. A pattern may match nothing, if another one matches.
COPY Cargo.tom[l] dist/hookwrigh[t] /

FROM ${BINARY} AS binary

FROM ${BASE}
# The licences are those of the crates, which deny.toml lists, and of glibc and libgcc, which are linked in statically.
LABEL org.opencontainers.image.title="hookwright" \
      org.opencontainers.image.description="One Helm hook for CRDs, certificates, webhook readiness and the resources that depend on them" \
      org.opencontainers.image.licenses="Apache-2.0 AND MIT AND ISC AND BSD-3-Clause AND Unicode-3.0 AND bzip2-1.0.6 AND LGPL-2.1-or-later AND (GPL-3.0-or-later WITH GCC-exception-3.1)"
COPY --from=binary /hookwright /hookwright
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/hookwright"]
CMD ["run"]
