package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/esb/esb/test/internal/harness"
)

// The stores of a site. The first two each have a proxy and a processor of their own name.
const (
	orders   = "orders"
	notes    = "notes"
	rejected = "rejected"
)

var queues = []string{orders, notes}

const siteConfig = `<definitions>
  <endpoint name="backend"><address uri="BACKEND/"/></endpoint>
  <messageStore name="rejected" class="badger"/>
  <messageStore name="notes" class="badger"/>
  <messageStore name="orders" class="badger">
    <parameter name="idempotency.key">$trp:X-Number</parameter>
    <parameter name="idempotency.window">876000h</parameter>
  </messageStore>
  QUEUES
</definitions>`

const queueConfig = `
  <proxy name="%[1]s"><target><inSequence><store messageStore="%[1]s"/></inSequence></target></proxy>
  <messageProcessor name="%[1]s" class="forwarding" messageStore="%[1]s" targetEndpoint="backend">
    <parameter name="interval">0</parameter>
    <parameter name="client.retry.interval">20</parameter>
    <parameter name="max.delivery.attempts">-1</parameter>
    <parameter name="fail.status.codes">422</parameter>
    <parameter name="message.processor.failMessagesStore">rejected</parameter>
  </messageProcessor>`

const (
	deployedAnswer = "The deployed proxy answers with this text, and with no other."
	deployedConfig = `<proxy name="deployed"><target><inSequence>
  <payloadFactory media-type="text"><format>` + deployedAnswer + `</format></payloadFactory><respond/>
</inSequence></target></proxy>`
)

// site is a folder with an esb, its backend, and a data directory whose every message is known.
// Damage trials and upgrades run on sites.
type site struct {
	harness.Install
	data    string
	backend *harness.Backend
	client  *http.Client
	esb     *harness.ESB
}

func newSite(program, dir string) (*site, error) {
	backend, err := harness.NewBackend()
	if err != nil {
		return nil, err
	}
	s := &site{
		Install: harness.Install{Program: program, Dir: dir},
		backend: backend,
		client:  &http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableCompression: true}},
	}
	s.data = filepath.Join(dir, "data")
	s.Env = []string{"ESB_DATA=" + s.data}
	config := strings.NewReplacer(
		"BACKEND", backend.URL(),
		"QUEUES", fmt.Sprintf(queueConfig, orders)+fmt.Sprintf(queueConfig, notes),
	).Replace(siteConfig)
	err = errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "esb.xml"), []byte(config), 0o600),
		backend.Up(nil),
	)
	if err != nil {
		backend.Close()
		return nil, err
	}
	return s, nil
}

func (s *site) close() {
	if s.esb != nil {
		s.esb.Kill()
	}
	s.client.CloseIdleConnections()
	s.backend.Close()
}

func (s *site) start() error {
	esb, err := s.Start()
	if err == nil {
		s.esb = esb
	}
	return err
}

// ending is how an esb leaves its data directory.
type ending string

const (
	stopped ending = "stopped"
	killed  ending = "killed"
)

var endings = []ending{stopped, killed}

func (s *site) end(how ending) error {
	if how == killed {
		return kill(nil, s.esb.Process)
	}
	return s.esb.Stop()
}

// answer is a proxy's.
type answer struct {
	status   int
	id, body string
}

func (s *site) post(proxy string, header http.Header, body string) (answer, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+s.esb.HTTP+"/services/"+proxy, strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	request.Header = header
	response, err := s.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return answer{status: response.StatusCode, id: response.Header.Get("ESB-Message-Id"), body: string(text)}, err
}

// send returns the ID that comes with the 202.
func (s *site) send(m sample) (id string, err error) {
	got, err := s.post(m.store(), m.header(), m.body())
	if err == nil && got.status != http.StatusAccepted {
		err = fmt.Errorf("message %d got %d: %s", m.Number, got.status, got.body)
	}
	return got.id, err
}

func (s *site) awaitDepth(store string, want int) error {
	var depth int
	var err error
	harness.Until(func() bool {
		depth, err = s.esb.Depth(store)
		return err == nil && depth == want || s.esb.Exited()
	})
	if err == nil && depth != want {
		err = fmt.Errorf("store %s holds %d messages, and should hold %d", store, depth, want)
	}
	return err
}

// copyData makes the site's data directory a copy of another. Most of Badger's files are holes.
func (s *site) copyData(from string) error {
	return command("cp", "-a", "--sparse=always", from, s.data)
}
