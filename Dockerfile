FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# glibc, libgcc and CA roots, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/app-reconciler /usr/local/bin/app-reconciler
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/app-reconciler"]
