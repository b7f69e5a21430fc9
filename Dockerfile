FROM docker.io/library/rust:1.95 AS builder
WORKDIR /src
COPY . .
# With an explicit target, cargo does not apply the static flag to build scripts and procedural macros.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS='-C target-feature=+crt-static' cargo build --locked --release --target "$target" \
      --package kubectl-testjobs --package testjobs-webhook \
 && install -D -t /out/usr/local/bin \
      "target/$target/release/kubectl-testjobs" "target/$target/release/testjobs-webhook"

FROM scratch
COPY --from=builder /out/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/testjobs-webhook"]
