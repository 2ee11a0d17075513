// The types of what the gateway answers. Each names the Go type that it follows. Times are in RFC 3339.

/**
 * @typedef {object} Job gateway.jobView
 * @property {boolean} halted
 * @property {string} reason
 * @property {TableStatus[]} tables
 * @property {Record<string, number>} services
 * @property {string[]} missing
 * @property {Record<string, number>} unclaimed
 * @property {string[]} warnings
 * @property {Source[]} [postgres]
 * @property {Record<string, Rate>} rates
 * @property {Record<string, string[] | undefined>} commands
 * @property {string[]} [postgresCommands]
 * @property {string[]} failingHooks
 * @property {boolean} busAnswers
 * @property {boolean} starting
 * @property {string} now
 * @property {number} ageMillis
 * @property {number} usualAgeMillis
 * @property {boolean} renewing
 * @property {string} url
 * @property {boolean} token
 */

/**
 * @typedef {object} TableStatus status.Table, in which null means unknown
 * @property {string} table
 * @property {string} state
 * @property {number | null} lag
 * @property {number | null} rows
 * @property {number | null} rejects
 * @property {string | null} lastCommit
 * @property {string | null} completeThrough
 * @property {string} error
 * @property {string} hint
 * @property {string} [upkeep]
 * @property {string[]} [notices]
 * @property {Mirror} [postgres]
 */

/** @typedef {{end: number, stepSeconds: number, values: (number | null)[] | null}} Rate digest.Rate */

/**
 * @typedef {object} Source status.PostgresSource
 * @property {string} database
 * @property {string} slot
 * @property {number} spares
 * @property {number} [heldBytes]
 * @property {number} [unreadBytes]
 * @property {Problem} [problem]
 * @property {Problem[]} [warnings]
 * @property {Mirror[]} [tables]
 */

/** @typedef {{text: string, hint?: string}} Problem pgsource.Problem */

/**
 * @typedef {object} Mirror pgsource.TableReport
 * @property {string} source
 * @property {string} [table]
 * @property {"waiting" | "loading" | "following" | "left out"} phase
 * @property {number} [copiedRows]
 * @property {number} [expectedRows]
 * @property {Problem[]} [warnings]
 */

/**
 * @typedef {object} TableDetails gateway.tableView
 * @property {string} table
 * @property {boolean | null} exists
 * @property {Description | null} description
 * @property {Commit[] | null} commits
 * @property {Setting[] | null} settings
 * @property {Snippet[] | null} snippets
 * @property {string[]} problems
 */

/**
 * @typedef {object} Description describe.Description
 * @property {string} metadataLocation
 * @property {{name: string, type: string, required?: boolean, doc?: string}[] | null} columns
 * @property {string[]} [key]
 * @property {string[]} partitionBy
 * @property {number} partitions
 * @property {Record<string, {files: number, bytes: number}>} formats
 * @property {number} deleteFiles
 * @property {View} [view]
 */

/** @typedef {{name: string, snapshotId: string, behindSince: string | null, hidden?: boolean}} View describe.View */

/**
 * @typedef {object} Commit events.Commit
 * @property {number} sequenceNumber
 * @property {string} snapshotId
 * @property {string} committedAt
 * @property {string} operation
 * @property {string} origin
 * @property {number} addedRows
 * @property {number} addedFiles
 * @property {number} removedFiles
 * @property {number} [removedRows]
 * @property {number} [stagedRows]
 * @property {number} [rejected]
 * @property {number} [rescued]
 * @property {number} [filtered]
 * @property {number} [duplicates]
 * @property {number} [routed]
 * @property {{tags: Record<string, string> | null}} commitInfo
 */

/** @typedef {{key: string, value: string, origin: string, reason: string, replaced?: string}} Setting settings.Line */

/** @typedef {{engine: string, text: string, warnings: string[]}} Snippet snippet.Snippet */

/** @typedef {{commit: number, columns: string[], rows: (Cell | null)[][], fromStart: boolean}} Rows gateway.rowsView */

/** @typedef {{text: string, cut?: boolean}} Cell gateway.cell */

/** @typedef {{commit: number, rejects: Reject[], older: string, expired: boolean}} Rejects gateway.rejectsView */

/**
 * @typedef {object} Reject gateway.rejectView
 * @property {string} position
 * @property {string} stream
 * @property {string} sequence
 * @property {string} subject
 * @property {string} time
 * @property {string} reason
 * @property {Body} body
 * @property {Record<string, string[]>} [headers]
 * @property {string} [stored] in base64
 */

/**
 * @typedef {object} Body rejects.Readable
 * @property {string} text
 * @property {"text" | "escaped" | "hex"} notation
 * @property {number} storedBytes
 * @property {number} shownBytes
 * @property {boolean} cut
 * @property {string} [unpackedFrom]
 * @property {string} [unpackError]
 */

/**
 * @typedef {object} Audit gateway.auditView
 * @property {number} commit
 * @property {number} messages
 * @property {number} missing
 * @property {number} filtered
 * @property {number} duplicates
 * @property {number} routed
 * @property {AuditRange[]} differences
 * @property {AuditRange[]} unjudged
 */

/**
 * @typedef {object} AuditRange gateway.rangeView
 * @property {string} stream
 * @property {string} firstSequence
 * @property {string} lastSequence
 * @property {number} messages
 * @property {number} [missing]
 * @property {string} reason
 */

export {};
