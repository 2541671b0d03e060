FROM rust:1.96-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release --package capwasm --bin capwasm

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/target/release/capwasm /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["capwasm"]
