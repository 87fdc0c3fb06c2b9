package admin

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Certificate is one that the server offers or trusts.
type Certificate struct {
	// Flag names the file that it is in: a flag, or an attribute such as "tls cert=client.pem".
	Flag     string
	Subject  string
	NotAfter time.Time
	// Expiring says that it has expired or soon will.
	Expiring bool
}

var (
	certificateExpiry = prometheus.NewDesc("esb_certificate_expiry_timestamp_seconds",
		"When a certificate that esb offers or trusts expires.", []string{"flag", "subject"}, nil)
	certificatesExpiring = prometheus.NewDesc("esb_certificates_expiring",
		"Certificates that have expired, or soon will.", nil, nil)
)

// certificateCollector asks for the certificates when it is scraped.
type certificateCollector func() []Certificate

func (certificateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- certificateExpiry
	out <- certificatesExpiring
}

func (list certificateCollector) Collect(out chan<- prometheus.Metric) {
	expiring := 0.0
	for _, c := range list() {
		subject := strings.ToValidUTF8(c.Subject, "?")
		out <- prometheus.MustNewConstMetric(certificateExpiry, prometheus.GaugeValue, float64(c.NotAfter.Unix()), c.Flag, subject)
		if c.Expiring {
			expiring++
		}
	}
	out <- prometheus.MustNewConstMetric(certificatesExpiring, prometheus.GaugeValue, expiring)
}
