package broker

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/esb/esb/sdk"
)

// Message is a message as a broker has it.
type Message struct {
	ID   string
	Kind Kind
	Body []byte
	// Map is the content of the kind Map. Its values and those of Properties are nil, bool, int8,
	// int16, int32, int64, float32, float64, string or []byte; any other is shown as text.
	Map, Properties map[string]any

	ContentType, ContentEncoding string
	CorrelationID, Type          string
	Destination, ReplyTo         string
	Priority                     int
	Timestamp, Expiration        time.Time
	Persistent                   bool
	Redeliveries                 int
	// Returns is how often the broker has taken the message back, where that tells its place: see [Taker].
	Returns int

	// Damage is why the message cannot be read. Body then holds its raw content.
	Damage error
	// Token is what its link needs to acknowledge it.
	Token any
}

// Kind is what a message's body is.
type Kind int

// The kinds of body.
const (
	Bytes Kind = iota
	Text
	Map
)

// The stored format. recordProperty holds all of a record but its body, in the record's own
// versioned encoding and then in base 64. Where that is too long for a broker, it holds inBody,
// and the body is the whole record.
const (
	recordProperty = "esbRecord"
	inBody         = "body"
)

// ErrJavaObject is the damage of a message that only a JVM can read.
var ErrJavaObject = errors.New("it is a serialised Java object, as WSO2's stores write them, which esb cannot read")

var javaMagic = []byte{0xac, 0xed, 0x00, 0x05}

// Bare returns a message with a record's body, as text if that is what it holds.
func Bare(r *sdk.Record) *Message {
	m := &Message{
		ID: r.ID, Body: r.Body, Properties: map[string]any{}, Timestamp: time.Now(),
		ContentType: Header(r, "Content-Type"), ContentEncoding: Header(r, "Content-Encoding"),
	}
	if m.ContentEncoding == "" && isTextual(m.ContentType) && utf8.Valid(r.Body) {
		m.Kind = Text
	}
	return m
}

func isTextual(contentType string) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	mediaType = strings.TrimSpace(mediaType)
	return mediaType == "" || strings.HasPrefix(mediaType, "text/") ||
		slices.ContainsFunc([]string{"json", "xml", "form-urlencoded", "yaml"}, func(end string) bool { return strings.HasSuffix(mediaType, end) })
}

// Keep adds all that a store must keep of a record. Room is the longest property that the broker
// takes, or 0 for any.
func (m *Message) Keep(r *sdk.Record, room int) {
	rest := *r
	rest.Body = nil
	encoded, _ := rest.MarshalBinary() // it cannot fail
	if room == 0 || base64.StdEncoding.EncodedLen(len(encoded)) <= room {
		m.Properties[recordProperty] = base64.StdEncoding.EncodeToString(encoded)
		return
	}
	m.Body, _ = r.MarshalBinary()
	m.Kind, m.ContentType, m.ContentEncoding, m.Properties = Bytes, "application/octet-stream", "", map[string]any{recordProperty: inBody}
}

// Record returns the record that [Message.Keep] kept, or else one made of what another program
// sent, which foreign then says. After an error its body is the raw content.
func (m *Message) Record() (r *sdk.Record, foreign bool, unreadable error) {
	unreadable = m.Damage
	if kept, ours := m.Properties[recordProperty].(string); ours && unreadable == nil {
		if r, unreadable = m.kept(kept); unreadable == nil {
			return r, false, nil
		}
		unreadable = fmt.Errorf("the property %s: %w", recordProperty, unreadable)
	} else if unreadable == nil && bytes.HasPrefix(m.Body, javaMagic) {
		unreadable = ErrJavaObject
	}
	r = &sdk.Record{ID: m.ID, StoredAt: m.Timestamp.UTC(), Method: "POST", Body: m.Body}
	if !isHeader("Id", r.ID) || r.ID == "" {
		r.ID = fmt.Sprintf("%s%.12x#%.12s", sdk.Unnamed, sha256.Sum256(m.Body), rand.Text())
	}
	addProperties(r, m.Properties)
	if m.ContentType != "" {
		SetHeader(r, "Content-Type", m.ContentType)
	}
	if m.ContentEncoding != "" && !strings.Contains(strings.ToLower(m.ContentEncoding), "utf") { // some senders put the charset here
		SetHeader(r, "Content-Encoding", m.ContentEncoding)
	}
	return r, true, unreadable
}

func (m *Message) kept(property string) (*sdk.Record, error) {
	r := &sdk.Record{}
	if property == inBody {
		return r, r.UnmarshalBinary(m.Body)
	}
	encoded, err := base64.StdEncoding.DecodeString(property)
	if err == nil {
		err = r.UnmarshalBinary(encoded)
	}
	r.Body = m.Body
	return r, err
}

// SetContentType labels a foreign message's record. A broker's text is UTF-8, whatever the type says.
func SetContentType(r *sdk.Record, contentType string, kind Kind) {
	mediaType, params, err := mime.ParseMediaType(contentType)
	beyondASCII := func(c byte) bool { return c >= utf8.RuneSelf }
	if err == nil && kind == Text && !strings.EqualFold(params["charset"], "UTF-8") &&
		(params["charset"] != "" || !strings.HasSuffix(mediaType, "json") && slices.ContainsFunc(r.Body, beyondASCII)) {
		params["charset"] = "UTF-8"
		contentType = mime.FormatMediaType(mediaType, params)
	}
	SetHeader(r, "Content-Type", contentType)
}
