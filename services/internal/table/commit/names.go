package commit

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
)

// markerFolder is where the markers of a table's writes lie.
func markerFolder(table events.Table) string { return "_lakemill/writes/" + catalog.Folder(table) }

// RejectFolder is where a table's reject files lie.
func RejectFolder(table events.Table) string { return "_lakemill/rejects/" + catalog.Folder(table) }

// AllParcels is the folder of every ParcelFolder.
const AllParcels = "_lakemill/routed/"

// ParcelFolder is where the events lie that a table has routed to others, until they have landed there.
func ParcelFolder(table events.Table) string { return AllParcels + catalog.Folder(table) }

// Name starts the name of each file of the write. parseWrite reads it back.
func (w *Write) Name() string { return fmt.Sprintf("%s-%d-%d-", w.Owner, w.Epoch, w.ID) }

func (w *Write) markerKey() string { return markerFolder(w.table) + w.Name() + "marker.json" }

func (w *Write) metadataKey(part string) string {
	return catalog.Folder(w.table) + "metadata/" + w.Name() + w.planName() + part + ".avro"
}

// DataKey names the write's next data file.
func (w *Write) DataKey(format datafile.Format) string {
	return fmt.Sprintf("%sdata/%s%d.%s", catalog.Folder(w.table), w.Name(), w.dataFiles.Add(1), format)
}

// RejectKey names the write's reject file.
func (w *Write) RejectKey() string { return RejectFolder(w.table) + w.Name() + "rejects.json" }

// WriteOf gives the name of the write that a file belongs to, and "" for a file of another kind.
func WriteOf(key string) string {
	if w, ok := parseWrite(key); ok {
		return w.Name()
	}
	return ""
}

// SnapshotOf gives the id of the snapshot that a write's file is for.
func SnapshotOf(key string) int64 {
	w, _ := parseWrite(key)
	if w == nil {
		return 0
	}
	return w.ID
}

// parseWrite reads the owner, the epoch and the id in a file's name. It reports false for a file of no write.
func parseWrite(key string) (*Write, bool) {
	parts := strings.SplitN(path.Base(key), "-", 4)
	hasOwner := parts[0] == OwnerMaintenance || strings.HasPrefix(parts[0], "writer")
	if len(parts) != 4 || !hasOwner {
		return nil, false
	}
	epoch, epochErr := strconv.ParseInt(parts[1], 10, 64)
	id, idErr := strconv.ParseInt(parts[2], 10, 64)
	return &Write{Owner: parts[0], Epoch: epoch, ID: id}, epochErr == nil && idErr == nil
}

// TombstoneFolder is where a table's tombstones lie, which record its deleted keys.
func TombstoneFolder(table events.Table, tableID string) string {
	return tombstoneFolders(table) + tableID + "/"
}

// tombstoneFolders has the TombstoneFolder of each table that has had a name.
func tombstoneFolders(table events.Table) string { return "_lakemill/deleted/" + catalog.Folder(table) }

// TombstoneKey names the write's tombstone file.
func (w *Write) TombstoneKey(suffix string) string {
	return TombstoneFolder(w.table, w.uuid) + w.Name() + suffix
}
