package command

import (
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

// maxCorrection is the most that --max-body can be. The server has the last word.
const maxCorrection = 1 << 30

func correctionFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "body", Usage: "replace one message's body with a `FILE`, or with standard input for -"},
		&cli.GenericFlag{Name: "header", Value: &headerFlag{}, Usage: "set one message's header with `NAME=VALUE`, or remove it with NAME=; may be repeated"},
		switchFlag("force", "send a corrected message although its body does not parse as its type"),
	}
}

// headerFlag collects each --header whole. The library's own lists are split at commas.
type headerFlag []string

// Set never fails, since the library would print the value, which may be a credential.
func (f *headerFlag) Set(value string) error {
	*f = append(*f, value)
	return nil
}

func (f *headerFlag) String() string { return "" }

// correction reads the flags that correct the message of a replay.
func correction(c *cli.Context, ids []string) (fix adminapi.Correction, err error) {
	fix.Force = c.Bool("force")
	fix.Headers, err = correctedHeaders(*c.Generic("header").(*headerFlag))
	correctsNothing := !c.IsSet("body") && len(fix.Headers) == 0
	switch {
	case err != nil:
		return fix, err
	case correctsNothing && fix.Force:
		return fix, usagef("--force goes with a correction; add --body or --header")
	case c.IsSet("body") && len(ids) != 1:
		return fix, usagef("--body corrects one message; give exactly one ID")
	case len(fix.Headers) > 0 && len(ids) != 1:
		return fix, usagef("--header corrects one message; give exactly one ID")
	case !c.IsSet("body"):
		return fix, nil
	}
	if fix.BodyBase64, err = readInput(c.String("body"), maxCorrection); err != nil {
		return fix, err
	}
	// A pipe whose first command failed must not send an empty message.
	if len(fix.BodyBase64) == 0 {
		if c.String("body") == "-" {
			return fix, usagef("standard input is empty; to empty the body, pass --body %s", os.DevNull)
		}
		fix.Body = new("")
	}
	return fix, nil
}

func correctedHeaders(given []string) (map[string]string, error) {
	headers := map[string]string{}
	seen := map[string]bool{}
	for _, each := range given {
		name, value, hasValue := strings.Cut(each, "=")
		if !hasValue || name == "" || strings.ContainsAny(name, ": ") {
			return nil, usagef("write --header NAME=VALUE, or --header NAME= to remove one")
		}
		if seen[strings.ToLower(name)] {
			return nil, usagef("--header names %q twice; names ignore case", name)
		}
		seen[strings.ToLower(name)] = true
		headers[name] = value
	}
	return headers, nil
}
