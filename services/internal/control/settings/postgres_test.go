package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

const mirrorsOrders = "table.a.b.lakemill.source.postgres.table=shop.public.orders table.a.b.lakemill.source.postgres.key=id,line "

func TestNoSettingForAllTablesStopsAMirrorOfPostgres(t *testing.T) {
	for _, shared := range []string{
		"",
		"lakemill.source.stream=S lakemill.source.route=s.{t}->a.{t}",
		"hoodie.datasource.write.recordkey.field=uuid hoodie.datasource.write.precombine.field=at",
		"hoodie.table.recordkey.fields=uuid hoodie.table.precombine.field=at",
		"hoodie.datasource.write.operation=insert hoodie.datasource.write.payload.class=com.example.Merge",
		"hoodie.table.type=COPY_ON_WRITE lakemill.write.format=avro write.format.default=avro",
		"lakemill.shards=4 hoodie.write.concurrency.mode=optimistic_concurrency_control",
		"lakemill.source.format=debezium lakemill.source.framing=confluent",
		"lakemill.dedupe-by=uuid lakemill.transform.unnest=list lakemill.transform.filter-deletes=false",
		"table.a.*.lakemill.route-by='a.c' table.a.*.lakemill.column.id=string lakemill.transform.set.id=1",
		"data-expire.enabled=true data-expire.field=at data-expire.retention-time=1d",
		"hoodie.datasource.write.partitionpath.field=region",
	} {
		r := settingstest.Resolve(t, mirrorsOrders+shared)
		require.Equal(t, "shop.public.orders", r.Postgres)
		require.Equal(t, checkpoint.Source{Shards: 1}, r.Source(), shared)
		require.Equal(t, []string{"id", "line"}, r.RecordKey, shared)
		require.True(t, r.DeletesByPosition(), shared)
		require.Equal(t, datafile.Parquet, r.TargetFormat, shared)
		require.False(t, r.KeyPerPartition || r.Debezium() || r.DataExpiry.Enabled, shared)
		require.Zero(t, r.Transforms, shared)
		require.Empty(t, r.Ordering, shared)
		require.Empty(t, r.DedupeBy, shared)
		require.Empty(t, r.Pins, shared)
		require.Empty(t, r.Notices, shared)
	}
}

func TestAMirrorOfPostgresKeepsTheUsersOtherSettings(t *testing.T) {
	r := settingstest.Resolve(t, mirrorsOrders+"lakemill.partition-by=day(at) lakemill.transform.hash=email,id "+
		"lakemill.transform.set.total=event.a+event.b lakemill.column.total=double table.a.b.hoodie.table.type=COPY_ON_WRITE")
	require.Len(t, r.PartitionBy, 1)
	require.Len(t, r.Transforms.Hash, 2)
	require.Len(t, r.Transforms.Set, 1)
	require.Contains(t, r.Pins, "total")
	require.False(t, r.MergeOnRead)
}

func TestAMirrorOfInsertsHasNoKey(t *testing.T) {
	r := settingstest.Resolve(t, "table.a.b.lakemill.source.postgres.table=shop.public.log table.a.b.lakemill.source.postgres.key= "+
		"hoodie.datasource.write.recordkey.field=id")
	require.Empty(t, r.RecordKey)
	require.Equal(t, datafile.Parquet, r.LandingFormat)
	require.False(t, r.AsyncCompaction())
}

func TestWhatAMirrorOfPostgresCannotHaveIsRefused(t *testing.T) {
	for _, setting := range []string{
		"lakemill.route-by='a.c'", "lakemill.transform.unnest=list", "lakemill.transform.filter-deletes=false", "lakemill.dedupe-by=id",
		"hoodie.datasource.write.recordkey.field=id", "hoodie.datasource.write.precombine.field=at",
		"hoodie.datasource.write.operation=insert", "lakemill.source.stream=S", "lakemill.source.kv=B", "lakemill.source.format=debezium",
		"lakemill.shards=2", "lakemill.write.format=avro", "write.format.default=avro", "lakemill.transform.set.id=1",
		"lakemill.column.price=double", "data-expire.enabled=true",
	} {
		require.ErrorContains(t, refusal(t, mirrorsOrders+"table.a.b."+setting), "mirrors shop.public.orders", setting)
	}
	require.ErrorContains(t, refusal(t, mirrorsOrders+"lakemill.transform.drop=id"), "needs id for its key")

	for _, key := range []string{"lakemill.source.postgres.table", "table.a.*.lakemill.source.postgres.key"} {
		_, _, err := settings.Normalize([]settings.Entry{{Key: key, Value: "x"}})
		require.ErrorIs(t, err, settings.ErrInvalid, key)
	}
}
