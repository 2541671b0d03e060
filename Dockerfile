FROM rust:1.96-bookworm AS build
WORKDIR /src
COPY . .
# With the whole workspace, the dependencies have the features that the tests ran with.
RUN cargo build --locked --release --workspace --bin capwasm

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/capwasm /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["capwasm"]
