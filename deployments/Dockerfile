# Build from the repository's root: docker build -f deployments/Dockerfile -t lakemill:local .
ARG GO_IMAGE=golang:1.26.8-alpine3.23
# Alpine has the certificate authorities, wget for health checks, and a shell for exec: hooks.
ARG BASE_IMAGE=alpine:3.23

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/lakemill ./services/lakemill && mkdir /out/scratch

FROM $BASE_IMAGE
COPY --from=build /out/lakemill /usr/local/bin/lakemill
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /usr/share/zoneinfo.zip
COPY --from=build --chown=65532:65532 /out/scratch /scratch
ENV LAKEMILL_DATA=/scratch LAKEMILL_HTTP_HOST=0.0.0.0 LAKEMILL_HTTP_PORT=8181 ZONEINFO=/usr/share/zoneinfo.zip
USER 65532:65532
EXPOSE 8181
ENTRYPOINT ["lakemill"]
CMD ["--help"]
