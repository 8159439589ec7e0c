"""A2A, MCP and OpenTelemetry. Each SDK is an optional extra, imported when it is first needed."""
