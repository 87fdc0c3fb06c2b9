// Package compat holds the tests that keep a release's data, plugins and importers working with
// every later one: a data directory, the plugin protocol, the Wasm ABI and the exported Go API.
//
// Each text file in testdata lists facts, one a line. A test fails if a listed fact no longer holds,
// and lets new ones pass. Before a release, pin the new ones:
//
//	go test ./test/compat -update
//
// That only adds: lines to the text files, and an archive if a stored format has a new version.
package compat
