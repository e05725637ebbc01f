"""Time kitlib's ops beside other libraries. docs/performance.md describes the method."""
