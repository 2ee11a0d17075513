package catalog

import (
	"bytes"
	"encoding/json"
)

// Encode returns the metadata file. It has what json.Marshal gives, with the snapshots last.
//
// The snapshots' summaries are most of the file, and are held as JSON already. json.Marshal would check each of them
// again at every commit, so they are copied in as they are.
func (m *Metadata) Encode() ([]byte, error) {
	// The outer field hides the metadata's own, and is left out.
	rest, err := json.Marshal(struct {
		*Metadata
		Snapshots []*Snapshot `json:"snapshots,omitempty"`
	}{Metadata: m})
	if err != nil {
		return nil, err
	}

	// fieldBytes is about what a snapshot takes beside its summary and its manifest list's URL.
	const fieldBytes = 200
	size := len(rest) + fieldBytes
	for _, snapshot := range m.Snapshots {
		size += fieldBytes + len(snapshot.ManifestList) + len(snapshot.RawSummary)
	}
	data := appendOpen(make([]byte, 0, size), rest)
	data = append(data, `,"snapshots":[`...)
	for i, snapshot := range m.Snapshots {
		if i > 0 {
			data = append(data, ',')
		}
		data, err = snapshot.appendJSON(data)
		if err != nil {
			return nil, err
		}
	}
	return append(data, "]}"...), nil
}

func (s *Snapshot) appendJSON(data []byte) ([]byte, error) {
	fields, err := json.Marshal(&s.SnapshotFields)
	if err != nil {
		return nil, err
	}
	data = appendOpen(data, fields)
	data = append(data, `,"summary":`...)
	if len(s.RawSummary) == 0 {
		return append(data, "null}"...), nil
	}
	data = append(data, s.RawSummary...)
	return append(data, '}'), nil
}

// appendOpen appends a JSON object without its closing brace, so that more members can follow.
func appendOpen(data, object []byte) []byte {
	return append(data, bytes.TrimSuffix(object, []byte("}"))...)
}
