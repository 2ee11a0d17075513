// Package remote lets a client read the catalog and the warehouse with only the bus. Every service lends out the
// reading half of its own.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

const warehouseSubject = "lakemill.request.warehouse"

type warehouseRequest struct {
	Op     string `json:"op"`
	Key    string `json:"key"`
	Offset int64  `json:"offset,omitempty"`
	Length int    `json:"length,omitempty"`
	// Digest asks "load" for the table's digest in place of the table. A service that does not know it sends the table.
	Digest bool `json:"digest,omitempty"`
}

// warehouseReply is followed by a line break and the bytes that were read.
type warehouseReply struct {
	Missing bool           `json:"missing,omitempty"`
	Short   bool           `json:"short,omitempty"`
	Objects []store.Object `json:"objects,omitempty"`
	Names   []string       `json:"names,omitempty"`
	Tables  []events.Table `json:"tables,omitempty"`
	Table   *catalog.Table `json:"table,omitempty"`
	Digest  *digest.Digest `json:"digest,omitempty"`
}

// largestRead is the most bytes that one "read" returns.
const largestRead = 4 << 20

// Serve answers the requests of Warehouse. It keeps back the settings, which may hold secrets.
func Serve(e *bus.Endpoints, tables catalog.Reader) error {
	handle := func(ctx context.Context, _ string, body []byte) ([]byte, error) {
		var request warehouseRequest
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		if isInSettings(request.Key) {
			return nil, fault.Permanentf("use `lakemill config explain`", "the stored settings are not served")
		}
		reply, data, err := answerWarehouse(ctx, tables, request)
		reply.Missing = errors.Is(err, store.ErrNotFound)
		reply.Short = errors.Is(err, store.ErrTooShort)
		if err != nil && !reply.Missing && !reply.Short {
			return nil, err
		}
		head, err := json.Marshal(reply)
		return append(append(head, '\n'), data...), err
	}
	return e.Handle(bus.Endpoint{Name: "warehouse", Subject: warehouseSubject}, handle)
}

// isInSettings ignores case and doubled slashes, as some file systems do.
func isInSettings(key string) bool {
	parts := strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return r == '/' })
	return len(parts) > 1 && parts[0] == "_lakemill" && parts[1] == "settings"
}

func answerWarehouse(ctx context.Context, tables catalog.Reader, request warehouseRequest) (reply warehouseReply, data []byte, err error) {
	var object store.Object
	files := tables.Files()
	switch request.Op {
	case "tables":
		reply.Tables, err = tables.Tables(ctx)
	case "load":
		var name events.Table
		name, err = events.ParseTable(request.Key)
		if err == nil && request.Digest {
			reply.Digest, err = digest.Read(ctx, tables, name)
		} else if err == nil {
			reply.Table, err = tables.Load(ctx, name, nil)
		}
	case "url":
		reply.Names = []string{files.URL("")}
	case "list":
		reply.Objects, err = files.List(ctx, request.Key)
	case "folders":
		reply.Names, err = files.Folders(ctx, request.Key)
	case "stat":
		object, err = files.Stat(ctx, request.Key)
		reply.Objects = []store.Object{object}
	case "get":
		data, object, err = files.Get(ctx, request.Key)
		reply.Objects = []store.Object{object}
	case "read":
		data = make([]byte, min(max(request.Length, 1), largestRead))
		err = files.ReadAt(ctx, request.Key, data, request.Offset)
	default:
		err = fmt.Errorf("%q is not an operation", request.Op)
	}
	return reply, data, err
}
