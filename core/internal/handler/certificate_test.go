package handler

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

type issued struct {
	*x509.Certificate
	key *ecdsa.PrivateKey
}

// issue signs a certificate that lasts a day unless edit says otherwise. With a zero issuer it signs itself.
func issue(t *testing.T, by issued, name string, edit func(*x509.Certificate)) issued {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: time.Now(), NotAfter: time.Now().Add(24 * time.Hour)}
	edit(template)
	if by.key == nil {
		by = issued{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, by.Certificate, key.Public(), by.key)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return issued{parsed, key}
}

func asAuthority(c *x509.Certificate) {
	c.IsCA = true
	c.BasicConstraintsValid = true
}

func forClients(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} }

func trusting(root issued, names ...string) *clientCertificate {
	verdicts, _ := lru.New[digest, verdict](maxVerdicts)
	h := &clientCertificate{roots: x509.NewCertPool(), names: names, verdicts: verdicts}
	h.roots.AddCert(root.Certificate)
	return h
}

// holderOf returns the caller's name, or "refused".
func holderOf(h *clientCertificate, chain ...issued) string {
	r := &Request{Request: &http.Request{TLS: &tls.ConnectionState{}}}
	for _, c := range chain {
		r.TLS.PeerCertificates = append(r.TLS.PeerCertificates, c.Certificate)
	}
	if h.Check(r) != nil {
		return "refused"
	}
	return r.Caller
}

func TestACertificateNeedsItsAuthorityItsTimeItsUsageAndAName(t *testing.T) {
	root := issue(t, issued{}, "root", asAuthority)
	otherRoot := issue(t, issued{}, "root", asAuthority)
	middle := issue(t, root, "middle", asAuthority)
	shop := issue(t, root, "The Shop", forClients)
	leaf := func(edit func(*x509.Certificate)) []issued { return []issued{issue(t, root, "", edit)} }
	shopWith := func(edit func(*x509.Certificate)) []issued { return []issued{issue(t, root, "The Shop", edit)} }
	anyone, listed := trusting(root), trusting(root, "The Shop", "bank.example", "spiffe://corp/erp")
	for name, c := range map[string]struct {
		chain          []issued
		anyone, listed string
	}{
		"common name":       {[]issued{shop}, "The Shop", "The Shop"},
		"DNS name":          {leaf(func(c *x509.Certificate) { c.DNSNames = []string{"a.example", "BANK.example"} }), "a.example", "bank.example"},
		"URI":               {leaf(func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "spiffe", Host: "corp", Path: "/erp"}} }), "spiffe://corp/erp", "spiffe://corp/erp"},
		"another name":      {[]issued{issue(t, root, "The Shop 2", forClients), shop}, "The Shop 2", "refused"},
		"no name":           {leaf(forClients), "refused", "refused"},
		"intermediate":      {[]issued{issue(t, middle, "The Shop", forClients), middle}, "The Shop", "The Shop"},
		"no intermediate":   {[]issued{issue(t, middle, "The Shop", forClients)}, "refused", "refused"},
		"signed by a leaf":  {[]issued{issue(t, shop, "bank.example", forClients), shop}, "refused", "refused"},
		"another authority": {[]issued{issue(t, otherRoot, "The Shop", forClients), otherRoot}, "refused", "refused"},
		"for servers":       {shopWith(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }), "refused", "refused"},
		"expired":           {shopWith(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Hour) }), "refused", "refused"},
		"early":             {shopWith(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }), "refused", "refused"},
		"too many":          {slices.Repeat([]issued{shop}, maxChain+1), "refused", "refused"},
		"none":              {nil, "refused", "refused"},
	} {
		for range 2 {
			if holderOf(anyone, c.chain...) != c.anyone || holderOf(listed, c.chain...) != c.listed {
				t.Errorf("%s: got %q and %q", name, holderOf(anyone, c.chain...), holderOf(listed, c.chain...))
			}
		}
	}
}

func TestACallerIsRefusedOnceAnyCertificateOfItsChainHasExpired(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := issue(t, issued{}, "root", asAuthority)
		middle := issue(t, root, "middle", func(c *x509.Certificate) {
			asAuthority(c)
			c.NotAfter = time.Now().Add(time.Hour)
		})
		h, shop := trusting(root), issue(t, middle, "shop", forClients)
		before := holderOf(h, shop, middle)
		time.Sleep(time.Hour + time.Second)
		after := holderOf(h, shop, middle)
		if before != "shop" || after != "refused" {
			t.Errorf("got %q, and then %q", before, after)
		}
	})
}
