package events

import "embed"

// Contract has asyncapi.yaml, and the JSON Schema of each announced kind as schemas/<kind>.json.
//
//go:embed asyncapi.yaml schemas
var Contract embed.FS
