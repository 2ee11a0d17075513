version: "2"
run:
  build-tags: [interop]
  timeout: 20m
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nilnesserr, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
