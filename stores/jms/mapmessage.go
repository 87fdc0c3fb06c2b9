package jms

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/xml"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/esb/esb/stores/internal/broker"
)

// A map message is mediated as WSO2 shows it: an element for each entry, inside <JMSMap>. Attributes
// of esb's own keep a type, a key that is no XML name, and a text that XML cannot hold.
const mapNamespace = "http://axis.apache.org/axis2/java/transports/jms/map-payload"

type mapPayload struct {
	XMLName xml.Name
	Entries []mapEntry `xml:",any"`
}

type mapEntry struct {
	XMLName  xml.Name
	Key      string `xml:"key,attr,omitempty"`
	Type     string `xml:"type,attr,omitempty"`
	Encoding string `xml:"encoding,attr,omitempty"`
	Value    string `xml:",chardata"`
}

var xmlName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)

func writeMap(entries map[string]any) []byte {
	payload := mapPayload{XMLName: xml.Name{Space: mapNamespace, Local: "JMSMap"}}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		e := mapEntry{XMLName: xml.Name{Local: key}}
		if !xmlName.MatchString(key) {
			e.XMLName.Local, e.Key = "entry", key
		}
		e.Type, e.Value = broker.Format(entries[key])
		if !utf8.ValidString(e.Value) || strings.ContainsFunc(e.Value, func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) || r == 0xfffe || r == 0xffff }) {
			e.Encoding, e.Value = "base64", base64.StdEncoding.EncodeToString([]byte(e.Value))
		}
		payload.Entries = append(payload.Entries, e)
	}
	text, _ := xml.Marshal(payload) // its names are checked, and nothing else can fail
	return bytes.ReplaceAll(text, []byte(` xmlns=""`), nil)
}

// parseMap returns the entries of a body that is a <JMSMap>.
func parseMap(body []byte) (map[string]any, bool) {
	var payload mapPayload
	if !bytes.Contains(body, []byte(mapNamespace)) || xml.Unmarshal(body, &payload) != nil || payload.XMLName != (xml.Name{Space: mapNamespace, Local: "JMSMap"}) {
		return nil, false
	}
	entries := map[string]any{}
	for _, e := range payload.Entries {
		if text, err := base64.StdEncoding.DecodeString(e.Value); e.Encoding == "base64" && err == nil {
			e.Value = string(text)
		}
		entries[cmp.Or(e.Key, e.XMLName.Local)] = broker.Parse(e.Type, e.Value)
	}
	return entries, true
}
