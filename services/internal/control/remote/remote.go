// Package remote lets a client read the catalog and the warehouse with only the bus. Every service lends out the
// reading half of its own.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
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
}

// warehouseReply is followed by a line break and the bytes that were read.
type warehouseReply struct {
	Missing bool           `json:"missing,omitempty"`
	Short   bool           `json:"short,omitempty"`
	Objects []store.Object `json:"objects,omitempty"`
	Names   []string       `json:"names,omitempty"`
	Tables  []events.Table `json:"tables,omitempty"`
	Table   *catalog.Table `json:"table,omitempty"`
}

const largestRead = 4 << 20

// Serve answers the requests of Warehouse. It keeps back the settings, which may hold secrets.
func Serve(e *bus.Endpoints, tables catalog.Reader) error {
	return e.Handle(bus.Endpoint{Name: "warehouse", Subject: warehouseSubject}, func(ctx context.Context, _ string, body []byte) ([]byte, error) {
		var request warehouseRequest
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, err
		}
		parts := strings.FieldsFunc(strings.ToLower(request.Key), func(r rune) bool { return r == '/' })
		if len(parts) > 1 && parts[0] == "_lakemill" && parts[1] == "settings" {
			return nil, fault.Permanentf("use `lakemill config explain`", "the stored settings are not served")
		}
		reply, data, err := answerWarehouse(ctx, tables, request)
		reply.Missing, reply.Short = errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrTooShort)
		if err != nil && !reply.Missing && !reply.Short {
			return nil, err
		}
		head, err := json.Marshal(reply)
		return append(append(head, '\n'), data...), err
	})
}

func answerWarehouse(ctx context.Context, tables catalog.Reader, request warehouseRequest) (reply warehouseReply, data []byte, err error) {
	var object store.Object
	switch files := tables.Files(); request.Op {
	case "tables":
		reply.Tables, err = tables.Tables(ctx)
	case "load":
		var name events.Table
		if name, err = events.ParseTable(request.Key); err == nil {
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

// Warehouse reads the catalog and the warehouse through any service that is running.
func Warehouse(ctx context.Context, b *bus.Bus) (catalog.Reader, error) {
	w := &remoteWarehouse{bus: b}
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "url"})
	if errors.Is(err, bus.ErrNoAnswer) {
		return nil, fault.New(fault.Retryable, err, "start it with `lakemill up`, or read the tables directly with --warehouse")
	} else if err != nil {
		return nil, err
	}
	w.url = reply.Names[0]
	return w, nil
}

type remoteWarehouse struct {
	bus *bus.Bus
	url string
}

func (w *remoteWarehouse) ask(ctx context.Context, request warehouseRequest) (reply warehouseReply, data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, err := w.bus.Request(ctx, "lakemill", warehouseSubject, request)
	if err != nil {
		return reply, nil, err
	}
	head, data, _ := bytes.Cut(body, []byte("\n"))
	switch err = json.Unmarshal(head, &reply); {
	case reply.Missing:
		err = fmt.Errorf("%w: %s", store.ErrNotFound, w.URL(request.Key))
	case reply.Short:
		err = fmt.Errorf("%s is %w", w.URL(request.Key), store.ErrTooShort)
	}
	return reply, data, err
}

func (w *remoteWarehouse) Files() store.Reader { return w }

func (w *remoteWarehouse) Tables(ctx context.Context) ([]events.Table, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "tables"})
	return reply.Tables, err
}

func (w *remoteWarehouse) Load(ctx context.Context, name events.Table, _ *catalog.Table) (*catalog.Table, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "load", Key: string(name)})
	if err != nil {
		return nil, err
	}
	return catalog.NewTable(w, reply.Table.Identity, reply.Table.Metadata), nil
}

func (w *remoteWarehouse) URL(key string) string {
	return strings.TrimSuffix(strings.TrimSuffix(w.url, "/")+"/"+key, "/")
}

func (w *remoteWarehouse) Get(ctx context.Context, key string) ([]byte, store.Object, error) {
	reply, data, err := w.ask(ctx, warehouseRequest{Op: "get", Key: key})
	if err != nil {
		return nil, store.Object{}, err
	}
	return data, reply.Objects[0], nil
}

func (w *remoteWarehouse) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	for len(p) > 0 {
		_, data, err := w.ask(ctx, warehouseRequest{Op: "read", Key: key, Offset: offset, Length: len(p)})
		if err != nil {
			return err
		}
		p, offset = p[copy(p, data):], offset+int64(len(data))
	}
	return nil
}

func (w *remoteWarehouse) Stat(ctx context.Context, key string) (store.Object, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "stat", Key: key})
	if err != nil {
		return store.Object{}, err
	}
	return reply.Objects[0], nil
}

func (w *remoteWarehouse) List(ctx context.Context, prefix string) ([]store.Object, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "list", Key: prefix})
	return reply.Objects, err
}

func (w *remoteWarehouse) Folders(ctx context.Context, folder string) ([]string, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "folders", Key: folder})
	return reply.Names, err
}
