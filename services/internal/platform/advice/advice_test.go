package advice

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func TestSetNamesTheTableInEachKeyAndQuotesWhatAShellWouldRead(t *testing.T) {
	assert.Equal(t, `lakemill config set table.a.b.k=x,y 'table.a.b.it'\''s=map<string,json>'`, Set("a.b", "k=x,y", "it's=map<string,json>"))
}

func TestAColumnsNameStaysOneWordInAdvice(t *testing.T) {
	assert.Equal(t, "customer.zip", Word("customer.zip"))
	assert.Equal(t, `'it'\''s $(x)'`, Word("it's $(x)"))
}

func TestANameThatBeginsWithADashIsNoFlag(t *testing.T) {
	assert.Equal(t, "lakemill optimize --full a.b", Command("optimize --full", "a.b"))
	assert.Equal(t, "lakemill resume -- '-a.b'", Command("resume", "-a.b"))
	assert.Equal(t, "lakemill retype -- a.b '-n' string", Command("retype", "a.b", "-n", "string"))
}

func TestAnErrorThatSettingsMendGetsItsCommandWhereTheTableIsKnown(t *testing.T) {
	err := fault.At("decode", fmt.Errorf("message 7: %w", Setting(errors.New("a misfit"), "keep it", "k=v")))
	assert.Equal(t, "message 7: a misfit; keep it, with k=v", fault.Describe(err))
	assert.Equal(t, "message 7: a misfit; keep it: lakemill config set table.a.b.k=v", fault.Describe(For("a.b", err)))
	assert.Equal(t, "decode", fault.Stage(For("a.b", err)))
	assert.NoError(t, For("a.b", nil))
}

func TestCommandsInFindsAHintsOwnAndNoneInTheirArguments(t *testing.T) {
	retype := Command("retype", "a.b", "x: lakemill drop a.b `lakemill drop a.c`\n", "string")
	assert.Equal(t, []string{"lakemill status", retype}, CommandsIn("see `lakemill status`, and mend it: "+retype))
	assert.Empty(t, CommandsIn("do nothing: lakemill tries again"))
}
