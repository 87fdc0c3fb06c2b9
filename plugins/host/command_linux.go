package host

import (
	"os"
	"syscall"
)

// The parent-death signal ends even a frozen plugin, which would never see its pipe close.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// bundledProgram still leads to the running esb after an upgrade has replaced or removed its file.
func bundledProgram(self string) program {
	return program{path: self, bundled: true, through: "/proc/self/exe"}
}

// nameProcess sets what top shows, which would otherwise be "exe".
func nameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }
