package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/esb/esb/sdk"
)

var vaultPlugin = sdk.Plugin{
	Description: sdk.Description{Name: "vault", Kind: sdk.KindStore, Capabilities: []sdk.Capability{sdk.Durable, sdk.KeepsData}},
	OpenStore:   openShelf,
	Data:        vaultData{},
}

var vaultReport = sdk.DataReport{
	Stores: []sdk.StoreReport{{Name: "a\xff", Messages: 3, Lost: 2, LostIDs: []string{"1", "\xfe"}, Uncertain: true}},
	Damage: []sdk.Damage{{File: "content\xff", Problem: "is missing"}},
}

// vaultData exports and imports the file "content". The folder "endless" has an export with no end.
type vaultData struct{}

func (vaultData) Stores(_ context.Context, c sdk.DataConfig) ([]sdk.StoreReport, error) {
	if len(c.Names) == 0 {
		return nil, fmt.Errorf("no names: %w", sdk.ErrNotFound)
	}
	return []sdk.StoreReport{{Name: c.Dir + c.Names[0], Messages: 1}}, nil
}

func (vaultData) Export(_ context.Context, c sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	if to == nil {
		return sdk.DataReport{Stores: []sdk.StoreReport{{Name: "only checked"}}}, nil
	}
	if c.Dir == "endless" {
		_, err := io.Copy(to, rand.NewChaCha8([32]byte{}))
		c.Logger.Info("export ended")
		return sdk.DataReport{}, err
	}
	content, err := os.ReadFile(filepath.Join(c.Dir, "content"))
	if err != nil {
		return sdk.DataReport{}, err
	}
	c.Progress(1, 3)
	_, err = to.Write(content)
	clear(content)
	c.Progress(3, 3)
	return vaultReport, err
}

func (vaultData) Import(_ context.Context, c sdk.DataConfig, from io.Reader) error {
	if c.Dir == "full" {
		return sdk.ErrFull
	}
	content, err := io.ReadAll(from)
	if err != nil {
		content = []byte(err.Error())
	}
	return os.WriteFile(filepath.Join(c.Dir, "content"), content, 0o600)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestLocalDataCrossesTheBoundaryWhole(t *testing.T) {
	t.Parallel()
	p, _ := bundledPlugin(t, vaultPlugin.Description)
	content := make([]byte, 3<<20+17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	var progress []int64
	config := sdk.DataConfig{Dir: t.TempDir(), Progress: func(done, total int64) { progress = append(progress, done, total) }}
	must(t, p.Data.Import(t.Context(), config, iotest.HalfReader(bytes.NewReader(content))))

	var exported bytes.Buffer
	report, err := p.Data.Export(t.Context(), config, &exported)
	must(t, err)
	if !bytes.Equal(exported.Bytes(), content) || !reflect.DeepEqual(report, vaultReport) || fmt.Sprint(progress) != "[1 3 3 3]" {
		t.Errorf("exported %d of %d bytes, with %+v and the progress %v", exported.Len(), len(content), report, progress)
	}
	report, err = p.Data.Export(t.Context(), config, nil)
	must(t, err)
	wantText(t, report, "only checked")

	stores, err := p.Data.Stores(t.Context(), sdk.DataConfig{Dir: "d\xff/", Names: []string{"\xfe"}})
	must(t, err)
	wantText(t, stores, "d\xff/\xfe 1")
	_, err = p.Data.Stores(t.Context(), config)
	wantIs(t, err, sdk.ErrNotFound)
}

func TestAFailureOnEitherSideEndsAnExportOrImport(t *testing.T) {
	t.Parallel()
	p, log := bundledPlugin(t, vaultPlugin.Description)
	config := sdk.DataConfig{Dir: t.TempDir()}
	endless := sdk.DataConfig{Dir: "endless"}

	_, err := p.Data.Export(t.Context(), config, io.Discard)
	wantText(t, err, "no such file")
	_, err = p.Data.Export(t.Context(), endless, writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }))
	wantIs(t, err, io.ErrClosedPipe)
	log.await(t, "export ended")

	wantIs(t, p.Data.Import(t.Context(), sdk.DataConfig{Dir: "full"}, rand.NewChaCha8([32]byte{})), sdk.ErrFull)
	wantIs(t, p.Data.Import(t.Context(), config, iotest.ErrReader(io.ErrUnexpectedEOF)), io.ErrUnexpectedEOF)
	seen, err := os.ReadFile(filepath.Join(config.Dir, "content"))
	must(t, err)
	wantText(t, string(seen), "unexpected EOF")

	killed := false
	_, err = p.Data.Export(t.Context(), endless, writerFunc(func(data []byte) (int, error) {
		if !killed {
			killed = true
			log.signal(t, syscall.SIGKILL)
		}
		return len(data), nil
	}))
	wantIs(t, err, sdk.ErrUnavailable)
}

func TestAPluginWithoutTheDataCallsIsUnsupported(t *testing.T) {
	t.Parallel()
	p, _ := bundledPlugin(t, shelfPlugin.Description)
	if p.Data != nil {
		t.Error("a plugin without the capability has Data")
	}
	data := localData{p.supervisor}
	_, err := data.Stores(t.Context(), sdk.DataConfig{})
	wantIs(t, err, errors.ErrUnsupported)
	_, err = data.Export(t.Context(), sdk.DataConfig{}, nil)
	wantIs(t, err, errors.ErrUnsupported)
	wantIs(t, data.Import(t.Context(), sdk.DataConfig{}, bytes.NewReader(nil)), errors.ErrUnsupported)
}
