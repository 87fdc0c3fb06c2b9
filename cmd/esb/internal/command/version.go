package command

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v2"
)

type version struct {
	Version string `json:"version"`
	// Commit is empty if the build had no checkout to ask, as under go run.
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (p *program) versionCommand() *cli.Command {
	return &cli.Command{
		Name:        "version",
		Usage:       "print the version and the commit that it was built from",
		Description: describe("", "esb version --json"),
		Flags:       withJSON(),
		Action: func(c *cli.Context) error {
			info, _ := debug.ReadBuildInfo()
			v := versionOf(cmp.Or(info, &debug.BuildInfo{}))
			return p.result(c, v, v.write)
		},
	}
}

func versionOf(info *debug.BuildInfo) version {
	v := version{Version: cmp.Or(info.Main.Version, "(devel)"), Go: info.GoVersion, Platform: runtime.GOOS + "/" + runtime.GOARCH}
	for _, s := range info.Settings {
		switch s.Key {
		case "vcs.revision":
			v.Commit = s.Value
		case "vcs.modified":
			v.Modified = s.Value == "true"
		}
	}
	return v
}

func (v version) write(r *report) {
	commit := cmp.Or(v.Commit, "unknown")
	if v.Modified {
		commit += " with changes"
	}
	r.line("esb %s, commit %s, %s %s", v.Version, commit, v.Go, v.Platform)
}
