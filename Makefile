# Outside programs for test-interop, lint and the benchmarks are installed here.
TOOLS ?= $(HOME)/.cache/lakemill-tools
# RACE=1 runs the tests, and the binary that they start, under the race detector. It needs a C compiler.
RACE_FLAG = $(if $(RACE),-race)

.PHONY: build dist image run test test-interop lint bench bench-commits bench-cost bench-keyed bench-delete bench-postgres soak soak-model soak-chaos docs

build:
	CGO_ENABLED=0 go build -trimpath -o bin/lakemill ./services/lakemill

# PLATFORMS can name fewer, as in PLATFORMS=linux/amd64.
dist:
	scripts/dist $(or $(PLATFORMS),linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)

# The minimal image, with no daemon. It needs buildah.
image:
	scripts/image

run: build
	bin/lakemill up --demo --stay-up

test:
	go test $(RACE_FLAG) -timeout 45m ./...

test-interop:
	scripts/install-tools $(TOOLS) minio nats nats-old natscli natsjs pyiceberg clickhouse trino seaweedfs prometheus chromium postgres \
		compose kustomize buildah kubernetes keda
	LAKEMILL_TOOLS=$(TOOLS) go test -tags interop -count=1 -timeout 45m -run 'Interop|PeakMemory' ./...

lint:
	scripts/install-tools $(TOOLS) lint typescript
	@test -z "$$(gofmt -l .)" || { echo "gofmt would change:"; gofmt -l .; exit 1; }
	go vet -tags interop ./...
	$(TOOLS)/bin/golangci-lint run
	$(TOOLS)/typescript/node_modules/.bin/tsc --noEmit --allowJs --checkJs --strict --target esnext --module esnext --moduleResolution bundler services/gateway/page/*.js

# FILE and SPARSE name JSON Lines, also gzipped; EVENTS, TABLES, ROUNDS and MEMORY change the sizes.
# ONLY names some of the benchmarks, BASELINE the binary of another build, and PROFILES a folder for CPU profiles.
DATA = $(or $(LAKEMILL_SAMPLES),../shared/data)
FILE ?= $(wildcard $(DATA)/dns.jsonl.gz)
SPARSE ?= $(wildcard $(DATA)/github-events.jsonl.gz)
BENCH = LAKEMILL_TOOLS=$(TOOLS) FILE=$(abspath $(FILE)) SPARSE=$(abspath $(SPARSE)) PROFILES=$(abspath $(PROFILES)) \
	go test -tags interop -p 1 ./e2e ./services/table-writer/pipeline -v -run '^$$' -benchtime 1x -timeout 60m -bench

bench:
	scripts/install-tools $(TOOLS) nats $(if $(shell command -v micromamba),minio bento duckdb)
	$(BENCH) '$(or $(ONLY),Backlog|Baseline|Counting|Packed|Spread|Shaping|Routing|Latency|Cores)'

bench-commits:
	scripts/install-tools $(TOOLS) nats minio clickhouse
	$(BENCH) 'Convert|Amplification|TableAge|Hooks|Partitions|CommitCost'

# BASELINE names the binary of another build, which is then measured first. MINUTES is how long the rest lasts.
bench-cost:
	scripts/install-tools $(TOOLS) nats minio
	$(BENCH) '$(or $(ONLY),Rest$$|Trips|Requests|Restart|CommitCost)'

bench-keyed:
	scripts/install-tools $(TOOLS) nats minio pyiceberg
	$(BENCH) '$(or $(ONLY),Upserts|Trickle|ScanUnderUpdates)'

# EVENTS is the number of rows in the larger table.
bench-delete:
	scripts/install-tools $(TOOLS) nats
	$(BENCH) 'Delete$$'

# EVENTS is the number of rows or changes in each, and POSTGRES_BIN the folder of another PostgreSQL's programs.
bench-postgres:
	scripts/install-tools $(TOOLS) nats postgres
	$(BENCH) 'Postgres$(if $(ONLY),($(ONLY)))'

# SOAK is how long each of the two goes on, and SEED is its first seed. docs/testing.md describes them.
soak: soak-model soak-chaos

soak-model:
	SOAK=$(or $(SOAK),30m) go test $(RACE_FLAG) ./e2e -v -count=1 -timeout 0 -run TheProductEqualsItsModel

soak-chaos:
	scripts/install-tools $(TOOLS) minio nats pyiceberg
	LAKEMILL_TOOLS=$(TOOLS) SOAK=$(or $(SOAK),30m) go test -tags interop ./e2e -v -count=1 -timeout 0 -run InteropChaos

docs:
	UPDATE_DOCS=1 go test ./services/internal/control/settings ./services/lakemill -run ReferencePage
