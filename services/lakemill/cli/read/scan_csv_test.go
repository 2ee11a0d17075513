package read

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTextThatASpreadsheetWouldRunIsDefused(t *testing.T) {
	for _, formula := range []string{"=1+1", "  @SUM(A1)", "-2", "\tx", "＝1"} {
		assert.Equal(t, "'"+formula, defuse(formula))
	}
	for _, text := range []string{"", " ", "a=b", "\xff="} {
		assert.Equal(t, text, defuse(text))
	}
}
