package advice

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSetNamesTheTableInEachKeyAndQuotesWhatAShellWouldRead(t *testing.T) {
	assert.Equal(t, `lakemill config set table.a.b.k=x,y 'table.a.b.it'\''s=map<string,json>'`, Set("a.b", "k=x,y", "it's=map<string,json>"))
}

func TestAColumnsNameStaysOneWordInAdvice(t *testing.T) {
	assert.Equal(t, "customer.zip", Word("customer.zip"))
	assert.Equal(t, `'it'\''s $(x)'`, Word("it's $(x)"))
}
