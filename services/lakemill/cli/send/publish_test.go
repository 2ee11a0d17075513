package send

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFileThatIsTakenForTheTableGetsANote(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("orders.csv", nil, 0o600))
	assert.Contains(t, missingTableNote("orders.csv", nil), "`lakemill publish TABLE orders.csv`")
	assert.Empty(t, missingTableNote("orders.csv", []string{"orders.csv"}))
	assert.Empty(t, missingTableNote("shop.orders", nil))
}
