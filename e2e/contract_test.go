package e2e

import (
	"errors"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lakemill/lakemill/events"
)

type reference struct {
	Ref string `yaml:"$ref"`
}

// closed makes a schema refuse the fields that it does not describe, which the published one must allow.
func closed(schema any) any {
	if node, ok := schema.(map[string]any); ok {
		if properties, ok := node["properties"].(map[string]any); ok {
			for _, property := range properties {
				closed(property)
			}
			node["additionalProperties"] = false
		}
		closed(node["items"])
	}
	return schema
}

func compileSchema(t *testing.T, document any) *jsonschema.Schema {
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("urn:schema", document))
	return compiler.MustCompile("urn:schema")
}

func TestRealEventsMatchTheirSchemas(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up(failing(mergeOnRead, "table.a.b.lakemill.partition-by=group", "table.a.b."+recordKey+"id", "table.a.b.qbeast.preCommitHook.h=check",
		"table.a.b.qbeast.preCommitHook.h.expr=true", "hoodie.streamer.table.vital.criticalTable=true")...)
	j.commit("a.b", append(numbered(0, 3), `{"id":3}`, "not json")...)
	j.commit("a.b", numbered(0, 1)...)
	j.run("optimize", "a.b")
	j.sendTo("lakemill.ingest.a.gone", `{"n":1}`, `{"n":"x"}`)
	j.awaitState("a.gone", "failed")
	stream, err := j.js.Stream(j.ctx(), events.IngestStream)
	require.NoError(t, err)
	require.NoError(t, stream.Purge(j.ctx(), jetstream.WithPurgeSubject("lakemill.ingest.a.gone")))
	j.try("flush", "a.gone")
	j.misfit("a.vital")
	require.Equal(t, 3, up.wait())
	j.up(mergeOnRead, "table.a.b.lakemill.partition-by=group", "table.a.b."+recordKey+"id")
	j.run("resume")
	eventually(t, "a recovery", func() bool { return len(j.stored(events.KindRecovered.All())) > 0 })

	var api struct {
		Channels map[string]struct {
			Address  string
			Messages map[string]struct{ Payload reference }
		}
		Operations map[string]struct{ Channel reference }
		Components struct{ Schemas object }
	}
	text, err := events.Contract.ReadFile("asyncapi.yaml")
	require.NoError(t, errors.Join(err, yaml.Unmarshal(text, &api)))
	require.Len(t, api.Operations, len(events.Announced())+1)
	headers, checked := compileSchema(t, api.Components.Schemas["headers"]), 0
	for _, operation := range api.Operations {
		name := strings.TrimPrefix(operation.Channel.Ref, "#/channels/")
		channel := api.Channels[name]
		messages := j.stored(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(channel.Address, "*"))
		if name == "ingest" {
			continue
		}
		text, err := events.Contract.ReadFile(path.Clean(channel.Messages[name].Payload.Ref))
		require.NoError(t, err)
		schema := compileSchema(t, closed(objects(t, strings.ReplaceAll(string(text), "\n", ""))[0]))
		require.NotEmpty(t, messages, name)
		require.Error(t, schema.Validate(object{}))
		for _, m := range messages {
			require.NoError(t, schema.Validate(objects(t, string(m.Data))[0]), string(m.Data))
			given := object{}
			for key := range m.Header {
				given[key] = m.Header.Get(key)
			}
			require.NoError(t, headers.Validate(given))
		}
		checked += len(messages)
	}
	require.GreaterOrEqual(t, checked, 15)
}
