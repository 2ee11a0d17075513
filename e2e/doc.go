// Package e2e tests and benchmarks lakemill from outside: it sees only the binary, the bus and the
// warehouse. The tests with the build tag "interop" add a real nats-server and MinIO, and read the
// tables with PyIceberg and ClickHouse.
package e2e
