package core

import (
	"bytes"
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWarningsOfAnExpiryBeginAsTimePasses(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		lives        []time.Duration
		quiet, until time.Duration
		want         string
	}{
		{[]time.Duration{90 * day}, 76 * day, 77 * day, "is about to expire"},
		{[]time.Duration{4 * day}, 3 * day, 5 * day, "has expired"},
		// An authority has been issued again, and both are in the file.
		{[]time.Duration{day, 90 * day, 2 * day}, 76 * day, 77 * day, "is about to expire"},
	} {
		synctest.Test(t, func(t *testing.T) {
			files := &tlsFiles{}
			for _, life := range c.lives {
				issued := &x509.Certificate{Subject: pkix.Name{CommonName: "a"}, NotBefore: time.Now(), NotAfter: time.Now().Add(life)}
				files.all = append(files.all, certificate{issued, "--ca-file"})
			}
			logUntil := func(end time.Time) string {
				var log bytes.Buffer
				running, stop := context.WithDeadline(t.Context(), end)
				defer stop()
				r := &Runner{running: running, logger: slog.New(slog.NewTextHandler(&log, nil))}
				r.tls.Store(files)
				r.watchExpiries()
				return log.String()
			}
			began := time.Now()
			early := logUntil(began.Add(c.quiet))
			late := logUntil(began.Add(c.until))
			if early != "" || !strings.Contains(late, c.want) {
				t.Errorf("%+v: logged %.200q, and then %.200q", c, early, late)
			}
		})
	}
}
