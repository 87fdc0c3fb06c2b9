package command

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/core"
	"github.com/esb/esb/internal/units"
	"github.com/esb/esb/plugins/host"
)

// setting is a flag that is also an ESB_* variable and a key of the settings file.
type setting struct {
	name string
	// usage names the value between back quotes.
	usage    string
	fallback string
	list     bool
	// path makes a value in the settings file relative to the file.
	path bool
	// toggle is a flag with no value, which is true or false elsewhere.
	toggle bool
}

var (
	configPaths  = &setting{name: "config", usage: "a configuration file, .car or folder at `PATH`", fallback: "esb.xml", list: true, path: true}
	dataDir      = &setting{name: "data", usage: "the `DIR` of the server's messages, state and admin token", fallback: ".esb/data", path: true}
	pluginsDir   = &setting{name: "plugins", usage: "the `DIR` of installed plugins", fallback: ".esb/plugins", path: true}
	httpAddr     = &setting{name: "http", usage: "the `ADDR` of proxies and APIs", fallback: "127.0.0.1:8280"}
	httpsAddr    = &setting{name: "https", usage: "the `ADDR` of proxies and APIs over TLS"}
	adminAddr    = &setting{name: "admin", usage: "the `ADDR` of the admin API", fallback: "127.0.0.1:9191"}
	adminCert    = &setting{name: "admin-tls-cert", usage: "a PEM `FILE` with the admin API's certificate chain, which turns TLS on", path: true}
	adminKey     = &setting{name: "admin-tls-key", usage: "a PEM `FILE` with the admin API's private key", path: true}
	tlsCert      = &setting{name: "tls-cert", usage: "a PEM `FILE` with the certificate chain for --https", path: true}
	tlsKey       = &setting{name: "tls-key", usage: "a PEM `FILE` with the private key for --https", path: true}
	caFile       = &setting{name: "ca-file", usage: "a PEM `FILE` with more authorities to trust for backends and the admin API", path: true}
	secretsDir   = &setting{name: "secrets", usage: "a `DIR` with a file for each secret of vault-lookup", path: true}
	envFile      = &setting{name: "env-file", usage: "a `FILE` of NAME=value lines, which win over the environment in a configuration", path: true}
	usersFile    = &setting{name: "users", usage: "the htpasswd `FILE` of WSO2's RESTBasicAuthHandler", path: true}
	proxyURL     = &setting{name: "proxy", usage: "the `URL` of an http, https or socks5 proxy for backends, or env; give one with a password in the variable, as a command line is public"}
	maxBody      = &setting{name: "max-body", usage: "the largest `SIZE` of a message body", fallback: "32MiB"}
	maxMemory    = &setting{name: "max-memory", usage: "the `SIZE` of the memory for all messages in progress; by default 1GiB, or half of a smaller machine"}
	destinations = &setting{name: "allow-destination", usage: "a `HOST` that a caller's own address may lead to, or that a message may choose for credentials", list: true}
	logLevel     = &setting{name: "log-level", usage: "the least `LEVEL` to log: debug, info, warn or error", fallback: "info"}
	logFormat    = &setting{name: "log-format", usage: "the `FORMAT` of the log: text or json", fallback: "text"}
	accessLog    = &setting{name: "access-log", usage: "log a line for each request to a proxy, an API or an inbound endpoint", toggle: true}
	watch        = &setting{name: "watch", usage: "reload when the configuration or a plugin changes", toggle: true}
	wasmTimeout  = &setting{name: "wasm-timeout", usage: "the longest `TIME` of one call to a Wasm module", fallback: "5s"}
	wasmMemory   = &setting{name: "wasm-memory", usage: "the largest `SIZE` of one Wasm instance's memory", fallback: "256MiB"}
	trackFor     = &setting{name: "track-for", usage: "the `TIME` for which a message's events are kept; 0 turns tracking off and deletes them", fallback: "7d"}
	trackSize    = &setting{name: "track-size", usage: "the largest `SIZE` of the tracked events on disk", fallback: "1GiB"}

	// serverSettings are all that the settings file may hold. Each command reads those that it has flags for.
	serverSettings = []*setting{
		configPaths, dataDir, pluginsDir, httpAddr, httpsAddr, adminAddr, adminCert, adminKey, tlsCert, tlsKey, caFile, proxyURL, maxBody, maxMemory,
		destinations, logLevel, logFormat, accessLog, watch, wasmTimeout, wasmMemory, trackFor, trackSize,
		secretsDir, envFile, usersFile,
	}
	settingsFile = &setting{name: "settings", usage: "a TOML `FILE` of settings, which flags and variables override"}
)

// tokenVariable has no flag, because any user of a machine can read a command line.
const tokenVariable = "ESB_ADMIN_TOKEN"

func tokenFromEnvironment() string { return strings.TrimSpace(os.Getenv(tokenVariable)) }

func (s *setting) variable() string {
	return "ESB_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

// flags makes the flags of some settings, and --settings. The library is not told of their variables,
// because it would not say where a value came from, nor split a list of paths.
func flags(of ...*setting) []cli.Flag {
	var out []cli.Flag
	for _, s := range append(of[:len(of):len(of)], settingsFile) {
		usage := s.usage
		if s.fallback != "" {
			usage += " (default: " + s.fallback + ")"
		}
		usage += " [$" + s.variable() + "]"
		switch {
		case s.list:
			out = append(out, &cli.StringSliceFlag{Name: s.name, Usage: usage})
		case s.toggle:
			out = append(out, &cli.BoolFlag{Name: s.name, Usage: usage, DisableDefaultText: true})
		default:
			out = append(out, &cli.StringFlag{Name: s.name, Usage: usage})
		}
	}
	return out
}

// value is what a setting was given, and where, so that an error can say what to change.
type value struct {
	texts  []string
	source string
}

type settings map[*setting]value

// action gives a command its settings: a flag beats a variable, which beats the file.
func action(run func(*cli.Context, settings) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		all, err := gather(c)
		if err != nil {
			return err
		}
		return run(c, all)
	}
}

// gather returns what it could read even with an error, so that the error can be logged as was asked.
func gather(c *cli.Context) (settings, error) {
	all := settings{}
	var problem error
	if file, ok := settingsFile.given(c); ok {
		var read settings
		read, problem = readSettings(file.texts[0])
		maps.Copy(all, read)
	}
	for _, s := range serverSettings {
		if v, ok := s.given(c); ok {
			all[s] = v
		} else if len(all[s].texts) == 0 && s.fallback != "" {
			all[s] = value{[]string{s.fallback}, "--" + s.name}
		}
	}
	if problem != nil {
		return all, usageError{problem}
	}
	_, err := all.pluginOptions()
	return all, err
}

// given returns the value of the flag, or else of the variable.
func (s *setting) given(c *cli.Context) (value, bool) {
	v := value{source: "--" + s.name}
	switch text := os.Getenv(s.variable()); {
	case c.IsSet(s.name) && s.list:
		v.texts = c.StringSlice(s.name)
	case c.IsSet(s.name) && s.toggle:
		v.texts = []string{strconv.FormatBool(c.Bool(s.name))}
	case c.IsSet(s.name):
		v.texts = []string{c.String(s.name)}
	case s.list && s.path:
		v = value{filepath.SplitList(text), s.variable()}
	case s.list:
		v = value{strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), s.variable()}
	default:
		v = value{[]string{text}, s.variable()}
	}
	v.texts = trimmed(v.texts)
	return v, len(v.texts) > 0
}

// trimmed drops stray spaces, and the texts that are nothing else.
func trimmed(texts []string) []string {
	var out []string
	for _, t := range texts {
		if t = strings.TrimSpace(t); t != "" {
			out = append(out, t)
		}
	}
	return out
}

func (all settings) list(s *setting) []string { return all[s].texts }

func (all settings) text(s *setting) string {
	if texts := all[s].texts; len(texts) > 0 {
		return texts[0]
	}
	return ""
}

// isOn reads a toggle.
func (all settings) isOn(s *setting) (bool, error) {
	on, err := strconv.ParseBool(strings.ToLower(cmp.Or(all.text(s), "false")))
	if err != nil {
		return false, all.bad(s, "write true or false")
	}
	return on, nil
}

// bad refuses a setting's value.
func (all settings) bad(s *setting, advice string) error {
	return usagef("%s is %q: %s", all[s].source, all.text(s), advice)
}

func (s settings) secretPaths() core.SecretPaths {
	return core.SecretPaths{Dir: s.text(secretsDir), EnvFile: s.text(envFile), Users: s.text(usersFile)}
}

// pluginOptions reads the settings of plugins. [gather] has refused bad ones before a command runs.
func (s settings) pluginOptions() (host.Options, error) {
	o := host.Options{Dir: s.text(pluginsDir)}
	var err error
	if o.WasmTimeout, err = units.ParseDuration(s.text(wasmTimeout)); err != nil || o.WasmTimeout == 0 {
		return o, s.bad(wasmTimeout, "write a time above zero, in milliseconds or with a unit such as 5s")
	}
	if o.WasmMemory, err = units.ParseSize(s.text(wasmMemory)); err != nil || o.WasmMemory < 1<<20 || o.WasmMemory > 4<<30 {
		return o, s.bad(wasmMemory, "write a size from 1MiB to 4GiB")
	}
	return o, nil
}
