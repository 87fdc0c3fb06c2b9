package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
)

// erp books payments, and is the issuer of its own access tokens. It is a prop, and no model for a
// real issuer: it has one client and one token, which lasts as long as that client's secret.
type erp struct {
	mu       sync.Mutex
	secret   string
	token    string
	accounts map[string]bool
}

func serve() error {
	e := &erp{accounts: map[string]bool{"EUR": true}}
	if err := e.followSecret(); err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", e.inTurn(e.issue))
	routes.HandleFunc("POST /payments", e.inTurn(e.book))
	routes.HandleFunc("PUT /accounts/{currency}", e.inTurn(e.open))

	listener, err := net.Listen("tcp", *erpAddress)
	if err != nil {
		return err
	}
	fmt.Println("erp: listening on", listener.Addr())
	return http.Serve(listener, routes)
}

// inTurn serves one request at a time, each with the secret as it is then.
func (e *erp) inTurn(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if err := e.followSecret(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		handle(w, r)
	}
}

// followSecret voids the token when the secret's file has changed.
func (e *erp) followSecret() error {
	secret, err := readSecret("erp-secret")
	if err == nil && (e.token == "" || secret != e.secret) {
		e.secret, e.token = secret, rand.Text()
	}
	return err
}

func (e *erp) issue(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	client, secret, _ := r.BasicAuth()
	if client != "esb" || secret != e.secret {
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, `{"error":"invalid_client"}`)
		return
	}
	fmt.Println("issuer: gave a token")
	fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":3600}`, e.token)
}

func (e *erp) book(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+e.token {
		http.Error(w, "the token is not valid", http.StatusUnauthorized)
		return
	}
	var received event
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&received); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p := received.Data
	if !e.accounts[p.Currency] {
		fmt.Printf("erp: refused %q\n", p.ID)
		http.Error(w, "no account in "+p.Currency, http.StatusUnprocessableEntity)
		return
	}
	fmt.Printf("erp: booked %q, %d %s\n", p.ID, p.Amount, p.Currency)
}

func (e *erp) open(w http.ResponseWriter, r *http.Request) {
	e.accounts[r.PathValue("currency")] = true
	w.WriteHeader(http.StatusCreated)
}

// openAccount asks the running ERP to take payments in a currency.
func openAccount(currency string) error {
	request, err := http.NewRequest(http.MethodPut, "http://"+*erpAddress+"/accounts/"+url.PathEscape(currency), nil)
	if err != nil {
		return err
	}
	return call(request)
}
