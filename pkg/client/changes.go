package client

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// ErrGone is in the chain of the error for changes that can no longer be told, as after an erasure. Discard the copy of
// the table, and load it again with Gateway.Load.
var ErrGone = errors.New("the changes are gone")

// Gateway reads tables and their changes from lakemill's HTTP port. It needs neither NATS nor the store's keys, and is
// safe for use by many goroutines. For a table that does not exist, an error has ErrNoTable in its chain.
type Gateway struct {
	// URL is the gateway's address, such as http://127.0.0.1:8181.
	URL string
	// Token is the value of --http-read-token or --http-token, or "".
	Token string
	// HTTPClient is http.DefaultClient if it is nil.
	HTTPClient *http.Client
}

// Load gives each row that a table has now as an insert. ChangesAfter goes on from its SnapshotID.
func (g Gateway) Load(ctx context.Context, table string) (*Changes, error) {
	return g.openChanges(ctx, table, nil)
}

// ChangesAfter gives all that a copy with the rows of a snapshot lacks. With the id "0" it starts at the table's first commit.
func (g Gateway) ChangesAfter(ctx context.Context, table, snapshotID string) (*Changes, error) {
	return g.openChanges(ctx, table, url.Values{"after": {snapshotID}})
}

// ChangesOf gives the changes of the commit with a snapshot id.
func (g Gateway) ChangesOf(ctx context.Context, table, snapshotID string) (*Changes, error) {
	return g.openChanges(ctx, table, url.Values{"snapshot": {snapshotID}})
}

// Changes is one answer of the gateway, which is read as it comes. It needs Close, and only one goroutine may use it.
type Changes struct {
	// SnapshotID is the snapshot whose rows a copy has once Next has returned io.EOF.
	SnapshotID string
	// RecordKey names the columns that tell the rows of a keyed table apart, and is nil for any other table.
	RecordKey []string

	body  io.ReadCloser
	lines *bufio.Reader
	// whole is set if the answer may end here.
	whole bool
	// err is what Next has returned, and returns from then on.
	err error
}

func (g Gateway) openChanges(ctx context.Context, table string, query url.Values) (*Changes, error) {
	name, err := events.ParseTable(table)
	if err != nil {
		return nil, err
	}
	address := strings.TrimRight(g.URL, "/") + "/changes/" + url.PathEscape(string(name))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = query.Encode()
	if g.Token != "" {
		request.Header.Set("Authorization", "Bearer "+g.Token)
	}
	answer, err := cmp.Or(g.HTTPClient, http.DefaultClient).Do(request)
	if err != nil {
		return nil, err
	}
	changes, err := changesIn(answer)
	if err != nil {
		_ = answer.Body.Close() // it has been read as far as it matters
		return nil, err
	}
	return changes, nil
}

func changesIn(answer *http.Response) (*Changes, error) {
	const longestError = 64 << 10
	if answer.StatusCode != http.StatusOK {
		var refusal changeLine
		err := json.NewDecoder(io.LimitReader(answer.Body, longestError)).Decode(&refusal)
		if err != nil || refusal.Error == nil {
			return nil, fmt.Errorf("%s answers %s", answer.Request.URL.Redacted(), answer.Status)
		}
		return nil, refusal.Error
	}

	changes := &Changes{
		SnapshotID: answer.Header.Get(events.SnapshotIDHeader),
		body:       answer.Body,
		lines:      bufio.NewReader(answer.Body),
		whole:      answer.ContentLength == 0,
	}
	if changes.SnapshotID == "" {
		return nil, fmt.Errorf("%s answers with no %s, so it is not lakemill's gateway", answer.Request.URL.Redacted(), events.SnapshotIDHeader)
	}
	if key := answer.Header.Get(events.RecordKeyHeader); key != "" {
		if err := json.Unmarshal([]byte(key), &changes.RecordKey); err != nil {
			return nil, fmt.Errorf("cannot read the header %s: %w", events.RecordKeyHeader, err)
		}
	}
	return changes, nil
}

// Next returns the next change, or io.EOF once the answer has ended and was whole. After any other error, the changes
// through the last one with a SnapshotID stand, and ChangesAfter can go on from that.
func (c *Changes) Next() (events.Change, error) {
	if c.err != nil {
		return events.Change{}, c.err
	}
	change, err := c.read()
	c.err = err
	return change, err
}

func (c *Changes) read() (events.Change, error) {
	text, err := c.lines.ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		if len(text) == 0 && c.whole {
			return events.Change{}, io.EOF
		}
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return events.Change{}, fmt.Errorf("the changes were cut off: %w", err)
	}

	var line changeLine
	if err := json.Unmarshal(text, &line); err != nil {
		return events.Change{}, fmt.Errorf("cannot read a change: %w", err)
	}
	if line.Error != nil {
		return events.Change{}, line.Error
	}
	c.whole = line.SnapshotID == c.SnapshotID
	return line.Change, nil
}

// Close ends the request.
func (c *Changes) Close() { _ = c.body.Close() }

// changeLine is a line of an answer: a change, or the error that ends it.
type changeLine struct {
	events.Change
	Error *gatewayError `json:"error"`
}

// gatewayError is an error as the gateway words it.
type gatewayError struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func (e *gatewayError) Error() string { return e.Message }

func (e *gatewayError) Is(target error) bool {
	return target == ErrGone && e.Code == http.StatusGone || target == ErrNoTable && e.Type == "NoSuchTableException"
}
