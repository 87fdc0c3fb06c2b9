package load

import (
	"path/filepath"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/core/internal/message"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/xmltree"
	"github.com/esb/esb/sdk"
)

func (l *loader) addEntry(e *config.Element) {
	key := e.Need("key")
	if !l.Names.Define(flow.KindEntry, key) {
		e.Skip()
		return
	}
	name := key.Trimmed()
	// An entry that holds a sequence or an endpoint is that artifact, under the entry's key.
	switch sequence, endpoint, src := e.Child("sequence"), e.Child("endpoint"), e.Attr("src"); {
	case sequence != nil:
		sequence.Attr("name")
		l.Names.Building(flow.KindSequence, name)
		if s := l.mediators.NamedSequence(name, sequence); l.Names.Define(flow.KindSequence, key) {
			l.Sequences[name] = s
		}
	case endpoint != nil:
		l.Names.Building(flow.KindEndpoint, name)
		if built := l.mediators.Endpoint(endpoint); l.Names.Define(flow.KindEndpoint, key) {
			l.Endpoints[name] = built
		}
	case !src.Empty():
		e.Text()
		l.Entries[name] = readEntry(src)
	default:
		l.Entries[name] = mediator.InlineValue(e)
	}
}

func readEntry(src config.Value) message.Value {
	path, isFile := src.LocalPath()
	if !isFile {
		return message.Value{}
	}
	if src.File().Archived {
		src.Invalid("an archive cannot name a file outside itself; put the content inside the <localEntry>")
		return message.Value{}
	}
	path, found := src.Locate(filepath.FromSlash(path))
	if path == "" {
		return message.Value{}
	} else if !found {
		src.Report(sdk.Unresolved, "there is no file %s; put it in the configuration's folder or the working directory", path)
		return message.Value{}
	}
	data, err := config.ReadFile(path)
	if err == nil {
		data, err = charset.DecodeXML(data, "")
	}
	if err != nil {
		src.Invalid("%s cannot be read: %v", path, err)
		return message.Value{}
	}
	value, notXML := entryValue(data)
	if notXML != nil && strings.EqualFold(filepath.Ext(path), ".xml") {
		src.Invalid("%s is broken XML: %v", path, notXML)
	}
	return value
}

// entryValue returns a file's content as XML, or else as text, with the reason.
func entryValue(data []byte) (value message.Value, notXML error) {
	doc, err := xmltree.Parse(data)
	if err == nil {
		return message.OfElements(doc.Root()), nil
	}
	return message.Written(strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n"))), err
}
