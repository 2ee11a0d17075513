package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANestedColumnGetsACellOfItsOwn(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", `{"id":1,"customer":{"country":"NO","name":"=1+1","age":3},"items":[{"n":2,"sku":"x"}]}`, `{"id":2}`)
	csv := func(columns string, more ...string) string {
		return j.run(append([]string{"scan", "a.b", "--format", "csv", "--columns", columns}, more...)...)
	}
	require.Equal(t, "customer.name,id,customer.country\n'=1+1,1,NO\n,2,\n", csv("customer.name,id,Customer.Country"))
	require.Equal(t, "customer.age,items\n3,\"[{\"\"n\"\":2}]\"\n", csv("customer.age,items.n", "--where", "row.id == 1"))
	require.Equal(t, "id,customer.age\n1,3\n2,\n", csv("id,customer.age", "--added", j.describe("a.b").SnapshotID))
	require.Regexp(t, `^customer\.country\s+NO\s`, j.run("scan", "a.b", "--columns", "customer.country"))
}
