package e2e

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/esb/esb/test/internal/harness"
)

// onTerminal runs a command on a pseudo-terminal at which something has been typed, and returns the screen.
func (b *bus) onTerminal(exit int, typed string, args ...string) string {
	t := b.t
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer screen.Close()
	check(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	_, err = screen.WriteString(typed)
	check(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	cmd := b.Command(ctx, b.ESB, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	check(t, cmd.Start())
	check(t, terminal.Close())
	shown, _ := io.ReadAll(screen) // It ends with an error once the command has gone.
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != exit {
		t.Fatalf("esb %q: want exit %d, got %v: %q", args, exit, err, shown)
	}
	return string(shown)
}

func TestATerminalIsAskedFirstAndShownABar(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, intake)
	b.post("\x1b[2JA", "B", "C")
	id := b.awaitStored("orders", "\x1b[2JA", "B", "C")[0].ID
	same(t, "the screen", strings.Fields(b.onTerminal(0, "", "store", "show", "orders", id, "--body")), []string{`\x1b[2JA`})
	for _, no := range []string{"\n", "n\n", "\x04"} {
		contains(t, b.onTerminal(1, no, "store", "purge", "orders"), "Discard all 3 messages from orders for good? [y/N]", "nothing was removed")
	}
	contains(t, b.onTerminal(0, "y\n", "store", "rm", "orders", id), "Discard the message "+id+" from orders")
	b.awaitStored("orders", "B", "C")
	contains(t, b.onTerminal(0, " Yes\n", "store", "purge", "orders"), "####] removed 2 of 2\r\x1b[Kremoved 2 messages from orders")
	b.awaitStored("orders")
}
