package command

import (
	"maps"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

func correctionOf(args ...string) (fix adminapi.Correction, err error) {
	app := cli.App{Flags: correctionFlags(), Action: func(c *cli.Context) (err error) {
		fix, err = correction(c, c.Args().Slice())
		return err
	}}
	err = app.Run(append([]string{"esb"}, args...))
	return fix, err
}

func TestACorrectedHeaderKeepsItsCommasAndEqualsSigns(t *testing.T) {
	fix, err := correctionOf("--header=Accept=a/b, c/d;q=1", "--header=X-Old=", "--force", "id")
	if err != nil || !fix.Force || !maps.Equal(fix.Headers, map[string]string{"Accept": "a/b, c/d;q=1", "X-Old": ""}) {
		t.Errorf("got %+v, %v", fix, err)
	}
}

func TestABadCorrectionIsRefusedWithoutAHeadersValue(t *testing.T) {
	for args, want := range map[string]string{
		"--header=X-Key:hush== id":                  "NAME=VALUE",
		"--header=X-Key id":                         "NAME=VALUE",
		"--header=X-Key=hush --header=x-key=two id": "twice",
		"--header=X-Key=hush":                       "exactly one ID",
		"--force id":                                "goes with a correction",
	} {
		_, err := correctionOf(strings.Fields(args)...)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
