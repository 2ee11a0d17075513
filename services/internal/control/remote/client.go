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
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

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
	err = json.Unmarshal(head, &reply)
	switch {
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

// Digest implements digest.Source.
func (w *remoteWarehouse) Digest(ctx context.Context, name events.Table) (*digest.Digest, error) {
	reply, _, err := w.ask(ctx, warehouseRequest{Op: "load", Key: string(name), Digest: true})
	return reply.Digest, err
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
		n := copy(p, data)
		p = p[n:]
		offset += int64(n)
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
