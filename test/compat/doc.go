// Package compat holds the tests that keep a release's data and plugins working with every later
// one: data directories, backups, the plugin protocol, the Wasm ABI, the sources of the scaffolds and
// examples, and plugins built with the release's sdk.
//
// What a store keeps on a broker is pinned in that store's stored_test.go.
//
// Each text file in testdata lists facts, one a line. A test fails if a listed fact no longer holds,
// and lets new ones pass. Before a release, pin the new ones:
//
//	go test ./test/compat -update
//
// That only adds: lines to the text files, and an archive if a stored format has a new version.
// The archives and testdata/release are never edited.
package compat
