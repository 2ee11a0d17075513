package debezium

import (
	"bytes"
	"cmp"
	"math/big"
	"regexp"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// These are the texts that stand for numbers.
var (
	// plainDecimal is a numeric with no fixed scale, any under decimal.handling.mode=string, or Oracle's source.scn.
	plainDecimal = regexp.MustCompile(`^-?\d{1,1000}(\.\d{1,1000})?$`)
	// binlogFile is MySQL's source.file. Its number gets a seventh digit after 999999.
	binlogFile = regexp.MustCompile(`^(.+)\.(\d{6,})$`)
	// sequence is PostgreSQL's source.sequence: the LSN of the last commit, and that of the change.
	sequence = regexp.MustCompile(`^\[(?:null|"(\d+)"), ?(?:null|"(\d+)")\]$`)
)

// CompareText orders two values of an ordering column that is stored as text. If both are numbers, times or places in
// a database's log, it compares them as that. Any other text goes byte by byte, which is right for SQL Server's LSNs.
func CompareText(a, b []byte) int {
	if bytes.Equal(a, b) {
		return 0
	}
	for _, compare := range [...]func(a, b []byte) (int, bool){compareTimes, compareDecimals, compareSequences, compareFiles} {
		if order, ok := compare(a, b); ok {
			return order
		}
	}
	return bytes.Compare(a, b)
}

func compareTimes(a, b []byte) (int, bool) {
	timeA, kindA := parseTime(a)
	timeB, kindB := parseTime(b)
	return cmp.Compare(timeA, timeB), kindA == kindB && kindA != schema.String
}

// parseTime is scalar.ParseTimestamp that also takes a time of day with a zone.
func parseTime(text []byte) (int64, schema.Kind) {
	if clock, _ := scalar.ParseClock(text); clock >= 0 {
		text = append([]byte("1970-01-01T"), text...)
	}
	return scalar.ParseTimestamp(text)
}

func compareDecimals(a, b []byte) (int, bool) {
	if !plainDecimal.Match(a) || !plainDecimal.Match(b) {
		return 0, false
	}
	numberA, okA := new(big.Rat).SetString(string(a))
	numberB, okB := new(big.Rat).SetString(string(b))
	if !okA || !okB {
		return 0, false
	}
	return numberA.Cmp(numberB), true
}

func compareSequences(a, b []byte) (int, bool) {
	partsA := sequence.FindSubmatch(a)
	partsB := sequence.FindSubmatch(b)
	if partsA == nil || partsB == nil {
		return 0, false
	}
	return cmp.Or(compareDigits(partsA[1], partsB[1]), compareDigits(partsA[2], partsB[2])), true
}

func compareFiles(a, b []byte) (int, bool) {
	partsA := binlogFile.FindSubmatch(a)
	partsB := binlogFile.FindSubmatch(b)
	if partsA == nil || partsB == nil {
		return 0, false
	}
	return cmp.Or(bytes.Compare(partsA[1], partsB[1]), compareDigits(partsA[2], partsB[2])), true
}

// compareDigits compares two whole numbers of any length.
func compareDigits(a, b []byte) int {
	a = bytes.TrimLeft(a, "0")
	b = bytes.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), bytes.Compare(a, b))
}
