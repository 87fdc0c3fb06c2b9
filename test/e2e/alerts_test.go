package e2e

import (
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestPromtoolAcceptsTheAlertRulesAndTheirTests(t *testing.T) {
	t.Parallel()
	needTool(t, "to check the alert rules", "promtool", "--version")
	rules, tests := checkout(t, "deploy/alerts.yml"), checkout(t, "deploy/alerts_test.yml")
	for _, args := range [][]string{{"check", "rules", rules}, {"test", "rules", tests}} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s rules: %v\n%s", args[0], err, out)
		}
	}
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readFile(t, rules), -1) {
		contains(t, readFile(t, tests), "alertname: "+alert[1])
	}
}

// A rule on a series or label that does not exist is valid, and never fires.
func TestTheServerHasTheSeriesThatTheAlertsAreTestedOn(t *testing.T) {
	t.Parallel()
	b := startBus(t, badgerStore, failedStore, intake, forwarder(upBackend(t, nil), inactive, toFailed))
	b.post("A")
	labels := regexp.MustCompile(`(\w+)="`)
	// shapes returns each series as its name and the names of its labels.
	shapes := func(text string) (all []string) {
		for _, series := range regexp.MustCompile(`(esb_\w+)\{(.*?)\}`).FindAllStringSubmatch(text, -1) {
			shape := series[1]
			for _, label := range labels.FindAllStringSubmatch(series[2], -1) {
				shape += " " + label[1]
			}
			all = append(all, shape)
		}
		return all
	}
	var metrics string
	await(t, "the age of the stored message", func() bool {
		r, err := b.try(http.MethodGet, "http://"+b.Admin+"/metrics", "")
		if metrics = r.body; err != nil || r.status != http.StatusOK {
			t.Fatalf("/metrics: %d, %v", r.status, err)
		}
		return strings.Contains(metrics, `esb_store_oldest_age_seconds{store="orders"}`)
	})
	served := shapes(metrics)
	for _, shape := range shapes(readFile(t, checkout(t, "deploy/alerts_test.yml"))) {
		if !slices.Contains(served, shape) {
			t.Errorf("/metrics has no series of the shape %q", shape)
		}
	}
	for _, name := range regexp.MustCompile(`esb_\w+`).FindAllString(readFile(t, checkout(t, "deploy/alerts.yml")), -1) {
		if !strings.Contains(metrics, "\n"+name+"{") && !strings.Contains(metrics, "\n"+name+" ") {
			t.Errorf("/metrics lacks %s", name)
		}
	}
	contains(t, metrics, `esb_processor_state{processor="deliver",state="deactivated"} 1`,
		`esb_store_parking{store="failed"} 1`, `esb_store_parking{store="orders"} 0`, `esb_store_up{store="orders"} 1`)
}
