//go:build !linux

package badger

func useSmallPages(string, int64) {}
