package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

// splitRequests are timed for each subject in a round.
const splitRequests = 9

// splitForm is a kind of body: head, its parts, tail. Splitting and joining it gives joined, with the parts at %s.
type splitForm struct{ name, contentType, head, part, separator, tail, joined string }

var splitForms = []splitForm{
	{"json", "application/json", `{"items":[`, `{"n":%d,"sku":"TEA-1042"}`, ",", `]}`, "[%s]"},
	{"xml", "application/xml", `<order>`, `<item><n>%d</n><sku>TEA-1042</sku></item>`, "", `</order>`, "<order>%s</order>"},
}

const splitAndJoin = `
	<proxy name="json"><target><inSequence>
		<iterate expression="json-eval($.items)"><target><sequence>
			<aggregate><onComplete expression="json-eval($)"><respond/></onComplete></aggregate>
		</sequence></target></iterate>
	</inSequence></target></proxy>
	<proxy name="xml"><target><inSequence>
		<iterate expression="//item" preservePayload="true"><target><sequence>
			<aggregate><onComplete expression="//item"><respond/></onComplete></aggregate>
		</sequence></target></iterate>
	</inSequence></target></proxy>`

// compareSplits times one request at a time, of few parts and of ten times as many in turn, on one server.
func (b *bench) compareSplits(ctx context.Context, sc scenario) error {
	r, err := b.newRig(ctx, sc, sc.subjects[0])
	defer r.close()
	if err != nil {
		return err
	}
	many := max(min(10_000, b.messages)/10, 1) * 10
	counts := []int{many / 10, many}
	for _, form := range splitForms {
		results := make([][]result, len(counts))
		var longer []float64
		for round := range b.rounds {
			times := make([][]time.Duration, len(counts))
			for turn := range splitRequests * len(counts) {
				i := turn % len(counts)
				took, err := form.time(r.ctx, r.addr, counts[i])
				if err != nil {
					return err
				}
				times[i] = append(times[i], took)
			}
			for i, each := range times {
				slices.Sort(each)
				memory, _ := r.nodes[0].AnonymousMemory() // 0 is reported as not measured
				results[i] = append(results[i], result{messages: counts[i], elapsed: each[len(each)/2], memory: memory})
				fmt.Fprintf(b.progress, "%s-%s, %d parts, round %d: %v a request\n", sc.name, form.name, counts[i], round+1, results[i][round].elapsed)
			}
			longer = append(longer, results[1][round].elapsed.Seconds()/results[0][round].elapsed.Seconds())
		}
		writeRows(b.out, scenario{name: sc.name + "-" + form.name, subjects: sc.subjects}, results)
		fmt.Fprintf(&b.notes, "\n%s-%s: %d parts take %s times as long as %d.\n", sc.name, form.name, counts[1], spread("%.1f", longer), counts[0])
	}
	return nil
}

// time sends one request, whose answer must have all its parts in their order.
func (f splitForm) time(ctx context.Context, addr string, count int) (time.Duration, error) {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(f.part, i)
	}
	all := strings.Join(parts, f.separator)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+addr+"/services/"+f.name, strings.NewReader(f.head+all+f.tail))
	if err != nil {
		return 0, err
	}
	req.Header.Set("Content-Type", f.contentType)
	began := time.Now()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	took := time.Since(began)
	if err == nil && (resp.StatusCode != http.StatusOK || string(body) != fmt.Sprintf(f.joined, all)) {
		err = fmt.Errorf("%d parts of %s came back as %s: %.200s", count, f.name, resp.Status, body)
	}
	return took, err
}
