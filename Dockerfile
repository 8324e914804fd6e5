# Docker's default seccomp profile denies io_uring, and the server then runs on epoll.
# docs/deployment.md says how to allow it. This file is untested.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path server --root /usr/local \
    && strip --strip-debug /usr/local/bin/ringkv-server

FROM debian:bookworm-slim
RUN groupadd --gid 999 ringkv \
    && useradd --system --uid 999 --gid ringkv --home-dir /data ringkv \
    && install -d -o ringkv -g ringkv /data
COPY --from=build /usr/local/bin/ringkv-server /usr/local/bin/
USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["ringkv-server"]
