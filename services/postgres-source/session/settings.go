package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// settingValues are those of pgsource.TableKey and pgsource.KeyKey.
type settingValues struct{ table, key string }

var errSettingsRefused = errors.New("its settings do not allow a mirror")

func (s *Session) wantedSettings(m *mirror) settingValues {
	shape := m.track.Status().Landed.Shape
	if len(shape.Columns) == 0 {
		shape = m.table.Layout.Shape()
	}
	return settingValues{table: s.Address.Database() + "." + m.table.Name.String(), key: strings.Join(shape.KeyNames(), ",")}
}

// storeSettings makes each mirror's settings say what it mirrors.
func (s *Session) storeSettings(ctx context.Context) error {
	var due []*mirror
	for _, m := range s.mirrors {
		if m.table != nil && m.obstacle == nil && m.mayTry() && m.settings != s.wantedSettings(m) {
			due = append(due, m)
		}
	}
	if len(due) == 0 {
		return nil
	}
	err := s.storeSettingsOf(ctx, due...)
	if !errors.Is(err, errSettingsRefused) {
		return err
	}

	// A change is taken whole or not at all, and one table's settings should hold up no other.
	for _, m := range due {
		err := s.storeSettingsOf(ctx, m)
		if errors.Is(err, errSettingsRefused) {
			m.failure = fault.New(fault.Permanent, err, fmt.Sprintf("see them with `lakemill config explain %s`", m.name))
			m.failed = time.Now()
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) storeSettingsOf(ctx context.Context, mirrors ...*mirror) error {
	change := config.Change{Action: config.Set}
	wanted := make([]settingValues, len(mirrors))
	for i, m := range mirrors {
		wanted[i] = s.wantedSettings(m)
		change.Entries = append(change.Entries,
			settings.Entry{Table: m.name, Key: pgsource.TableKey, Value: wanted[i].table, Source: service.PostgresSource},
			settings.Entry{Table: m.name, Key: pgsource.KeyKey, Value: wanted[i].key, Source: service.PostgresSource})
	}
	outcome, err := bus.Ask[config.Outcome](ctx, s.Bus, service.ConfigResolver, config.ChangeSubject, change)
	if err != nil {
		return err
	}
	if outcome.Refused != "" {
		return fmt.Errorf("%w: %s", errSettingsRefused, outcome.Refused)
	}
	for i, m := range mirrors {
		m.settings = wanted[i]
		if errors.Is(m.failure, errSettingsRefused) {
			m.failure = nil
		}
	}
	return nil
}
