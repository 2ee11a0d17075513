package access

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNoPasswordOfTheBusIsShown(t *testing.T) {
	a := &Flags{NATS: "nats://ann:secret@one:4222,token@two"}
	assert.Equal(t, "nats://one:4222,two", a.NATSURL())
	err := a.explainNoConnection(errors.New(`parse "nats://ann:secret@one:port"`))
	assert.NotContains(t, err.Error(), "secret")
}

func TestAWarehouseAloneLeavesTheDefaultBusAlone(t *testing.T) {
	assert.True(t, (&Flags{}).MayUseBus())
	assert.True(t, (&Flags{NATS: DefaultNATS, Warehouse: "here"}).MayUseBus())
	assert.False(t, (&Flags{Warehouse: "here"}).MayUseBus())
}
