version: "2"
run:
  build-tags: [interop]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilnesserr, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
    rules:
      # S2 is the format of parcels and segments, which every release must read. Its successor writes another.
      - linters: [staticcheck]
        text: 'SA1019: s2\.Encode is deprecated'
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
