package command

import (
	"os"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

// maxCorrection is the most that --max-body can be. The server has the last word.
const maxCorrection = 1 << 30

func correctionFlags() []cli.Flag {
	return []cli.Flag{&cli.StringFlag{Name: "body", Usage: "replace one message's body with a `FILE`, or with standard input for -"}}
}

// correction reads the flags that correct the message of a replay.
func correction(c *cli.Context, ids []string) (fix adminapi.Correction, err error) {
	if !c.IsSet("body") {
		return fix, nil
	}
	if len(ids) != 1 {
		return fix, usagef("--body corrects one message; give exactly one ID")
	}
	if fix.BodyBase64, err = readInput(c.String("body"), maxCorrection); err != nil {
		return fix, err
	}
	// A pipe whose first command failed must not wipe the only copy of a message.
	if len(fix.BodyBase64) == 0 {
		if c.String("body") == "-" {
			return fix, usagef("standard input is empty; to empty the body, pass --body %s", os.DevNull)
		}
		fix.Body = new("")
	}
	return fix, nil
}
