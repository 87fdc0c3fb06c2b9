package tracing

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/credentials"

	"github.com/esb/esb/internal/credential"
)

// collector is where spans go, and how.
type collector struct {
	url *url.URL
	// protocol is one of the values of OTEL_EXPORTER_OTLP_PROTOCOL.
	protocol string
	headers  map[string]string
	gzip     bool
	timeout  time.Duration
	// tls is nil for a URL with http.
	tls *tls.Config
}

func readCollector(v *variables) collector {
	c := collector{
		protocol: v.choice(v.ofExporter("PROTOCOL"), "http/protobuf", "http/json", "grpc"),
		headers:  readHeaders(v),
		gzip:     v.choice(v.ofExporter("COMPRESSION"), "none", "gzip") == "gzip",
		timeout:  v.milliseconds(v.ofExporter("TIMEOUT"), 10_000, 0),
	}
	c.url = readURL(v, c.protocol == "grpc")
	if c.url == nil {
		return c
	}
	if c.url.Scheme == "https" {
		c.tls = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: readAuthorities(v), Certificates: readClientCertificate(v)}
		return c
	}
	for _, option := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"} {
		if name := v.ofExporter(option); v.text(name) != "" {
			v.refuse(name, "is for TLS, but the collector's URL starts with http://; write https://")
		}
	}
	return c
}

// readURL returns nil after a finding, which does not quote the URL: it may hold a password.
func readURL(v *variables, isGRPC bool) *url.URL {
	name := v.ofExporter("ENDPOINT")
	standard := "http://localhost:4318"
	if isGRPC {
		standard = "http://localhost:4317"
	}
	text := cmp.Or(v.text(name), standard)
	if isGRPC && !strings.Contains(text, "://") {
		scheme := "https://"
		if v.flag(v.ofExporter("INSECURE")) {
			scheme = "http://"
		}
		text = scheme + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		v.refuse(name, "is no URL with http or https; write one such as http://localhost:4318")
	case u.User != nil || u.RawQuery != "":
		v.refuse(name, "cannot have a user or a query; put credentials in OTEL_EXPORTER_OTLP_HEADERS")
	case isGRPC && strings.Trim(u.Path, "/") != "":
		v.refuse(name, "has a path, which the protocol grpc does not use; remove it")
	case !isGRPC && name == "OTEL_EXPORTER_OTLP_ENDPOINT":
		u.Path = strings.TrimSuffix(u.Path, "/") + "/v1/traces"
		return u
	case !isGRPC && u.Path == "":
		u.Path = "/"
		return u
	default:
		return u
	}
	return nil
}

func readHeaders(v *variables) map[string]string {
	name := v.ofExporter("HEADERS")
	credential.Remember(v.text(name))
	headers := v.pairs(name)
	for key, value := range headers {
		credential.Remember(value)
		// A collector may quote the token of "Bearer TOKEN" without its scheme.
		_, token, _ := strings.Cut(value, " ")
		credential.Remember(token)
		if !httpguts.ValidHeaderFieldName(key) || !httpguts.ValidHeaderFieldValue(value) {
			v.refuse(name, "has a name or a value that no header can have")
		}
	}
	return headers
}

// readAuthorities returns nil for the system's.
func readAuthorities(v *variables) *x509.CertPool {
	name := v.ofExporter("CERTIFICATE")
	if v.text(name) == "" {
		return nil
	}
	pem, err := os.ReadFile(v.text(name))
	if err != nil {
		v.refuse(name, "cannot be read: %v", err)
		return nil
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		v.refuse(name, "names a file with no certificate in PEM form")
	}
	return authorities
}

func readClientCertificate(v *variables) []tls.Certificate {
	certificate := v.ofExporter("CLIENT_CERTIFICATE")
	key := v.ofExporter("CLIENT_KEY")
	if v.text(certificate) == "" && v.text(key) == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(v.text(certificate), v.text(key))
	if err != nil {
		v.refuse(certificate, "and %s must name the PEM files of a certificate and its key: %v", key, err)
		return nil
	}
	return []tls.Certificate{pair}
}

func (c collector) exporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if c.protocol == "grpc" {
		return otlptracegrpc.New(ctx, c.grpcOptions()...)
	}
	return otlptracehttp.New(ctx, c.httpOptions()...)
}

func (c collector) grpcOptions() []otlptracegrpc.Option {
	options := []otlptracegrpc.Option{
		otlptracegrpc.WithEndpointURL(c.url.String()),
		otlptracegrpc.WithHeaders(c.headers),
		otlptracegrpc.WithTimeout(c.timeout),
	}
	if c.tls != nil {
		options = append(options, otlptracegrpc.WithTLSCredentials(credentials.NewTLS(c.tls)))
	}
	if c.gzip {
		options = append(options, otlptracegrpc.WithCompressor("gzip"))
	}
	return options
}

func (c collector) httpOptions() []otlptracehttp.Option {
	encoding := otlptracehttp.EncodingProtobuf
	if c.protocol == "http/json" {
		encoding = otlptracehttp.EncodingJSON
	}
	compression := otlptracehttp.NoCompression
	if c.gzip {
		compression = otlptracehttp.GzipCompression
	}
	options := []otlptracehttp.Option{
		otlptracehttp.WithEndpointURL(c.url.String()),
		otlptracehttp.WithHeaders(c.headers),
		otlptracehttp.WithTimeout(c.timeout),
		otlptracehttp.WithEncoding(encoding),
		otlptracehttp.WithCompression(compression),
	}
	if c.tls != nil {
		options = append(options, otlptracehttp.WithTLSClientConfig(c.tls))
	}
	return options
}
