# Untested: this image has never been built. docs/installing.md says how it is meant to run.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/ \
    ./cmd/esb ./cmd/esb-store-jms ./cmd/esb-store-kafka ./cmd/esb-store-rabbitmq

FROM debian:stable-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/esb --shell /usr/sbin/nologin esb \
    && install -d -m 700 -o esb -g esb /var/lib/esb \
    && install -d /etc/esb/config
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
COPY LICENSE /usr/share/doc/esb/
ENV ESB_CONFIG=/etc/esb/config ESB_DATA=/var/lib/esb/data ESB_PLUGINS=/var/lib/esb/plugins ESB_HTTP=:8280
USER 10001:10001
WORKDIR /var/lib/esb
VOLUME /var/lib/esb
EXPOSE 8280
ENTRYPOINT ["esb"]
CMD ["start"]
