//go:build !linux

package host

import "syscall"

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// bundledProgram holds esb's file, which an upgrade may replace while esb runs.
func bundledProgram(self string) program {
	held, _ := openExecutable(self)
	return program{path: self, bundled: true, held: held}
}

func nameProcess(string) {}
