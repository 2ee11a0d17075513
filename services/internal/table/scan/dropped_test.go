package scan_test

import (
	"bytes"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// written stores a data file, or with keyIDs an equality delete file that comes after it.
func written(table *committest.Table, format datafile.Format, root *schema.Field, keyIDs []int, rows ...[]byte) catalog.File {
	t := table.T
	var data bytes.Buffer
	w, err := datafile.NewWriter(format, &data, root)
	require.NoError(t, err)
	for _, r := range rows {
		require.NoError(t, w.Write(r))
	}
	summary, err := w.Close()
	require.NoError(t, err)

	content := catalog.Content{Kind: iceberg.EntryContentData}
	if keyIDs != nil {
		content = catalog.Content{Kind: iceberg.EntryContentEqDeletes, EqualityIDs: keyIDs}
	}
	key := catalog.Folder(committest.Name) + "data/" + content.Kind.String()
	require.NoError(t, table.Store.Put(t.Context(), key, store.Bytes(data.Bytes())))
	file, err := content.NewFile(table.Store.URL(key), format, table.Spec, nil, summary)
	require.NoError(t, err)
	file.Sequence = int64(len(keyIDs))
	return file
}

func TestAnEqualityDeleteOutlivesItsColumnAndEverySchemaThatHadIt(t *testing.T) {
	table := tableOf(t, committest.Columns(), "")
	for kind, value := range map[string]func(n byte) []byte{
		"int": word, "double": word, "boolean": word, "date": word, "time": word, "timestamptz": word,
		"string": sixteenBytes, "uuid": sixteenBytes, "fixed[16]": sixteenBytes, "decimal(9,2)": sixteenBytes, "decimal(30,2)": sixteenBytes,
	} {
		before := structOf(t, `{"id":1,"name":"id","type":"long"},
			{"id":2,"name":"in","type":{"type":"struct","fields":[{"id":3,"name":"dropped","type":"`+kind+`"}]}}`)
		rowWith := func(id int, dropped byte) []byte {
			r, _ := row.Replace(nil, before, committest.Row(id), 0, before.FindID(3), value(dropped))
			return r
		}
		for dataFormat, deleteFormat := range map[datafile.Format]datafile.Format{datafile.Avro: datafile.Parquet, datafile.Parquet: datafile.Avro} {
			files := []catalog.File{
				written(table, dataFormat, before, nil, rowWith(1, 0), rowWith(1, 1), rowWith(2, 1), rowWith(3, 0)),
				written(table, deleteFormat, before, []int{1, 3}, rowWith(1, 1), rowWith(2, 1), rowWith(3, 1)),
			}
			var left []string
			require.NoError(t, scan.Files(t.Context(), table.Newest(), files, committest.Columns(), func(r []byte) error {
				left = append(left, rowtest.JSON(committest.Columns(), r))
				return nil
			}))
			require.Equal(t, []string{`{"id":1}`, `{"id":3}`}, left, "%s in %s", kind, dataFormat)
		}
	}
}

func word(n byte) []byte { return row.AppendWord(nil, uint64(n)) }

func sixteenBytes(n byte) []byte { return row.AppendBytes(nil, append(make([]byte, 15), n)) }
