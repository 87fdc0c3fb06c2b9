package main

import (
	"testing"

	"github.com/esb/esb/sdk/sdktest"
)

func TestConformance(t *testing.T) {
	sdktest.TestStore(t, plugin, sdktest.StoreOptions{})
}
