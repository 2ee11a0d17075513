//go:build !linux

package pgtest

import "syscall"

// NotAsRoot is nil here, so tests with PostgreSQL need a user other than root.
func NotAsRoot() *syscall.SysProcAttr { return nil }
