// Command partners plays those whom esb talks to in this example: a payment provider that sends
// webhooks, and an ERP with the issuer of its access tokens.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const usage = `Usage: partners [FLAGS] COMMAND

  serve                   run the ERP and its issuer
  send PAYMENT CURRENCY   send a signed webhook; the same payment again is a repeat
  forge PAYMENT CURRENCY  send one whose amount was changed after it was signed
  open CURRENCY           open an account at the ERP, which starts with only EUR

`

var (
	esbAddress = flag.String("esb", "127.0.0.1:8280", "the address of esb")
	erpAddress = flag.String("erp", "127.0.0.1:9000", "the address of the ERP and its issuer")
	secrets    = flag.String("secrets", ".esb/webhooks/secrets", "the folder with webhook-secret and erp-secret")
)

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		log.Print(usage)
		flag.PrintDefaults()
	}
	flag.Parse()

	var err error
	switch command := flag.Arg(0); {
	case command == "serve" && flag.NArg() == 1:
		err = serve()
	case command == "send" && flag.NArg() == 3:
		err = send(flag.Arg(1), flag.Arg(2), signedAmount)
	case command == "forge" && flag.NArg() == 3:
		err = send(flag.Arg(1), flag.Arg(2), forgedAmount)
	case command == "open" && flag.NArg() == 2:
		err = openAccount(flag.Arg(1))
	default:
		flag.Usage()
		os.Exit(2)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func readSecret(name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(*secrets, name))
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), err
}

// call makes a request, and prints the answer's status and any ID that esb gave the message.
func call(request *http.Request) error {
	client := http.Client{Timeout: 30 * time.Second}
	answer, err := client.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	fmt.Println(strings.TrimSpace(answer.Status + " " + answer.Header.Get("ESB-Message-Id")))
	return nil
}
