//go:build !linux

package plugins

import "syscall"

func processAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func ownProgram(path string) string { return path }

func nameProcess(string) {}
