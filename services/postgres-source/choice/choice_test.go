package choice

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestPatternsMatchWholeNamesInAnyCase(t *testing.T) {
	c, err := Parse([]string{"orders", " sales.*", "*.log_*", "a+b"}, nil)
	require.NoError(t, err)
	for name, want := range map[Name]bool{
		{"public", "Orders"}: true, {"public", "orders_old"}: false, {"archive", "orders"}: false, {"sales", "any"}: true,
		{"presales", "any"}: false, {"audit", "log_2026"}: true, {"public", "a+b"}: true, {"public", "aab"}: false,
	} {
		assert.Equal(t, want, c.Takes(name), name)
	}
}

func TestMirrorsGetSafeNames(t *testing.T) {
	c, err := Parse(nil, []string{"shop", "Sales=crm"})
	require.NoError(t, err)
	for name, want := range map[Name]events.Table{
		{"public", "Order Items"}: "shop.order_items", {"SALES", "leads"}: "crm.leads", {"a.b", "../c"}: "a_b.___c",
	} {
		mirror, err := c.Mirror(name)
		require.NoError(t, err)
		assert.Equal(t, want, mirror)
	}
	_, err = c.Mirror(Name{events.ReservedNamespace, "x"})
	assert.ErrorContains(t, err, "reserved")
}

func TestWrongValuesAreRefused(t *testing.T) {
	for _, tables := range []string{"", ".x", "x.", `"Orders"`} {
		_, err := Parse([]string{tables}, nil)
		assert.ErrorContains(t, err, "--postgres-tables", tables)
	}
	for _, namespaces := range [][]string{{"Shop"}, {"a.b"}, {"=shop"}, {"sales="}, {"shop", "public=store"}} {
		_, err := Parse(nil, namespaces)
		assert.ErrorContains(t, err, "--postgres-namespace", namespaces)
	}
}

func TestValuesWithNoEffectAreNamed(t *testing.T) {
	c, err := Parse([]string{"orders", "odrers"}, []string{"shop", "sales=crm"})
	require.NoError(t, err)
	unused := c.Unused([]Name{{"public", "orders"}, {"sales", "leads"}})
	require.Len(t, unused, 2)
	assert.Contains(t, unused[0], `"sales"`)
	assert.Contains(t, unused[1], `"odrers"`)
}
