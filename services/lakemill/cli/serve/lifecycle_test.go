package serve

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

func TestAFailureStopsTheServicesInTheReverseOfTheirOrder(t *testing.T) {
	env := service.Env{Bus: bustest.Connect(t, bustest.Server(t)), Log: slog.New(slog.DiscardHandler)}
	var stopped []string
	var services []service.Service
	for _, name := range []string{"first", "second", "third"} {
		services = append(services, service.Service{Name: name, Run: func(ctx context.Context, env service.Env) error {
			env.Ready()
			<-ctx.Done()
			stopped = append(stopped, name)
			return ctx.Err()
		}})
	}
	failure := errors.New("the demo failed")
	err := runInOrder(t.Context(), services, env, startOnce, func(context.Context) error { return failure })
	assert.Equal(t, failure, err)
	assert.Equal(t, []string{"third", "second", "first"}, stopped)
}
