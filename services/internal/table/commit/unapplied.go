package commit

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// checkNoEqualityDeleteIsLost is for an engine that does not apply equality deletes. If it copies the rows of a file
// that such deletes reach, the copy has the deleted rows, and is too new for the deletes to reach it.
func (c *engineChange) checkNoEqualityDeleteIsLost(ctx context.Context, before *catalog.Table) error {
	if len(c.Remove) == 0 || !slices.ContainsFunc(c.Add, catalog.File.IsData) {
		return nil
	}
	live, err := before.LiveFiles(ctx, before.Current())
	if err != nil {
		return err
	}
	var rewritten, deletes []catalog.File
	for _, file := range live {
		switch {
		case file.ContentType() == iceberg.EntryContentEqDeletes:
			deletes = append(deletes, file)
		case file.IsData() && slices.Contains(c.Remove, file.FilePath()):
			rewritten = append(rewritten, file)
		}
	}

	for _, data := range rewritten {
		if slices.ContainsFunc(deletes, func(file catalog.File) bool { return before.MayApply(file, data) }) {
			return Invalid("this engine does not apply equality deletes, so its rewrite of %s would bring deleted rows back; "+
				"use `lakemill delete`, or try again after: %s", data.FilePath(), advice.Command("optimize", before.Name))
		}
	}
	return nil
}
