# Prometheus alert rules. docs/operations.md says what to do for each.
groups:
  - name: lakemill
    rules:
      - alert: LakemillHalted
        expr: max(lakemill_job_halted) == 1
        labels: {severity: critical}
        annotations: {summary: "The job is halted. `lakemill status` says why."}
      - alert: LakemillWriterMissing
        expr: absent(lakemill_buffered_bytes)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No table-writer is being scraped.}
      - alert: LakemillTableFailed
        expr: max by (table) (lakemill_table_state{origin="writer"}) == 2
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.table }} has failed, and its events wait on the stream."}
      - alert: LakemillTableStalled
        expr: max by (table) (lakemill_table_state{origin="writer"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.table }} makes no commit, and its events wait on the stream."}
      - alert: LakemillTableBehind
        expr: max by (table) (lakemill_freshness_seconds) > 300 unless max by (table) (lakemill_table_state{origin="writer"}) == 3
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Events have waited {{ $value | humanizeDuration }} for a commit to {{ $labels.table }}."}
      - alert: LakemillTablePaused
        expr: max by (table) (lakemill_table_state{origin="writer"}) == 3
        for: 6h
        labels: {severity: info}
        annotations: {summary: "{{ $labels.table }} is still paused, and its events wait on the stream."}
      - alert: LakemillUpkeepOrHookFailing
        expr: max by (table, origin) (lakemill_table_state{origin!="writer"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.origin }} of {{ $labels.table }} keeps failing."}
      - alert: LakemillRejecting
        expr: sum by (table) (rate(lakemill_rejected_total[10m])) > 0.01 * sum by (table) (rate(lakemill_rows_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.table }} rejects more than one event in a hundred."}
      - alert: LakemillRescuing
        expr: sum by (table) (rate(lakemill_rescued_total[10m])) > 0.01 * sum by (table) (rate(lakemill_rows_total[10m]))
        for: 30m
        labels: {severity: info}
        annotations: {summary: "Values of {{ $labels.table }} keep going to _rescued."}
      - alert: LakemillAvroBacklog
        expr: max by (table) (lakemill_avro_files) > 500
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.table }} has {{ $value }} Avro files that are not Parquet yet."}
      - alert: LakemillCommitsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(lakemill_commit_seconds_bucket[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations: {summary: One commit in a hundred takes more than 10 s.}
      # The first half remembers a slot for a day, so that this also fires when no replica is left to scrape.
      - alert: LakemillPostgresDown
        expr: max by (slot) (max_over_time(lakemill_postgres_up[1d])) unless max by (slot) (lakemill_postgres_up) == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Nothing reads the slot {{ $labels.slot }}. Its mirrors stand still, and PostgreSQL keeps its log."}
      # Set this well below the free space on PostgreSQL's disk, and below its max_slot_wal_keep_size.
      - alert: LakemillPostgresLogHeld
        expr: max by (slot) (lakemill_postgres_held_bytes) > 4 * 1024^3
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "PostgreSQL keeps {{ $value | humanize1024 }}B of its log for the slot {{ $labels.slot }}."}
