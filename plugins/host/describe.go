package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/esb/esb/internal/userfile"
	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

const describeTimeout = 10 * time.Second

type manifest = protocol.Manifest[sdk.Description]

var (
	validName  = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,63}$`)
	paramTypes = []sdk.Type{"", sdk.String, sdk.Int, sdk.Bool, sdk.Duration, sdk.Size, sdk.EndpointName, sdk.SequenceName, sdk.StoreName, sdk.Expression, sdk.Path}
)

// describe runs a program to ask what it is. Its errors give the cause, and leave the file to the caller.
func describe(ctx context.Context, path string) (manifest, error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	printed, err := runDescribe(ctx, path)
	// A file that was just written is busy while any process forked meanwhile has yet to exec.
	for errors.Is(err, syscall.ETXTBSY) {
		time.Sleep(10 * time.Millisecond)
		printed, err = runDescribe(ctx, path)
	}
	switch {
	case err == nil:
		return parseManifest(printed)
	case ctx.Err() != nil:
		return manifest{}, fmt.Errorf("it did not describe itself within %v", describeTimeout)
	case errors.Is(err, syscall.ENOEXEC):
		return manifest{}, fmt.Errorf("it is not a program for %s/%s", runtime.GOOS, runtime.GOARCH)
	}
	return manifest{}, fmt.Errorf("asked to describe itself, it failed: %w", userfile.WithoutPath(err))
}

func runnable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return userfile.WithoutPath(err)
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Mode()&0o111 == 0:
		return errors.New("it is not executable; remove it, or install it with `esb plugin install`")
	}
	return nil
}

// runDescribe returns the last line of JSON that the program prints, since its own code may print too.
func runDescribe(ctx context.Context, path string) (printed []byte, err error) {
	cmd := command(ctx, path, protocol.DescribeCommand)
	stderr := &output{logger: slog.New(slog.DiscardHandler)}
	outLines, errLines := &lines{each: func(line []byte) {
		if line[0] == '{' {
			printed = slices.Clone(line)
		}
	}}, &lines{each: stderr.errorLine}
	cmd.Stdout, cmd.Stderr = outLines, errLines
	err = run(cmd, func(error) {})
	outLines.flush()
	errLines.flush()
	return printed, stderr.explain(err)
}

func parseManifest(data []byte) (m manifest, err error) {
	if json.Unmarshal(data, &m) != nil || len(m.Protocols) == 0 {
		return m, errors.New("it ran, but printed no description; a plugin's main calls sdk.Serve")
	}
	if !slices.Contains(m.Protocols, protocol.Version) {
		return m, fmt.Errorf("it speaks protocol %v, and this esb speaks %d; upgrade esb", m.Protocols, protocol.Version)
	}
	return m, validate(m.Description)
}

// validate lets capabilities that it does not know pass, since they ask nothing of esb.
func validate(d sdk.Description) error {
	switch {
	case !validName.MatchString(d.Name):
		return fmt.Errorf("its name is %q; use up to 64 lower-case letters, digits and hyphens", d.Name)
	case d.Kind != sdk.KindStore && d.Kind != sdk.KindProcessor && d.Kind != sdk.KindMediator:
		return fmt.Errorf("its kind is %q, not %q, %q or %q", d.Kind, sdk.KindStore, sdk.KindProcessor, sdk.KindMediator)
	case answersTo(d, ""):
		return errors.New("one of its classes is empty")
	}
	err := validateParams(d.Params)
	if d.Inbound != nil {
		err = errors.Join(err, validateParams(d.Inbound.Params))
	}
	if d.Outbound != nil {
		err = errors.Join(err, validateParams(d.Outbound.Params))
	}
	return err
}

func validateParams(params []sdk.Param) error {
	owner := map[string]int{}
	for i, p := range params {
		for _, name := range append([]string{p.Name}, p.Aliases...) {
			key := strings.ToLower(name)
			if key == "" {
				return errors.New("one of its parameters has no name")
			}
			if first, taken := owner[key]; taken && first != i {
				return fmt.Errorf("it declares the parameter %q twice", name)
			}
			owner[key] = i
		}
		if !slices.Contains(paramTypes, p.Type) {
			return fmt.Errorf("its parameter %q has the unknown type %q", p.Name, p.Type)
		}
		alone := sdk.Description{Params: []sdk.Param{{Name: p.Name, Type: p.Type, Secret: p.Secret}}}
		if _, findings := alone.Resolve(map[string]string{p.Name: p.Default}); len(findings) > 0 {
			return fmt.Errorf("it declares a bad default: %s", findings[0].Message)
		}
	}
	return nil
}
