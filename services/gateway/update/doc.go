// Package update carries out the requirements and updates of an Iceberg REST commit, as pure functions.
//
// It does not use the table package of iceberg-go, which in v0.7.0 would answer engines otherwise in each part:
//
//   - Every update there ends in MetadataBuilder.Build, which reads the machine's clock. It refuses even a change of
//     properties while the table's last commit is dated over a minute ahead. AddSnapshot refuses an engine whose clock
//     is a minute behind, and with a smaller lag lets the snapshot log go back in time.
//   - The builder needs the whole metadata in its own types. The way there and back drops what it does not know of an
//     engine's statistics, and parses every snapshot for each commit, while the table's lock is held.
//   - Its updates ignore the last-column-id of add-schema, take a used sequence number from a snapshot with no
//     parent, and refuse to remove a ref that is absent or to set a property that it reserves.
//   - Its requirements refuse an assert-ref-snapshot-id that leaves out a null snapshot id, and have other messages.
package update
