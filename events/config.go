package events

// Config is a table's effective settings. It is sent when they are first used, and when they change.
type Config struct {
	Table Table `json:"table"`
	// Revision rises with each change of what the user wrote, for any table.
	Revision int64 `json:"revision"`
	// Settings has every key with its value as text. Secrets are masked.
	Settings    map[string]string `json:"settings"`
	Adjustments []Adjustment      `json:"adjustments"`
}

// Adjustment is a value that lakemill chose over the default or the user's, to keep writes safe.
type Adjustment struct {
	Key      string `json:"key"`
	Value    string `json:"value"`
	Replaced string `json:"replaced"`
	Reason   string `json:"reason"`
}
