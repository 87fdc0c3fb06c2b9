package core_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/esb/esb/core"
	"github.com/esb/esb/plugins/host"
	"github.com/esb/esb/processors/forwarding"
	"github.com/esb/esb/sdk"
)

// stuckPlugin is a processor that makes the file which its parameter names, and then hangs.
func stuckPlugin() sdk.Plugin {
	p := forwarding.Plugin()
	p.Name = "stuck"
	p.Classes = nil
	p.Params = append(p.Params, sdk.Param{Name: "mark"})
	p.NewProcessor = func(params sdk.Params) (sdk.Processor, error) {
		err := os.WriteFile(params["mark"], nil, 0o600)
		time.Sleep(time.Hour)
		return nil, err
	}
	return p
}

const stuckStore = `<messageStore name="s" class="badger"/>`

// writeStuck configures a processor that hangs, and returns a function that says whether it was asked for.
func (r *rig) writeStuck() (asked func() bool) {
	mark := filepath.Join(r.dir, "mark")
	r.write(stuckStore, `<messageProcessor name="p" class="stuck" messageStore="s"><parameter name="mark">`+mark+`</parameter></messageProcessor>`)
	return func() bool {
		_, err := os.Stat(mark)
		return err == nil
	}
}

func TestAStopEndsAReloadThatWaitsForAProcessor(t *testing.T) {
	r := newRig(t)
	r.start(stuckStore)
	asked := r.writeStuck()
	runner := r.runner
	result := make(chan error, 1)
	go func() {
		_, err := runner.Reload()
		result <- err
	}()
	eventually(t, "the processor to hang", asked)
	r.stop()
	wantError(t, receive(t, "the reload", result), "the server is stopping")
}

func TestLeavingAVersionThatHangsDoesNotAskIt(t *testing.T) {
	r := newRig(t)
	asked := r.writeStuck()
	before := host.Scan(r.settings.Plugins)
	defer before.Close()
	// A bundled plugin is found by its name, so this is another version of the class.
	mended := forwarding.Plugin().Description
	mended.Classes = []string{"stuck"}
	after := host.Scan(host.Options{Dir: r.settings.Plugins.Dir, Bundled: []sdk.Description{bundled[0].Description, mended}})
	defer after.Close()
	c := core.Compare(r.settings.Config, "", core.SecretPaths{}, before, after)
	if asked() || len(c.Caused)+len(c.Already) > 0 {
		t.Errorf("asked = %v, and the comparison is %+v", asked(), c)
	}
}
