//go:build race

package e2e

const raceFlag = "-race=true"
