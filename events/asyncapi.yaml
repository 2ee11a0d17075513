asyncapi: 3.0.0
info:
  title: lakemill
  version: 0.2.0
  description: >-
    Events go in on the stream LAKEMILL_INGEST, and land in Apache Iceberg tables exactly once. What
    lakemill announces stays on the stream LAKEMILL_EVENTS for 7 days. Later releases only add to this document.
defaultContentType: application/json

servers:
  local:
    host: 127.0.0.1:4222
    protocol: nats
    description: The bus of `lakemill up`.

channels:
  ingest:
    address: lakemill.ingest.{namespace}.{table}
    description: The first event creates its table. One more token names a shard.
    parameters: &table
      namespace: {description: "1 to 64 of a-z, 0-9, _ and -."}
      table: {description: "1 to 64 of a-z, 0-9, _ and -."}
    messages:
      events:
        summary: One object, an array of objects, JSON Lines or an Avro container file.
        headers:
          type: object
          properties:
            Nats-Msg-Id: {type: string, description: JetStream stores a repeat within two minutes only once.}
            Content-Encoding: {type: string, enum: [gzip, zstd]}
            Lakemill-Types: {type: string, description: 'The types of new columns, such as {"price":"decimal(10,2)"}.'}
        payload: {type: [object, array, string]}
  commit:
    address: lakemill.commit.{namespace}.{table}
    parameters: *table
    messages:
      commit:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/commit.json}
  fileAdded:
    address: lakemill.file-added.{namespace}.{table}
    parameters: *table
    messages:
      fileAdded:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/file-added.json}
  failure:
    address: lakemill.failure.{namespace}.{table}
    parameters: *table
    messages:
      failure:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/failure.json}
  recovered:
    address: lakemill.recovered.{namespace}.{table}
    parameters: *table
    messages:
      recovered:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/recovered.json}
  config:
    address: lakemill.config.{namespace}.{table}
    parameters: *table
    messages:
      config:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/config.json}
  job:
    address: lakemill.job.{change}
    parameters:
      change: {enum: [halted, resumed]}
    messages:
      job:
        headers: {$ref: "#/components/schemas/headers"}
        payload: {$ref: ./schemas/job.json}

operations:
  takeEvents:
    action: receive
    channel: {$ref: "#/channels/ingest"}
  announceCommit:
    action: send
    channel: {$ref: "#/channels/commit"}
  announceFileAdded:
    action: send
    channel: {$ref: "#/channels/fileAdded"}
  announceFailure:
    action: send
    channel: {$ref: "#/channels/failure"}
  announceRecovered:
    action: send
    channel: {$ref: "#/channels/recovered"}
  announceConfig:
    action: send
    channel: {$ref: "#/channels/config"}
  announceJob:
    action: send
    channel: {$ref: "#/channels/job"}

components:
  schemas:
    headers:
      description: CloudEvents in binary mode.
      type: object
      required: [Nats-Msg-Id, ce-specversion, ce-id, ce-type, ce-source]
      properties:
        Nats-Msg-Id: {type: string, description: The same on a repeat.}
        ce-specversion: {const: "1.0"}
        ce-id: {type: string}
        ce-type: {type: string, pattern: '^io\.lakemill\.'}
        ce-source: {type: string}
