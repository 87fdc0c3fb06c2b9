package search

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/sdk"
)

// failure is the last thing that went wrong with a message. Its text is not masked.
type failure struct {
	at     time.Time
	status int
	text   string
}

// lastFailure returns why a message is parked, or else its latest failed attempt.
func lastFailure(r *sdk.Record) (last failure, failed bool) {
	if f := r.Failure; f != nil {
		return failure{f.At, f.Status, f.Error}, true
	}
	attempts := message.AttemptsOf(r)
	// An action has the whole of an error that the history shortens.
	if try := attempts.LastTry(); try.Count > 0 {
		return failure{try.At, try.Status, try.Error}, true
	}
	if len(attempts.History) == 0 {
		return failure{}, false
	}
	line := attempts.History[len(attempts.History)-1]
	return failure{line.At, line.Status, line.Error}, true
}

var causeForm = regexp.MustCompile(`^[0-9a-f]{16}$`)

// causeOf names a group. The name is the same on every node and after a restart.
func causeOf(status int, general string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s", status, general))
	return fmt.Sprintf("%x", sum[:8])
}

// varies stands for what differs from one message to the next.
const varies = "…"

var (
	batchPrefix = regexp.MustCompile(`^in a batch of \d+: `)
	queryValue  = regexp.MustCompile(`([?&][\w.%\[\]-]+=)[^&\s"]*`)
	// technicalTerm has digits, and is the same for every message.
	technicalTerm = regexp.MustCompile(`(?i)^(v\d{1,2}(\.\d)?|x509|utf-?\d+|iso-8859-\d+|(http|tls|tcp|udp|ipv|sha|md|base|oauth|soap|int|float)-?[\d.]{1,3}|.+\.xml(:\d+)+)$`)
	hostName      = regexp.MustCompile(`^\pL[\pL\d-]*(\.[\pL\d-]+)*\.\pL+$`)
)

// generalise returns an error without what differs between messages that failed for one reason:
// the message's ID and key, a query's values, addresses of e-mail, and words with digits, such as numbers,
// ports, times and durations. It keeps hosts, the names of artifacts, and codes.
func generalise(text string, r *sdk.Record) string {
	text = strings.ToValidUTF8(text[len(batchPrefix.FindString(text)):], "\uFFFD")
	if strings.Contains(text, "?") {
		text = queryValue.ReplaceAllString(text, "${1}"+varies)
	}
	key := message.BusinessKey(r)
	var out strings.Builder
	var previous string
	for text != "" {
		gap, word := nextWord(text)
		text = text[len(gap)+len(word):]
		out.WriteString(gap)
		switch {
		case word == "" || isNamedBy(previous, gap, word):
			out.WriteString(word)
		case word == r.ID || word == key:
			out.WriteString(varies)
		default:
			out.WriteString(generaliseWord(word, strings.HasSuffix(gap, "//")))
		}
		previous = word
	}
	return out.String()
}

// nextWord returns the first word and what is before it. Punctuation between letters or digits is
// part of a word, so that a UUID, a time, or a host with its port is one.
func nextWord(text string) (gap, word string) {
	start := strings.IndexFunc(text, isInWord)
	if start < 0 {
		return text, ""
	}
	for i, c := range text[start:] {
		if isInWord(c) {
			continue
		}
		following, _ := utf8.DecodeRuneInString(text[start+i+1:])
		if !strings.ContainsRune("-.:+@", c) || !isInWord(following) {
			return text[:start], text[start : start+i]
		}
	}
	return text[:start], text[start:]
}

func isInWord(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) || c == '_' || c == '%' }

// isNamedBy reports whether the word before another says that this is a code or a name, which tells causes apart.
func isNamedBy(previous, gap, word string) bool {
	switch strings.ToLower(previous) {
	case "answered", "status", "http", "code", "errorcode", "error_code", "errno", "sqlstate":
		return strings.Trim(gap, ` :="`) == ""
	case "error", "fault":
		return gap == " "
	case "lookup":
		return gap == " " && unicode.IsLetter(rune(word[0]))
	case "endpoint", "store", "sequence", "template", "processor", "property", "queue", "topic", "plugin", "mediator", "header", "field":
		return gap == ` "`
	}
	return false
}

func generaliseWord(word string, followsScheme bool) string {
	if !strings.ContainsAny(word, "0123456789@") {
		return word
	}
	host, port, hasPort := strings.Cut(word, ":")
	switch {
	case unicode.IsLetter(rune(word[0])) && technicalTerm.MatchString(word):
		return word
	case !hasPort && (followsScheme || isHost(host)):
		return word
	case hasPort && strings.Trim(port, "0123456789") == "" && (isHost(host) || unicode.IsLetter(rune(host[0]))):
		return host + ":" + varies
	}
	return varies
}

// isHost wants two dots in a name, or else invoice-17.pdf would be one.
func isHost(word string) bool {
	if strings.Count(word, ".") < 2 {
		return false
	}
	_, err := netip.ParseAddr(word)
	return err == nil || hostName.MatchString(word)
}
