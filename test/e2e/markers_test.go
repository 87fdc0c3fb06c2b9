package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/esb/esb/internal/adminapi"
)

// markers makes secrets that can be told apart, and finds them in texts.
type markers struct {
	mu sync.Mutex
	// cores has the part of each that no escaping changes, by its kind.
	cores map[string]string
}

// plain returns a kind's marker, which has only letters and digits.
func (m *markers) plain(kind string) string {
	sum := sha256.Sum256([]byte(kind))
	return m.add(kind, "Mk"+hex.EncodeToString(sum[:11]))
}

// of returns a kind's marker with an end that URLs, JSON and XML each escape.
func (m *markers) of(kind string) string { return m.plain(kind) + "/+&=" }

func (m *markers) add(kind, core string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cores[kind] = core
	return core
}

// in returns the markers that a text has, plain, in hex or in base64, each with the text around it.
func (m *markers) in(text string) map[string]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := map[string]string{}
	for kind, core := range m.cores {
		// The start alone also finds one that was cut.
		forms := []string{core[:15], hex.EncodeToString([]byte(core))}
		for offset := range 3 {
			group := []byte(core[offset : offset+15])
			forms = append(forms, base64.StdEncoding.EncodeToString(group), base64.URLEncoding.EncodeToString(group))
		}
		for _, form := range forms {
			if at := strings.Index(text, form); at >= 0 {
				found[kind] = text[max(0, at-200):min(len(text), at+60)]
			}
		}
	}
	return found
}

// evidence is all that esb has shown or written, by its source.
type evidence map[string]string

func (e evidence) add(source, text string) { e[source] += text + "\n" }

// command notes what a command prints, as text and as JSON.
func (e evidence) command(b *bus, exit int, args ...string) {
	b.t.Helper()
	e.add("commands", b.run(exit, args...).String())
	e.add("commands", b.run(exit, append(args, "--json")...).String())
}

func (e evidence) get(b *bus, source, route string) {
	b.t.Helper()
	answer, err := b.API(http.MethodGet, route)
	check(b.t, err)
	e.add(source, string(answer))
}

// askEverything reads each route of the admin API, for each store and message.
func (e evidence) askEverything(b *bus) {
	b.t.Helper()
	e.add("metrics", b.metrics())
	for _, route := range []string{"/stores", "/processors", "/artifacts", "/flows", "/history", "/plugins"} {
		e.get(b, "the API", route)
	}
	stores, err := b.Stores()
	check(b.t, err)
	for _, s := range stores {
		if s.Depth == nil {
			e.add("the API", b.api(http.MethodGet, "/stores/"+s.Name+"/messages", "").body)
			continue
		}
		e.get(b, "the API", "/stores/"+s.Name+"/messages?limit="+fmt.Sprint(adminapi.MaxLimit))
		e.get(b, "the API", "/stores/"+s.Name+"/failures")
		messages, err := b.List(s.Name)
		check(b.t, err)
		for _, m := range messages {
			e.get(b, "the API", "/stores/"+s.Name+"/messages/"+m.ID)
			e.get(b, "bodies", "/stores/"+s.Name+"/messages/"+m.ID+"/body")
			e.get(b, "tracked events", "/track?q="+url.QueryEscape(m.ID))
		}
	}
}

// files notes each file under a folder of the installation.
func (e evidence) files(b *bus, source, folder string) {
	b.t.Helper()
	check(b.t, filepath.WalkDir(b.path(folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			e.add(source, path+"\n"+readFile(b.t, path))
		}
		return err
	}))
}

// wantOnly fails if any source has a marker but the harmless one, or if one that is named lacks that.
func (e evidence) wantOnly(t *testing.T, m *markers, harmless string, sources ...string) {
	t.Helper()
	for _, source := range slices.Sorted(maps.Keys(e)) {
		found := m.in(e[source])
		if found[harmless] != "" {
			sources = slices.DeleteFunc(sources, func(s string) bool { return s == source })
		}
		delete(found, harmless)
		for kind, around := range found {
			t.Errorf("%s: the %s is in %q", source, kind, around)
		}
	}
	if len(sources) > 0 {
		t.Errorf("the search is blind in %q: it did not find the %s", sources, harmless)
	}
}

func TestAMarkerIsFoundInEachOfItsForms(t *testing.T) {
	m := &markers{cores: map[string]string{}}
	secret := m.of("password")
	m.of("other password")
	forms := []string{secret, secret[:16], url.QueryEscape(secret), hex.EncodeToString([]byte(secret))}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(user+secret)))
	}
	for _, form := range forms {
		same(t, form, slices.Collect(maps.Keys(m.in("it is "+form))), []string{"password"})
	}
}
