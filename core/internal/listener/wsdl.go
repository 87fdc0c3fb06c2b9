package listener

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/endpoint"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/mediator"
	"github.com/esb/esb/internal/payload"
	"github.com/esb/esb/internal/xmltree"
)

const (
	// maxImports bounds the files that one WSDL brings in.
	maxImports = 500
	// importQuery is the query under which they are served, by their number.
	importQuery = "xsd"
)

// wsdlOptions are the proxy's parameters that concern its WSDL.
var wsdlOptions = []string{"useOriginalwsdl", "modifyUserWSDLPortAddress", "enablePublishWSDLSafeMode", "disableOperationValidation"}

// wsdl is a <publishWSDL>: a document, and those that it imports.
type wsdl struct {
	// documents has the WSDL under "", and each import under the name that it is served by.
	documents map[string]document
	// remote, if set, is asked for the WSDL each time that a caller is, and never before.
	remote flow.Endpoint
	// keepAddress leaves the services' addresses as they are written.
	keepAddress bool
}

// document is a text, or else the key of one.
type document struct {
	text []byte
	key  string
}

func buildWSDL(b *mediator.Builder, e *config.Element) *wsdl {
	w := &wsdl{documents: map[string]document{}}
	e.Attr("preservePolicy") // the document is served as it is
	for _, resource := range e.Children("resource") {
		w.documents[resource.Need("location").Trimmed()] = document{key: b.Names.Refer(flow.KindEntry, resource.Need("key"))}
	}
	uri, _ := e.Attr("uri").Injected()
	switch key, named := e.Attr("key"), e.Attr("endpoint"); {
	case !named.Empty():
		w.remote = endpoint.Named(b.Names.Refer(flow.KindEndpoint, named))
	case !key.Empty():
		w.documents[""] = document{key: b.Names.Refer(flow.KindEntry, key)}
	case uri.IsHTTP():
		w.remote = b.Address(uri, e)
	case !uri.Empty():
		if path, isFile := uri.LocalPath(); isFile {
			w.readFile(uri, "", filepath.FromSlash(path))
		}
	default:
		for _, root := range xmltree.Markup(mediator.InlineValue(e).Text) {
			if root.Tag != "resource" {
				w.documents[""] = document{text: xmltree.Bytes(root)}
			}
		}
		if w.documents[""].text == nil && !e.Attr("uri").Set {
			e.Invalid(`<publishWSDL> needs uri="…", key="…", endpoint="…", or a WSDL inside it`)
		}
	}
	return w
}

// readFile reads a document and, in turn, the files that it imports.
func (w *wsdl) readFile(at config.Value, name, path string) {
	text, located := at.ReadXML(path, "so ?wsdl cannot be served")
	if text == nil {
		return
	}
	doc, err := xmltree.Parse(text)
	if err != nil || len(w.documents) > maxImports {
		at.Invalid("%s cannot be served: %v", located, cmp.Or(err, fmt.Errorf("a WSDL may import %d files at most", maxImports)))
		return
	}
	w.documents[name] = document{text: text}
	dir, _ := filepath.Abs(filepath.Dir(located))
	for _, location := range imports(doc.Root()) {
		if imported := w.nameOf(name, location.Value); w.documents[imported].isMissing() && !strings.Contains(location.Value, ":") {
			w.readFile(at, imported, filepath.Join(dir, filepath.FromSlash(location.Value)))
		}
	}
}

func (d document) isMissing() bool { return d.text == nil && d.key == "" }

// nameOf is the name of what one document imports: its location, from the WSDL's own folder.
func (w *wsdl) nameOf(importer, location string) string {
	if w.documents[location].key != "" {
		return location
	}
	return path.Join(path.Dir(importer), location)
}

// imports returns the attributes by which a WSDL or a schema names other documents.
func imports(e *etree.Element) (all []*etree.Attr) {
	for _, child := range e.ChildElements() {
		if at := cmp.Or(child.SelectAttr("schemaLocation"), child.SelectAttr("location")); at != nil && (child.Tag == "import" || child.Tag == "include" || child.Tag == "redefine") {
			all = append(all, at)
		} else if child.Tag == "types" || child.Tag == "schema" {
			all = append(all, imports(child)...)
		}
	}
	return all
}

// descriptionQueries are the query parameters by which SOAP clients ask for a description.
var descriptionQueries = []string{"wsdl", importQuery, "wsdl2", "singlewsdl"}

// askedFor reports whether a request is for a description of the proxy, and so is no message. If
// the proxy has that document, found is set and name is its name. w may be nil.
func (w *wsdl) askedFor(r *http.Request) (name string, found, asked bool) {
	// Clients do post their messages to the URL that they took the WSDL from.
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return "", false, false
	}
	var query string
	payload.EachPair(r.URL.RawQuery, func(parameter, value string) {
		parameter = strings.ToLower(parameter)
		if query == "" && slices.Contains(descriptionQueries, parameter) {
			query = parameter
			name = value
		}
	})
	switch {
	case query == "wsdl", query == importQuery && name != "":
		return name, w.has(name), true
	case query != "":
		return "", false, true
	}
	// Axis2 also serves an import under the service's path. With no WSDL, that is a REST resource.
	_, name, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, proxyRoot), "/")
	extension := strings.ToLower(path.Ext(name))
	return name, w.has(name), w != nil && (extension == ".wsdl" || extension == ".xsd")
}

// serve answers with a document, whose addresses lead to own, the proxy's URL.
func (w *wsdl) serve(name, own string) flow.MediatorFunc {
	return func(ctx context.Context, mc *flow.Context) (bool, error) {
		text, source, err := w.fetch(ctx, mc, name)
		if err != nil {
			return false, err
		}
		doc, err := xmltree.Parse(text)
		if err != nil {
			return false, fmt.Errorf("the WSDL is broken XML: %w", err)
		}
		for _, location := range imports(doc.Root()) {
			if imported := w.nameOf(name, location.Value); !w.documents[imported].isMissing() {
				location.Value = own + "?" + importQuery + "=" + url.QueryEscape(imported)
			} else if relative, err := url.Parse(location.Value); err == nil && source != nil {
				location.Value = source.ResolveReference(relative).String()
			}
		}
		for _, address := range slices.Concat(doc.Root().FindElements("service/port/address[@location]"), doc.Root().FindElements("service/endpoint[@address]")) {
			if !w.keepAddress {
				cmp.Or(address.SelectAttr("location"), address.SelectAttr("address")).Value = own
			}
		}
		mc.Header = http.Header{"Content-Type": {"text/xml; charset=UTF-8"}}
		mc.SetBody(xmltree.Bytes(doc.Root()))
		return false, mc.Respond()
	}
}

// fetch also returns the URL of a document that came from a backend, less any user and password.
func (w *wsdl) fetch(ctx context.Context, mc *flow.Context, name string) ([]byte, *url.URL, error) {
	if d := w.documents[name]; d.key != "" {
		if entry, found := mc.Entries[d.key]; found {
			return []byte(entry.Text), nil, nil
		}
		return nil, nil, fmt.Errorf("no local entry or registry resource %q", d.key)
	} else if d.text != nil {
		return d.text, nil, nil
	}
	if _, named := w.remote.(endpoint.Named); named {
		return endpoint.Fetch(ctx, mc, w.remote, "?wsdl")
	}
	return endpoint.Fetch(ctx, mc, w.remote, "")
}

// has reports whether there is anything to serve under a name.
func (w *wsdl) has(name string) bool {
	return w != nil && (!w.documents[name].isMissing() || name == "" && w.remote != nil)
}
