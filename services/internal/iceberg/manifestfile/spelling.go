package manifestfile

import (
	"fmt"
	"regexp"
	"strings"
)

// These find parts of an Avro schema as iceberg-go prints it. Decimals and UUIDs are of Avro's type fixed, which has a name.
var (
	decimalWithNoScale = regexp.MustCompile(`("precision":\d+,)("size":)`)
	fixedDefinition    = regexp.MustCompile(`\{[^{}]*"name":("\w+")[^{}]*"type":"fixed"\}`)
)

// spelledOut returns a schema without two of Avro's short forms, which PyIceberg cannot read. One leaves out a scale of 0.
// The other gives only the name of a type that an earlier partition field has defined.
func spelledOut(schema string) string {
	schema = decimalWithNoScale.ReplaceAllString(schema, `$1"scale":0,$2`)
	for _, found := range fixedDefinition.FindAllStringSubmatch(schema, -1) {
		definition, quotedName := found[0], found[1]
		reference := `["null",` + quotedName + `]`
		for use := 2; strings.Contains(schema, reference); use++ {
			ownName := fmt.Sprintf(`"%s_use_%d"`, strings.Trim(quotedName, `"`), use)
			ownDefinition := strings.Replace(definition, `"name":`+quotedName, `"name":`+ownName, 1)
			schema = strings.Replace(schema, reference, `["null",`+ownDefinition+`]`, 1)
		}
	}
	return schema
}
