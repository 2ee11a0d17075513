package subject_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// spellings returns every sequence of up to so many tokens.
func spellings(most int, tokens ...string) (all []string) {
	if most == 0 {
		return nil
	}
	all = append(all, tokens...)
	for _, rest := range spellings(most-1, tokens...) {
		for _, token := range tokens {
			all = append(all, token+"."+rest)
		}
	}
	return all
}

func TestFiltersRelateAsTheSetsOfTheirSubjectsDo(t *testing.T) {
	subjects := spellings(4, "a", "b", "c")
	matched := map[string]map[string]bool{}
	for _, filter := range spellings(3, "a", "b", "*", ">") {
		if strings.Contains(filter, ">.") {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.NewReplacer(".", `\.`, "*", `[^.]+`, ">", ".+").Replace(filter) + "$")
		matched[filter] = map[string]bool{}
		for _, each := range subjects {
			require.Equal(t, pattern.MatchString(each), subject.Matches(filter, each), "%s on %s", filter, each)
			if pattern.MatchString(each) {
				matched[filter][each] = true
			}
		}
	}
	for outer := range matched {
		for inner := range matched {
			shared := 0
			for each := range matched[inner] {
				if matched[outer][each] {
					shared++
				}
			}
			require.Equal(t, shared > 0, subject.Overlap(outer, inner), "%s overlaps %s", outer, inner)
			require.Equal(t, shared == len(matched[inner]), subject.Covers(outer, inner), "%s covers %s", outer, inner)
		}
	}
}

func TestARouteNamesTheTableAndGivesItsOtherTokensAsColumns(t *testing.T) {
	routes, err := subject.ParseRoutes("orders.{region}.{type} -> shop.orders_{type}")
	require.NoError(t, err)
	route := routes[0]
	assert.Equal(t, "orders.*.*", route.Filter())
	table, filter := route.Table("orders.eu.Paid+Sent")
	assert.Equal(t, events.Table("shop.orders_paid_sent"), table)
	assert.Equal(t, "orders.*.Paid+Sent", filter)
	assert.Equal(t, "orders.*.paid", route.FilterFor("shop.orders_paid"))
	assert.Empty(t, route.FilterFor("shop.users"))
	assert.Equal(t, []subject.Column{{Name: "region", Value: "eu"}}, subject.Columns(routes, "ORDERS", "orders.eu.paid"))
}

func TestMalformedAndOverlappingRoutesAreRefused(t *testing.T) {
	for _, bad := range []string{"a.b", "a.x{y} -> t", "{x}.{x} -> t", "a.{x} -> t_{y}", "a..b -> t", "a.>.b -> t", "a.* -> t, *.b -> u"} {
		_, err := subject.ParseRoutes(bad)
		assert.Error(t, err, bad)
	}
}

func TestATokenThatEndsLikeTheWildcardIsText(t *testing.T) {
	require.True(t, subject.Covers("a.*", "a.x>"))
	require.False(t, subject.Covers("*.x>", "a.>"))
}
