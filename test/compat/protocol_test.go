package compat

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

func TestThePluginProtocolOnlyGrows(t *testing.T) {
	facts := []string{
		"command describe " + protocol.DescribeCommand,
		"command serve " + protocol.ServeCommand,
		"variable log-level " + protocol.LogLevelKey,
		fmt.Sprint("handshake go-plugin ", plugin.CoreProtocolVersion),
	}
	host := protocol.ClientConfig()
	facts = append(facts,
		fmt.Sprintf("handshake cookie %s=%s", host.MagicCookieKey, host.MagicCookieValue),
		fmt.Sprint("handshake mutual-tls ", host.AutoMTLS))
	for _, transport := range host.AllowedProtocols {
		facts = append(facts, fmt.Sprint("handshake transport ", transport))
	}
	for version, set := range host.VersionedPlugins {
		for name := range set {
			facts = append(facts, fmt.Sprintf("handshake version %d serves %s", version, name))
		}
	}
	facts = append(facts, jsonFacts("manifest ", reflect.TypeFor[protocol.Manifest[sdk.Description]]())...)

	file := protocol.File_esb_plugin_proto
	for service := range each(file.Services()) {
		for m := range each(service.Methods()) {
			stream := map[bool]string{true: "stream "}
			facts = append(facts, fmt.Sprintf("rpc %s(%s%s) returns (%s%s)", m.FullName(),
				stream[m.IsStreamingClient()], m.Input().FullName(), stream[m.IsStreamingServer()], m.Output().FullName()))
		}
	}
	holdTo(t, "protocol.txt", append(facts, messageFacts(file.Messages(), file.Enums())...))
}

// each ranges over one of protoreflect's lists.
func each[T any](list interface {
	Len() int
	Get(int) T
}) func(func(T) bool) {
	return func(yield func(T) bool) {
		for i := 0; i < list.Len() && yield(list.Get(i)); i++ {
		}
	}
}

func messageFacts(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) (facts []string) {
	for enum := range each(enums) {
		for v := range each(enum.Values()) {
			facts = append(facts, fmt.Sprintf("enum %s %s = %d", enum.FullName(), v.Name(), v.Number()))
		}
	}
	for m := range each(messages) {
		facts = append(facts, fmt.Sprint("message ", m.FullName()))
		for f := range each(m.Fields()) {
			fact := fmt.Sprintf("field %s = %d %s %s", f.FullName(), f.Number(), f.Cardinality(), f.Kind())
			if f.Message() != nil {
				fact += " " + string(f.Message().FullName())
			}
			if f.Enum() != nil {
				fact += " " + string(f.Enum().FullName())
			}
			if f.ContainingOneof() != nil {
				fact += " in " + string(f.ContainingOneof().Name())
			}
			facts = append(facts, fact)
		}
		facts = append(facts, messageFacts(m.Messages(), m.Enums())...)
	}
	return facts
}

// jsonFacts gives the path and the kind of each value in a type's JSON.
func jsonFacts(path string, t reflect.Type) (facts []string) {
	switch t.Kind() {
	case reflect.Pointer:
		return jsonFacts(path, t.Elem())
	case reflect.Slice:
		return jsonFacts(path+"[]", t.Elem())
	case reflect.Map:
		return jsonFacts(path+"{}", t.Elem())
	case reflect.Struct:
		for f := range t.Fields() {
			if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); f.IsExported() && name != "-" {
				facts = append(facts, jsonFacts(path+"."+name, f.Type)...)
			}
		}
		return facts
	}
	return []string{path + " " + t.Kind().String()}
}
