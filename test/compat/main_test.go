package compat

import (
	"os"
	"sync"
	"testing"

	"github.com/esb/esb/test/build"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "esb-compat-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildESB = sync.OnceValues(func() (string, error) { return build.Program(binDir, "cmd/esb") })

// esb returns today's program.
func esb(t *testing.T) string {
	t.Helper()
	program, err := buildESB()
	check(t, err)
	return program
}
