# Both images, from the repository's root:
#
#   docker build -f deployments/Dockerfile -t lakemill:local .
#   docker build -f deployments/Dockerfile -t lakemill:minimal --build-arg BASE_IMAGE=minimal .
#
# `make image` builds the second with no daemon and no base image.
ARG GO_IMAGE=golang:1.26.8-alpine3.23
# Alpine has a shell, for exec: hooks that are scripts.
ARG BASE_IMAGE=alpine:3.23

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN GOARCH=$TARGETARCH sh scripts/image-files /out

# All that the binary needs of a base image: the certificate authorities, and /tmp.
FROM scratch AS minimal
COPY --from=build /out/base/ /
ENV PATH=/usr/local/bin

FROM $BASE_IMAGE
COPY --from=build /out/lakemill /usr/local/bin/lakemill
COPY --from=build --chown=65532:65532 /out/scratch /scratch
ENV LAKEMILL_DATA=/scratch LAKEMILL_HTTP_HOST=0.0.0.0 LAKEMILL_HTTP_PORT=8181
USER 65532:65532
EXPOSE 8181
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["lakemill", "healthcheck"]
ENTRYPOINT ["lakemill"]
CMD ["--help"]
