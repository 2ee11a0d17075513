package settings

import (
	"errors"
	"reflect"
	"slices"
)

// tableProperty is the name that a table's hoodie.properties has for one of the writer's keys.
type tableProperty struct {
	name, writersKey, accepted string
	aliases                    []string
}

var tableProperties = []tableProperty{
	{"hoodie.table.recordkey.fields", keyRecordKey, "columns", nil},
	{"hoodie.table.precombine.field", keyOrdering, "columns", []string{"hoodie.payload.ordering.field"}},
	{"hoodie.table.partition.fields", keyPartitionPath, "columns", nil},
	{"hoodie.table.keygenerator.class", keyGenerator, "a class", nil},
}

func tablePropertyKeys() (keys []*Key) {
	for _, p := range tableProperties {
		keys = append(keys, rowKey(p.name, p.accepted, "Counts as `"+p.writersKey+"`, and must not differ from it.", p.check, p.aliases...))
	}
	return keys
}

// fillFromTableProperties gives each of the writer's keys that the user has not set the value of its table property.
func (r *Resolved) fillFromTableProperties() {
	for _, p := range tableProperties {
		for _, given := range r.Lines {
			if given.Key != p.name || given.Value == "" || r.line(p.writersKey).Origin != OriginDefault {
				continue
			}
			// A wrong value is left to check, which reports it under the name that the user wrote.
			if _, err := p.meaning(given.Value); err == nil {
				r.line(p.writersKey).replace(given.Value, OriginUser, given.Reason)
			}
		}
	}
}

// check is the property's rule. Two spellings of one value, such as a key generator and its Avro twin, do not differ.
func (p tableProperty) check(t *Table, _, value string) error {
	given, err := p.meaning(value)
	if err != nil {
		return err
	}
	inForce, err := p.meaning(t.Values[p.writersKey])
	if err != nil || !reflect.DeepEqual(given, inForce) {
		return errors.New("it differs from " + p.writersKey + "; remove one of them")
	}
	return nil
}

// meaning returns a table that has only this value of the writer's key.
func (p tableProperty) meaning(value string) (*Table, error) {
	// The registry is made of these rules, so they cannot look a key up in it.
	writersKeys := slices.Concat(keyedKeys(), hudiKeysSection())
	key := writersKeys[slices.IndexFunc(writersKeys, func(k *Key) bool { return k.Name == p.writersKey })]
	t := &Table{}
	_, err := key.set(t, "", value)
	return t, err
}
