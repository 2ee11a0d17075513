package manifestfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/apache/iceberg-go"
)

// Writer encodes one manifest. It is of no use after an error.
type Writer struct {
	shape      Shape
	content    iceberg.ManifestContent
	snapshotID int64
	// out is nil while some partition field has no type. The entries are then held until Close.
	out       *container
	heldHeads []entryHead
	heldFiles []iceberg.DataFile

	// files and rows count the entries and their rows, by status.
	files map[iceberg.ManifestEntryStatus]int32
	rows  map[iceberg.ManifestEntryStatus]int64
	// leastSequence is the lowest data sequence number of a live entry that has one, or unassigned.
	leastSequence int64
	partitions    []*fieldSummary
}

// NewWriter begins a manifest that a snapshot adds.
func NewWriter(shape Shape, content iceberg.ManifestContent, snapshotID int64) (*Writer, error) {
	w := &Writer{
		shape:         shape,
		content:       content,
		snapshotID:    snapshotID,
		files:         map[iceberg.ManifestEntryStatus]int32{},
		rows:          map[iceberg.ManifestEntryStatus]int64{},
		leastSequence: unassigned,
	}
	if shape.lacksType() {
		return w, nil
	}
	return w, w.begin()
}

// begin writes the header, which fixes the types of the partition fields.
func (w *Writer) begin() error {
	shape := w.shape
	records, err := shape.entryLayout()
	if err != nil {
		return err
	}
	specFields := make([]iceberg.PartitionField, shape.Spec.NumFields())
	for i := range specFields {
		specFields[i] = shape.Spec.Field(i)
	}
	specJSON, err := json.Marshal(specFields)
	if err != nil {
		return err
	}

	w.out = newContainer(records, map[string]string{
		"schema":            string(shape.SchemaJSON),
		"schema-id":         strconv.Itoa(shape.Schema.ID),
		"partition-spec":    string(specJSON),
		"partition-spec-id": strconv.Itoa(shape.Spec.ID()),
		"content":           w.content.String(),
	})
	for _, field := range shape.partitionType().FieldList {
		w.partitions = append(w.partitions, &fieldSummary{field: field})
	}
	return nil
}

// writeHeld begins a manifest whose types had to wait for its entries, and writes those.
func (w *Writer) writeHeld() error {
	w.shape = w.shape.typedBy(w.heldFiles)
	if err := w.begin(); err != nil {
		return err
	}
	for i, head := range w.heldHeads {
		if err := w.write(head, w.heldFiles[i]); err != nil {
			return err
		}
	}
	return nil
}

// entryHead is the fields of an entry that come before its file.
type entryHead struct {
	status                             iceberg.ManifestEntryStatus
	snapshotID, sequence, fileSequence *int64
}

func sequenceOf(entry iceberg.ManifestEntry) *int64 {
	if entry.SequenceNum() == unassigned {
		return nil
	}
	return new(entry.SequenceNum())
}

// Add writes an entry as added by the snapshot. One with no sequence number inherits that of the commit.
func (w *Writer) Add(entry iceberg.ManifestEntry) error {
	return w.write(entryHead{iceberg.EntryStatusADDED, &w.snapshotID, sequenceOf(entry), nil}, entry.DataFile())
}

// Existing carries an entry over from an earlier manifest.
func (w *Writer) Existing(entry iceberg.ManifestEntry) error {
	head := entryHead{iceberg.EntryStatusEXISTING, new(entry.SnapshotID()), sequenceOf(entry), entry.FileSequenceNum()}
	return w.write(head, entry.DataFile())
}

// Delete writes an entry of an earlier manifest as removed by the snapshot.
func (w *Writer) Delete(entry iceberg.ManifestEntry) error {
	return w.write(entryHead{iceberg.EntryStatusDELETED, &w.snapshotID, sequenceOf(entry), entry.FileSequenceNum()}, entry.DataFile())
}

func (w *Writer) write(head entryHead, file iceberg.DataFile) error {
	if !belongs(file, w.content) {
		return fmt.Errorf("%s does not belong in a manifest of %s", file.FilePath(), w.content)
	}
	if head.sequence == nil && head.status != iceberg.EntryStatusADDED {
		return fmt.Errorf("%s is of an earlier snapshot, and has no sequence number", file.FilePath())
	}
	if w.out == nil {
		w.heldHeads = append(w.heldHeads, head)
		w.heldFiles = append(w.heldFiles, file)
		return nil
	}
	encodedFile, err := w.encodeFile(file)
	if err != nil {
		return err
	}
	w.out.block = head.appendTo(w.out.block)
	w.out.block = append(w.out.block, encodedFile...)
	w.out.endRecord()

	w.files[head.status]++
	w.rows[head.status] += file.Count()
	if head.sequence != nil && head.status != iceberg.EntryStatusDELETED {
		if w.leastSequence == unassigned || *head.sequence < w.leastSequence {
			w.leastSequence = *head.sequence
		}
	}
	values := file.Partition()
	for _, summary := range w.partitions {
		if err := summary.add(values[summary.field.ID]); err != nil {
			return fmt.Errorf("the partition of %s: %w", file.FilePath(), err)
		}
	}
	return nil
}

// belongs reports whether a manifest of some content may list a file.
func belongs(file iceberg.DataFile, content iceberg.ManifestContent) bool {
	switch file.ContentType() {
	case iceberg.EntryContentData:
		return content == iceberg.ManifestContentData
	case iceberg.EntryContentPosDeletes, iceberg.EntryContentEqDeletes:
		return content == iceberg.ManifestContentDeletes
	}
	return false
}

// encodeFile returns the field data_file of an entry. iceberg-go encodes a file only as a whole entry with a blank head.
func (w *Writer) encodeFile(file iceberg.DataFile) ([]byte, error) {
	marshaler, ok := file.(iceberg.AvroEntryMarshaler)
	if !ok {
		return nil, fmt.Errorf("%s is described by a %T, which cannot be encoded", file.FilePath(), file)
	}
	entry, err := marshaler.MarshalAvroEntry(w.shape.Spec, w.shape.Schema, formatVersion)
	if err != nil {
		return nil, err
	}
	encoded, found := bytes.CutPrefix(entry, entryHead{status: iceberg.EntryStatusADDED}.appendTo(nil))
	if !found {
		return nil, fmt.Errorf("iceberg-go has encoded %s in an unknown way", file.FilePath())
	}
	return encoded, nil
}

func (h entryHead) appendTo(record []byte) []byte {
	// An optional field is a union of null and a long, and begins with the number of its branch.
	const nullBranch, longBranch = 0, 1
	record = binary.AppendVarint(record, int64(h.status))
	for _, optional := range []*int64{h.snapshotID, h.sequence, h.fileSequence} {
		if optional == nil {
			record = binary.AppendVarint(record, nullBranch)
			continue
		}
		record = binary.AppendVarint(record, longBranch)
		record = binary.AppendVarint(record, *optional)
	}
	return record
}

// Close returns the manifest's line for EncodeList, and the bytes to store at url.
func (w *Writer) Close(url string) (iceberg.ManifestFile, []byte, error) {
	if w.out == nil {
		if err := w.writeHeld(); err != nil {
			return nil, nil, err
		}
	}
	if len(w.files) == 0 {
		return nil, nil, iceberg.ErrEmptyManifest
	}
	summaries := make([]iceberg.FieldSummary, len(w.partitions))
	for i, partition := range w.partitions {
		summary, err := partition.result()
		if err != nil {
			return nil, nil, err
		}
		summaries[i] = summary
	}
	data := w.out.close()

	const added, existing, deleted = iceberg.EntryStatusADDED, iceberg.EntryStatusEXISTING, iceberg.EntryStatusDELETED
	line := iceberg.NewManifestFile(formatVersion, url, int64(len(data)), int32(w.shape.Spec.ID()), w.snapshotID)
	line.SequenceNum(unassigned, w.leastSequence).Content(w.content).Partitions(summaries)
	line.AddedFiles(w.files[added]).ExistingFiles(w.files[existing]).DeletedFiles(w.files[deleted])
	line.AddedRows(w.rows[added]).ExistingRows(w.rows[existing]).DeletedRows(w.rows[deleted])
	return line.Build(), data, nil
}
