// Command screenshot takes the README's picture of the console. It needs Chromium, and half a minute:
//
//	go run ./test/screenshot docs/console.png
package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/esb/esb/test/build"
	"github.com/esb/esb/test/internal/harness"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: go run ./test/screenshot FILE.png")
		os.Exit(2)
	}
	err := run(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(file string) error {
	dir, err := os.MkdirTemp("", "esb-screenshot-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	program, err := build.Plain(dir, "cmd/esb")
	if err != nil {
		return err
	}
	shop, err := harness.NewBackend()
	if err != nil {
		return err
	}
	defer shop.Close()
	err = shop.Up(func(w http.ResponseWriter, r harness.Request) {
		if strings.Contains(r.Body, `"quantity":-`) {
			http.Error(w, `{"error":"quantity must be positive"}`, http.StatusInternalServerError)
		}
	})
	if err != nil {
		return err
	}
	err = os.WriteFile(filepath.Join(dir, "esb.xml"), []byte(configuration(shop.URL())), 0o600)
	if err != nil {
		return err
	}
	install := harness.Install{Program: program, Dir: dir}
	esb, err := install.Start()
	if err != nil {
		return err
	}
	defer esb.Kill()
	// The traffic goes on while the picture is taken, since the console's rates are of the last seconds.
	ctx, stopTraffic := context.WithCancel(context.Background())
	defer stopTraffic()
	sent := make(chan error, 1)
	go func() { sent <- sendTraffic(ctx, esb.HTTP) }()
	time.Sleep(20 * time.Second)
	link, err := install.Run("console", "--admin", esb.Admin)
	if err != nil {
		return err
	}
	picture, err := capture(strings.TrimSpace(link.Stdout))
	if err != nil {
		return err
	}
	stopTraffic()
	err = <-sent
	if err != nil {
		return err
	}
	return os.WriteFile(file, picture, 0o644)
}

// configuration has three flows: one that will stop, one that parks, and one that is healthy.
func configuration(backend string) string {
	const flow = `
		<proxy name="%[1]sProxy"><target><inSequence><store messageStore="%[2]s"/></inSequence></target></proxy>
		<messageStore name="%[2]s" class="badger"/>
		<endpoint name="%[2]s-api"><address uri="%[3]s"/></endpoint>
		<messageProcessor name="%[2]s-forwarder" class="forwarding" messageStore="%[2]s" targetEndpoint="%[2]s-api">
			<parameter name="interval">0</parameter>
			<parameter name="client.retry.interval">500</parameter>%[4]s
		</messageProcessor>`
	const parks = `
		<parameter name="max.delivery.attempts">1</parameter>
		<parameter name="message.processor.failMessagesStore">invoices-failed</parameter>`
	return `<definitions><messageStore name="invoices-failed" class="badger"/>` +
		fmt.Sprintf(flow, "Orders", "orders", backend, `<parameter name="max.delivery.attempts">4</parameter>`) +
		fmt.Sprintf(flow, "Invoices", "invoices", backend, parks) +
		fmt.Sprintf(flow, "Shipments", "shipments", backend, "") +
		`</definitions>`
}

// sendTraffic sends orders until ctx ends, and some of them are refused.
func sendTraffic(ctx context.Context, address string) error {
	for i := 0; ctx.Err() == nil; i++ {
		for proxy, quantity := range map[string]int{"Orders": 20 - i, "Invoices": 8 - i%10, "Shipments": 1} {
			order := strings.NewReader(fmt.Sprintf(`{"sku":"A-100","quantity":%d}`, quantity))
			answer, err := http.Post("http://"+address+"/services/"+proxy+"Proxy", "application/json", order)
			if err != nil {
				return err
			}
			answer.Body.Close()
			if answer.StatusCode != http.StatusAccepted {
				return fmt.Errorf("%sProxy answered %s", proxy, answer.Status)
			}
		}
		time.Sleep(300 * time.Millisecond)
	}
	return nil
}

func capture(link string) ([]byte, error) {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"),
		// The browser has no business beyond loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // Chromium has none for root
	}
	ctx, cancelTime := context.WithTimeout(context.Background(), harness.Patience)
	defer cancelTime()
	ctx, cancelBrowser := chromedp.NewExecAllocator(ctx, options...)
	defer cancelBrowser()
	ctx, cancelTab := chromedp.NewContext(ctx)
	defer cancelTab()
	err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 860), chromedp.Navigate(link), chromedp.WaitVisible(".band .rate"))
	if err != nil {
		return nil, err
	}
	return chromedp.Run(ctx, chromedp.CaptureScreenshot())
}
